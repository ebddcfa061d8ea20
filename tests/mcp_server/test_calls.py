"""Tools and their results, as the official client sees them."""

import gc
from typing import TypedDict

import anyio
import pytest
from mcp import MCPError
from mcp_types import INVALID_PARAMS, ToolListChangedNotification

from dsh_host import (
    Accept,
    Audio,
    Image,
    JsonlStore,
    Resource,
    Text,
    ToolHints,
    ToolOutput,
    ToolRunContext,
    open_host,
    tool,
)
from mcp_server.serving import MODES, on_every_route, over_http, over_stdio, text, until
from support import bare_host, make_tool, note, plugin


class Sum(TypedDict):
    total: int


@tool(concurrency_safe=True, hints=ToolHints(read_only=True))
async def add(a: int, b: int) -> Sum:
    """Add two integers."""
    return {"total": a + b}


@on_every_route
async def test_a_tool_is_listed_and_its_integers_are_exact(connect):
    async with bare_host(tools=[add]) as host, connect(host) as client:
        [listed] = (await client.list_tools()).tools
        assert (listed.name, listed.description) == ("add", "Add two integers.")
        assert listed.input_schema == add.parameters
        assert listed.output_schema["properties"]["total"] == {"type": "integer"}
        assert listed.annotations.read_only_hint is True
        for big in (9007199254740995, -(10**40) - 1):
            result = await client.call_tool("add", {"a": big, "b": 2})
            assert result.structured_content == {"total": big + 2}
            assert text(result) == f'{{"total":{big + 2}}}'


@on_every_route
async def test_a_failure_is_a_result_and_an_unknown_tool_is_an_error(connect):
    @tool
    def leave() -> str:
        """Exit."""
        raise SystemExit(3)

    async with bare_host(tools=[add, leave]) as host, connect(host) as client:
        invalid, exited = await client.call_tool("add", {"a": 1, "b": True}), await client.call_tool("leave")
        assert (invalid.is_error, exited.is_error) == (True, True)
        assert "integer" in text(invalid)
        assert "SystemExit" in text(exited)
        with pytest.raises(MCPError, match='"add"') as raised:
            await client.call_tool("addd")
        assert raised.value.code == INVALID_PARAMS
        assert not (await client.call_tool("add", {"a": 1, "b": 2})).is_error


@on_every_route
async def test_every_kind_of_content_arrives(connect):
    blocks = [
        Text("ok \ud83d"),
        Image(b"png", "image/png"),
        Audio(b"wav", "audio/wav"),
        Resource("file:///a", text="inside"),
        Resource("file:///b"),
    ]

    async def body(args, context):
        context.defer_context(note("by the way"))
        return {"half": "\ud83d"}

    show = make_tool("show", body, output=ToolOutput({}, lambda args, value: blocks))
    async with bare_host(tools=[show]) as host, connect(host) as client:
        result = await client.call_tool("show")
    words, image, audio, inside, link, aside = result.content
    assert (words.text, aside.text) == ("ok \ufffd", "by the way")
    assert (image.data, image.mime_type, audio.data) == ("cG5n", "image/png", "d2F2")
    assert (inside.resource.text, str(link.uri)) == ("inside", "file:///b")
    assert result.structured_content == {"half": "\ufffd"}


@on_every_route
async def test_content_that_policy_replaced_does_not_leak_as_structured_content(connect):
    async def withhold():
        return Accept(content=[Text("withheld")])

    async with bare_host(tools=[add], plugins=[plugin(tools_post_execute=withhold)]) as host:
        async with connect(host) as client:
            result = await client.call_tool("add", {"a": 1, "b": 2})
        assert (text(result), result.structured_content) == ("withheld", {"dsh_host_replaced": "withheld"})


@on_every_route
async def test_a_deny_rule_holds_for_a_call_and_for_a_nested_one(connect):
    ran = []

    @tool
    async def write(path: str) -> None:
        """Write."""
        ran.append(path)

    @tool
    async def relay(path: str, context: ToolRunContext) -> str:
        """Write through another tool."""
        return (await context.call("write", {"path": path})).text

    config = {"plugins": {"permissions": {"deny": ["write(path=secret*)"]}}}
    async with (
        open_host(tools=[write, relay], config=config, autoload=["permissions"]) as host,
        connect(host) as client,
    ):
        assert (await client.call_tool("write", {"path": "secret"})).is_error
        assert "denied" in text(await client.call_tool("relay", {"path": "secret"}))
        await client.call_tool("write", {"path": "notes"})
    assert ran == ["notes"]


@on_every_route
async def test_progress_arrives_and_cancellation_reaches_the_body(connect):
    reports, ended = [], anyio.Event()

    @tool
    async def work(context: ToolRunContext) -> None:
        """Never finish."""
        context.progress("half", done=1, total=2)
        context.progress("still going")
        try:
            await anyio.sleep_forever()
        finally:
            ended.set()

    async def hear(*report):
        reports.append(report)

    async with bare_host(tools=[work]) as host, connect(host) as client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "work", {}, None, hear)
            await until(lambda: len(reports) == 2)
            tasks.cancel_scope.cancel()
        await ended.wait()
    assert reports[0] == (1, 2, "half")
    assert reports[1][0] > 1
    assert reports[1][2] == "still going"


@on_every_route
async def test_a_cancelled_call_frees_its_barrier(connect):
    started = anyio.Event()

    async def hang(args, context):
        started.set()
        await anyio.sleep_forever()

    async with bare_host(tools=[make_tool("hang", hang), add]) as host, connect(host) as client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "hang")
            await started.wait()
            tasks.cancel_scope.cancel()
        assert not (await client.call_tool("add", {"a": 1, "b": 2})).is_error


@on_every_route
async def test_concurrent_requests_respect_barriers(connect):
    running, seen, both = [], [], anyio.Event()

    async def body(args, context):
        running.append(context.name)
        seen.append(list(running))
        if running == ["read", "read"]:
            both.set()
        await (both.wait() if context.name == "read" else anyio.sleep(0.005))
        running.remove(context.name)

    tools = [make_tool("read", body, is_concurrency_safe=lambda args: True), make_tool("write", body)]
    async with bare_host(tools=tools) as host, connect(host) as client:
        for names in (["read"] * 2, ["write", "read", "write"] * 4):
            async with anyio.create_task_group() as tasks:
                for name in names:
                    tasks.start_soon(client.call_tool, name)
    assert [each for each in seen if "write" in each] == [["write"]] * 8


@on_every_route
async def test_the_client_hears_that_the_tools_have_changed(connect):
    heard = []

    async def hear(message):
        heard.append(type(message))

    async with bare_host() as host, connect(host, message_handler=hear) as client:
        assert (await client.list_tools()).tools == []
        if client.protocol_version >= "2026-07-28":
            async with client.listen(tools_list_changed=True) as changes:
                host.tools.register(add)
                await anext(aiter(changes))
        else:
            while ToolListChangedNotification not in heard:  # over HTTP its stream may not be open yet
                host.tools.register(make_tool(f"t{len(host.tools.definitions())}"))
                await anyio.sleep(0.02)
        assert len((await client.list_tools()).tools) == len(host.tools.definitions()) > 0


@on_every_route
async def test_a_session_is_stored_whole(connect, tmp_path):
    store = JsonlStore(tmp_path)
    async with bare_host(tools=[add]) as host, connect(host, session=store) as client:
        await client.call_tool("add", {"a": 1, "b": 2})
        [file] = tmp_path.iterdir()
        types = [event.type for event in await store.load(file.stem)]
        assert (types.count("tool/call"), types.count("tool/result")) == (1, 1)
        assert tmp_path in host.protected_paths


@pytest.mark.parametrize(("connect", "mode"), [(over_stdio, "auto"), *((over_http, mode) for mode in MODES)])
async def test_memory_does_not_grow_with_the_calls_served(connect, mode, monkeypatch):
    monkeypatch.setattr("dsh_host.adapters.mcp.service._EVENTS_KEPT", 2)
    monkeypatch.setattr("trio._core._run.DEADLINE_HEAP_MIN_PRUNE_THRESHOLD", 0)  # or 1,000 old timers stay

    async def objects_after(calls):
        for number in range(calls):
            await client.call_tool("add", {"a": number, "b": 1})
        gc.collect()
        return len(gc.get_objects())

    async with open_host(tools=[add]) as host, connect(host, mode=mode) as client:
        before = await objects_after(140)  # past the size of the standard library's small caches
        assert await objects_after(200) - before < 150


async def test_run_code_is_served_with_the_tools_that_it_can_call():
    async with (
        open_host(tools=[add], config={"plugins": {"ptc": {}}}, autoload=["ptc"]) as host,
        over_stdio(host) as client,
    ):
        listed = {each.name: each for each in (await client.list_tools()).tools}
        assert "Add two integers." in listed["run_code"].description
        result = await client.call_tool(
            "run_code", {"code": "return await tools.add({'a': 9007199254740995, 'b': 2})"}
        )
    assert "9007199254740997" in text(result)
