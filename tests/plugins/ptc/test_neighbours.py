"""`run_code` beside other plugins, and on the command line."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from dsh_host.testing import play
from support import code, logged, make_tool

ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "docs/examples/run-code"


def program(text):
    return [("run_code", {"code": text})]


async def test_a_sub_call_keeps_its_timeout(dsh_rig, start, office):
    run = await start(dsh_rig, make_tool("slow", lambda args, context: office.wait(), timeout_ms=10))
    await dsh_rig.host.use("timeout")
    result = await run("try:\n await tools.slow()\nexcept ToolCallError as error:\n return str(error)")
    assert result.text == "tool call timed out after 10ms"


async def test_spill_bounds_the_log_but_the_program_gets_the_whole_value(dsh_rig, start):
    run = await start(dsh_rig)
    await dsh_rig.host.use("spill")
    assert (await run('return len(await tools.echo({"value": "x" * 200_000}))')).text == "200000"
    [event] = logged(dsh_rig.agent, "tool/ptc-dispatch")
    assert len(event["content"][0]["text"]) <= 50_000


async def test_a_program_can_read_on_in_output_that_was_spilled(dsh_rig, start):
    await start(dsh_rig)
    await dsh_rig.host.use("spill")

    def read_on(steps):
        id, offset = re.search(r'read_spill\(id="(\w+)", offset=(\d+)\)', steps[0].results[0].text).groups()
        return program(f'return (await tools.read_spill({{"id": "{id}", "offset": {offset}}}))["text"]')

    first, second = await play(dsh_rig.agent, program("for n in range(20_000): print('row', n)"), read_on)
    assert "row 5000\n" not in first.results[0].text
    assert "def read_spill(" in second.system
    assert "row 5000" in second.results[0].text
    assert "read_spill" not in second.results[0].text


async def test_repeat_reminds_the_model_without_disturbing_the_program(dsh_rig, start):
    run = await start(dsh_rig)
    await dsh_rig.host.use("repeat")
    result = await run('return sum([await tools.add({"a": 1, "b": 1}) for _ in range(20)])')
    assert result.text == "40"
    summaries = [each.source["summary"] for each in result.additional_contexts]
    assert summaries == [f"add \N{MULTIPLICATION SIGN} {count}" for count in (3, 5, 8)]


async def test_search_adds_what_it_finds_to_the_next_steps_sdk(dsh_rig, start):
    await start(dsh_rig)
    await dsh_rig.host.use("search", settings={})
    add = program('return await tools.add({"a": 1, "b": 2})')
    search = program('return await tools.search_tools({"query": "integers"})')
    first, second = await play(dsh_rig.agent, search + add, add)
    assert first.tool_names == second.tool_names == ["run_code"]
    assert re.findall(r"async def (\w+)", first.system) == ["search_tools"]
    assert re.findall(r"async def (\w+)", second.system) == ["add", "search_tools"]
    assert list(map(code, first.results + second.results)) == ["ok", "CODE_RUN_FAILED", "ok"]


async def test_a_program_never_sees_what_redaction_hides(dsh_rig, start):
    run = await start(dsh_rig)
    dsh_rig.host.tools.redact(lambda text: text.replace("TODO", "****"))
    assert "todo" not in (await run('return (await tools.read_file({"path": "src/app.py"})).lower()')).text


COMMAND = [sys.executable, "-m", "dsh_host"]


def command(*args):
    return subprocess.check_output([*COMMAND, *args], timeout=60)


def on_a_terminal(*args):
    """What the command draws, without colours and cursor moves."""
    ours, theirs = os.openpty()
    drawn, env = b"\n", os.environ | {"COLUMNS": "100", "PYTHONUTF8": "1"}
    with (
        subprocess.Popen([*COMMAND, *args], stdout=theirs, env=env) as process,
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        with suppress(OSError):  # how Linux ends a terminal's output
            while data := screen.read(1 << 16):
                drawn += data
    assert process.returncode == 0
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", drawn.decode()).replace("\r", "\n")


def test_the_sample_sums_up_a_tree_in_one_call(tmp_path):
    log = tmp_path / "session.jsonl"
    output = command(
        "--config", SAMPLE.with_suffix(".toml"), "run", SAMPLE.with_suffix(".json"), "--log", log
    )
    [message] = json.loads(output)
    [block] = message["content"]
    summary = json.loads(block["content"])
    assert "ToolError" in summary["values/errors.py"].split()
    events = json.loads(command("log", log, "--json"))
    names = [each["data"]["name"] for each in events if each["type"] == "tool/ptc-dispatch"]
    assert names == ["grep", *["read"] * len(summary)]


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_sub_calls_are_drawn_under_the_programs_card(tmp_path, loop):
    config = tmp_path / "host.toml"
    config.write_text(f"loop = '{loop}'\n[plugins.ptc]\n[plugins.fs]\nroot = '{ROOT / 'dsh_host/values'}'")
    screen = on_a_terminal("--config", config, "run", SAMPLE.with_suffix(".json"))
    cards = screen[screen.rindex("\n╭─") :]
    outer, *nested = re.findall(r"^( *)╭─ (.*)", cards, re.MULTILINE)
    assert "List the exceptions" in outer[1]
    assert {indent for indent, _ in nested} == {"  "}
    assert any("Read errors.py" in title for _, title in nested)
