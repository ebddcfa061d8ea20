import json
import re
import stat
import subprocess
import sys
import tempfile

import pytest

from dsh_host import (
    Accept,
    Audio,
    Block,
    ConfigError,
    Image,
    Text,
    ToolError,
    ToolOutput,
    open_host,
)
from support import code, listener, logged, make_tool, note, on_both_loops, plugin

LONG = "".join(f"line {number}\n" for number in range(2000))


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def giving(text, name="t"):
    async def execute(args, context):
        return text

    return make_tool(name, execute)


def showing(*blocks):
    return make_tool(output=ToolOutput({}, lambda args, value: list(blocks)))


def spilling(*tools, plugins=(), **settings):
    config = {"plugins": {"spill": {"max_inline_tokens": 200} | settings}}
    return open_host(tools=tools, plugins=plugins, config=config, autoload=["spill"])


def id_in(text):
    return re.search(r"stored at: (\w+)\. ", text)[1]


async def read_all(scope, id, offset=0):
    pages = []
    while offset is not None:
        page = await scope.tools.call("read_spill", {"id": id, "offset": offset})
        pages.append(page.content[0].text)
        offset = page.value["next_offset"]
        assert ("This is the end" if offset is None else f"offset={offset}.") in page.content[1].text
    return "".join(pages)


async def offered(agent):
    async with agent.step("anthropic") as step:
        return [each["name"] for each in step.tools]


@pytest.mark.parametrize("unit", ["0123456789", "aé€😀"])
@on_both_loops
async def test_five_megabytes_on_one_line_can_be_paged_exactly_by_default(unit):
    whole = f"start{unit * 500_000}end"
    async with open_host(tools=[giving(whole)]) as host:
        agent = host.agent("a")
        result = await agent.tools.call("t")
        head, tail, omitted = re.fullmatch(
            r"(.*)\n\n\[\.\.\.\]\n\n(.*)\n\n\(Omitted (\d+) bytes\. Full formatted result .*\)", result.text
        ).groups()
        assert result.value == whole
        assert 49_000 < len(result.text) <= 49_984
        assert whole.startswith(head)
        assert whole.endswith(tail)
        assert int(omitted) == len(whole.encode()) - len((head + tail).encode())
        offset = int(re.search(r"offset=(\d+)", result.text)[1])
        assert head + await read_all(agent, id_in(result.text), offset) == whole


async def test_a_result_at_the_limit_is_untouched_and_nothing_is_made(temporary):
    async with spilling(giving("x" * 784), giving("x" * 785, "over")) as host:
        assert (await host.tools.call("t")).text == "x" * 784
        assert [each.name for each in host.tools.definitions()] == ["t", "over"]
        assert not any(temporary.iterdir())
        assert "Omitted" in (await host.tools.call("over")).text


@pytest.mark.parametrize("limit", range(60, 90))
async def test_what_is_shown_never_exceeds_the_limit(limit):
    async with spilling(giving(LONG), max_inline_tokens=limit) as host:
        result = await host.tools.call("t")
        assert len(result.text) / 4 + 4 <= limit
        page = await host.tools.call("read_spill", {"id": id_in(result.text)})
        assert LONG.startswith(page.content[0].text)


async def test_the_folder_is_private_and_goes_with_the_host(temporary):
    async with spilling(giving(LONG)) as host:
        await host.tools.call("t")
        [folder] = temporary.iterdir()
        [file] = folder.iterdir()
        assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, file)] == [0o700, 0o600]
    assert not folder.exists()


async def test_only_the_agent_that_spilled_is_offered_the_reader_and_can_read():
    async with spilling(giving(LONG)) as host:
        owner = host.agent("owner")
        others = [host.agent("other"), host.agent("child", parent=owner)]
        assert await offered(owner) == ["t"]
        id = id_in((await owner.tools.call("t")).text)
        assert await offered(owner) == ["read_spill", "t"]
        assert [await offered(each) for each in others] == [["t"], ["t"]]
        for scope in host, *others:
            assert code(await scope.tools.call("read_spill", {"id": id})) == "SPILL_NOT_FOUND"
        await owner.aclose()
        assert await read_all(host.agent("owner"), id) == LONG


async def test_an_id_is_never_a_path(tmp_path):
    (tmp_path / "notes").write_text("private")
    async with spilling(giving(LONG), directory=tmp_path) as host:
        await host.tools.call("t")
        [stored] = tmp_path.glob("*.spill")
        for id in "notes", str(tmp_path / "notes"), f"../{tmp_path.name}/notes", stored.name, "", "\0":
            assert code(await host.tools.call("read_spill", {"id": id})) == "SPILL_NOT_FOUND"


async def test_file_tools_cannot_see_the_spills(tmp_path):
    config = {"plugins": {"spill": {"directory": tmp_path / "kept"}, "fs": {"root": tmp_path}}}
    async with open_host(tools=[giving(LONG * 5)], config=config) as host:
        await host.agent("a").tools.call("t")
        [stored] = tmp_path.glob("kept/*")
        assert code(await host.agent("b").tools.call("read", {"path": str(stored)})) == "PATH_HIDDEN"


async def test_offsets_inside_a_character_move_on_and_past_the_end_are_refused():
    async with spilling(giving("€" * 1000)) as host:
        id = id_in((await host.tools.call("t")).text)
        assert await read_all(host, id, 1) == "€" * 999
        assert await read_all(host, id, 3000) == ""
        for offset in 3001, 10**30:
            assert (
                "has 3000 bytes" in (await host.tools.call("read_spill", {"id": id, "offset": offset})).text
            )


async def test_the_oldest_spills_make_way(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/notes.spill").write_text("not ours")
    async with spilling(giving(LONG), directory=tmp_path / "kept", max_disk_bytes=len(LONG) * 2) as host:
        first, second = host.agent("first"), host.agent("second")
        ids = [id_in((await agent.tools.call("t")).text) for agent in (first, second, second)]
        assert len(list(tmp_path.glob("kept/*"))) == 3
        assert await offered(first) == ["t"]
        assert code(await first.tools.call("read_spill", {"id": ids[0]})) == "SPILL_NOT_FOUND"
        assert await read_all(second, ids[1]) == LONG


def test_a_later_command_reads_from_a_configured_directory(tmp_path):
    (tmp_path / "long.txt").write_text(LONG)
    config = tmp_path / "host.toml"
    config.write_text('[plugins.fs]\n[plugins.spill]\ndirectory="kept"\nmax_inline_tokens=200\nexclude=[]')

    def call(name, **arguments):
        command = [sys.executable, "-c", "from dsh_host.cli import main; main()", "--config", config]
        done = subprocess.run(
            [*command, "call", name, json.dumps(arguments)], capture_output=True, check=True
        )
        return json.loads(done.stdout)["content"][0]["text"]

    shown = call("read", path="long.txt")
    assert "Read on with read_spill" in shown
    assert call("read_spill", id=id_in(shown))[:100] == shown[:100]
    assert stat.S_IMODE((tmp_path / "kept").stat().st_mode) == 0o700


async def test_the_notice_does_not_offer_a_reader_that_is_restricted():
    async with spilling(giving(LONG), always_offer=True) as host:
        without, allowed = host.agent("without"), host.agent("allowed")
        without.tools.restrict(allow=["t"])
        allowed.tools.restrict(allow=["t", "read_spill"])
        assert await offered(allowed) == ["read_spill", "t"]
        assert "read_spill" not in (await without.tools.call("t")).text
        assert "If you are offered read_spill" in (await allowed.tools.call("t")).text


async def test_a_failure_is_bounded_and_stays_a_failure():
    async def fail(args, context):
        raise ToolError(LONG, "LOUD")

    async with spilling(make_tool("t", fail)) as host:
        result = await host.tools.call("t")
        assert code(result) == "LOUD"
        assert await read_all(host, id_in(result.text)) == f"Error: {LONG}"


async def test_content_from_a_plugin_loaded_later_is_bounded_and_its_contexts_are_kept():
    async def enlarge(execution):
        return Accept([Text(LONG)], additional_contexts=[note("hi")]) if execution.name == "t" else Accept()

    async with spilling(giving("short"), plugins=[plugin(tools_post_execute=enlarge)]) as host:
        result = await host.tools.call("t")
        assert result.additional_contexts == [note("hi")]
        assert await read_all(host, id_in(result.text)) == LONG


@pytest.mark.parametrize("decision", [Block([Text(LONG)]), Accept([Text(LONG), Audio(b"x", "audio/wav")])])
async def test_blocks_and_other_media_pass_whole(decision):
    async with spilling(giving("short"), plugins=[plugin(tools_post_execute=listener(decision))]) as host:
        assert (await host.tools.call("t")).text == LONG


async def test_read_is_left_to_page_for_itself():
    async with spilling(giving(LONG, "read")) as host:
        assert (await host.tools.call("read")).text == LONG


async def test_many_small_blocks_are_joined_if_that_is_enough():
    async with spilling(showing(*[Text("x")] * 100)) as host:
        assert (await host.tools.call("t")).content == [Text("\n".join("x" * 100))]


async def test_omitted_images_are_counted_and_can_be_read():
    images = [Image(bytes([number]), "image/png") for number in range(4)]
    async with spilling(showing(Text("first"), *images, Text("last")), max_inline_tokens=4000) as host:
        result = await host.tools.call("t")
        assert [each for each in result.content if isinstance(each, Image)] == [images[0], images[3]]
        assert "(Omitted 0 bytes. Omitted 2 images. " in result.text
        ids = re.findall(r'id="(.+?)"', await read_all(host, id_in(result.text)))
        assert [(await host.tools.call("read_spill", {"id": id})).content[0] for id in ids] == images


async def test_a_nested_call_gets_everything_and_the_log_a_preview():
    async def outer(args, context):
        return (await context.call("t")).text == LONG

    async with spilling(giving(LONG), make_tool("outer", outer)) as host:
        agent = host.agent("a")
        assert (await agent.tools.call("outer")).value is True
        [event] = logged(agent, "tool/ptc-dispatch")
        assert await read_all(agent, id_in(event["content"][0]["text"])) == LONG


async def test_a_result_that_cannot_be_stored_is_passed_on_and_reported(tmp_path):
    async with spilling(giving(LONG), directory=tmp_path / "kept") as host:
        (tmp_path / "kept").write_text("in the way")
        assert (await host.tools.call("t")).text == LONG
        assert host.plugins[0].reports == ["an oversized result was passed on whole: File exists"]
    with pytest.raises(ConfigError, match="cannot use the directory"):
        async with spilling(directory=tmp_path / "kept"):
            pass


async def test_a_limit_too_small_for_the_notice_is_reported():
    async with spilling(giving(LONG), max_inline_tokens=0) as host:
        assert (await host.tools.call("t")).text == LONG
        assert "no room for the notice" in host.plugins[0].reports[0]


async def test_a_replaced_value_is_bounded_and_stays_replaced():
    async def replace(execution):
        return Accept(value=LONG) if execution.name == "t" else Accept()

    async with spilling(giving("original"), plugins=[plugin(tools_post_execute=replace)]) as host:
        result = await host.tools.call("t")
        assert result.value == LONG
        assert await read_all(host, id_in(result.text)) == LONG


async def test_no_secret_from_a_listener_is_stored_or_cut_in_half(temporary):
    leak = plugin(tools_post_execute=listener(Accept([Text("hunter2" * 1000)])))
    async with spilling(giving("short"), plugins=[leak]) as host:
        host.tools.redact(lambda text: text.replace("hunter2", "*" * 7))
        assert re.match(r"\*+\n\n\[\.\.\.\]\n\n\*+\n\n", (await host.tools.call("t")).text)
        assert [each.read_text() for each in temporary.glob("*/*")] == ["*" * 7000]


async def test_exclude_takes_patterns():
    async with spilling(giving(LONG, "db_page"), giving(LONG), exclude=["db_*"]) as host:
        assert (await host.tools.call("db_page")).text == LONG
        assert len((await host.tools.call("t")).text) < len(LONG)
