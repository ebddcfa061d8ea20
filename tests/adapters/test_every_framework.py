"""What each adapter keeps, in the framework's own loop, with each kind of host."""

import asyncio
from contextlib import asynccontextmanager

import anyio
import pytest
import trio

from adapters.frameworks import LangGraph, OpenAIAgents, PydanticAI
from adapters.workshop import Workshop, on_asyncio
from dsh_host import (
    Answer,
    Deny,
    Image,
    JsonlStore,
    Resource,
    Text,
    ToolModelInput,
    ToolOutput,
    ToolSchema,
    aio,
    sync,
    tool,
)
from support import listener, logged, make_tool, note, plugin


@pytest.fixture(params=[PydanticAI, OpenAIAgents, LangGraph], ids=lambda each: each.name)
def framework(request):
    return request.param


@pytest.fixture(params=["aio", "sync"])
def open_agent(request):
    @asynccontextmanager
    async def opened(*tools, **hooks):
        options = {"tools": tools, "plugins": [plugin(**hooks)], "autoload": False}
        if request.param == "aio":
            async with aio.open_host(**options) as host:
                yield host.agent("main")
        else:
            with sync.open_host(**options) as host:
                yield host.agent("main")

    return opened


@tool(concurrency_safe=True)
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def assert_failed(script, *ids):
    if not isinstance(script, OpenAIAgents):  # its results have no flag
        assert script.requests[-1].failed == list(ids)


@on_asyncio
async def test_a_mixed_batch_keeps_its_order_and_barriers(framework, open_agent):
    shop = Workshop()
    script = framework(shop.MIXED)
    async with open_agent(*shop.tools) as agent:
        assert await script.run(agent) == "done"
    shop.assert_kept_barriers()
    assert script.requests[-1].results == [(id, id) for id in "abcde"]
    results = logged(agent, "tool/result")
    assert [(each["turn"], each["step"], each["message"]["toolCallId"]) for each in results] == [
        (1, 1, id) for id in "abcde"
    ]


@on_asyncio
async def test_a_denied_call_does_not_run_and_the_others_do(framework, open_agent):
    async def deny_writes(execution, call_next):
        return Deny("read only") if execution.name == "write" else await call_next()

    shop = Workshop()
    script = framework(shop.MIXED)
    async with open_agent(*shop.tools, tools_pre_execute=deny_writes) as agent:
        await script.run(agent)
    assert "+c" not in shop.trace
    assert [text for _, text in script.requests[-1].results] == ["a", "b", "Error: read only", "d", "e"]
    assert_failed(script, "c")


@on_asyncio
async def test_approvals_are_asked_one_at_a_time_and_only_an_approved_call_runs(framework, open_agent):
    trace = []

    @tool(needs_approval=True, concurrency_safe=True)
    async def deploy(to: str) -> str:
        """Deploy."""
        trace.append(f"deployed {to}")
        return "deployed"

    async def approve(request):
        trace.append(f"asked {request.call_id}")
        await anyio.sleep(0.01)
        trace.append(f"answered {request.call_id}")
        return "allowed-once" if request.call_id == "b" else Answer("rejected", message="not on Friday")

    script = framework([("a", "deploy", '{"to": "prod"}'), ("b", "deploy", '{"to": "test"}')])
    async with open_agent(deploy, approval_request=approve) as agent:
        await script.run(agent)
    assert trace == ["asked a", "answered a", "asked b", "answered b", "deployed test"]
    assert "not on Friday" in script.requests[-1].text("a")
    assert script.requests[-1].text("b") == "deployed"


@on_asyncio
async def test_a_deferred_approval_is_a_refusal(framework, open_agent):
    script = framework([("a", "t", "{}")])
    async with open_agent(make_tool(needs_approval=True), approval_request=listener("deferred")) as agent:
        assert await script.run(agent) == "done"
        assert agent.pending == []
    assert [each["outcome"] for each in logged(agent, "approval/decided")] == ["unavailable"]
    assert script.requests[-1].text("a").startswith("Error: ")


@on_asyncio
async def test_a_stored_session_goes_on_in_another_host(framework, tmp_path):
    for _ in range(3):
        async with (
            aio.open_host(tools=[make_tool()], autoload=False) as host,
            host.agent("main", session=JsonlStore(tmp_path)) as agent,
        ):
            await framework([("a", "t", "{}")]).run(agent)
            assert agent.history() == []
    assert [(each["turn"], each["step"]) for each in logged(agent, "tool/result")] == [(1, 1), (2, 1), (3, 1)]


@on_asyncio
async def test_a_tool_that_keeps_failing_gives_results_and_does_not_end_the_run(framework, open_agent):
    @tool
    def broken() -> str:
        """Fail."""
        raise KeyError("x")

    script = framework(*([(id, "broken", "{}")] for id in "abcd"))
    async with open_agent(broken) as agent:
        assert await script.run(agent) == "done"
    assert script.requests[-1].results == [(id, "Error: KeyError: 'x'") for id in "abcd"]
    assert_failed(script, *"abcd")


@on_asyncio
async def test_the_host_validates_and_mends_what_the_model_sent(framework, open_agent):
    script = framework(
        [("slip", "add", '{"a": "1", "b": 2}'), ("missing", "add", '{"a": 1}')],
        [("cut", "add", '{"a": 1, "b')],
    )
    async with open_agent(add) as agent:
        await script.run(agent)
    last = script.requests[-1]
    assert last.text("slip") == "3"
    assert last.text("missing") == 'Error: invalid arguments: missing required property "b"'
    assert last.text("cut").startswith("Error: invalid arguments: not valid JSON")
    if framework is not LangGraph:  # LangChain parses what it can
        assert logged(agent, "tool/call")[0]["arguments"] == '{"a": "1", "b": 2}'


@on_asyncio
async def test_cancelling_the_run_drains_the_batch_and_starts_nothing_more(framework, open_agent):
    shop = Workshop()
    script = framework([("a", "hang", '{"id": "a"}'), ("b", "hang", '{"id": "b"}'), shop.MIXED[2]])
    async with open_agent(*shop.tools) as agent:
        run = asyncio.create_task(script.run(agent))
        await shop.until("+a", "+b")
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        if framework is not OpenAIAgents:  # its runner does not wait for cancelled tools
            assert sorted(shop.trace) == ["+a", "+b", "-a", "-b"]
    assert sorted(shop.trace) == ["+a", "+b", "-a", "-b"]
    codes = [each["error"]["code"] for each in logged(agent, "tool/result")]
    assert codes[:2] == ["ABORTED", "ABORTED"]
    assert len(codes) == len(logged(agent, "tool/call"))


@on_asyncio
async def test_each_request_shows_the_tools_of_that_moment_under_portable_names(framework, open_agent):
    opened = []

    async def unlock(args, context):
        opened.append(True)
        return "open"

    def set_up(context):
        context.tools.register(make_tool("cal.list"), when=lambda step: bool(opened))

    script = framework([("a", "unlock", "{}")], [("b", "cal_list_132c34f6", '{"day": 1}')])
    async with open_agent(make_tool("unlock", unlock), host_setup=set_up) as agent:
        await script.run(agent)
    first, second, last = script.requests
    assert first.tools == {"unlock": {"type": "object", "properties": {}}}
    assert list(second.tools) == ["cal_list_132c34f6", "unlock"]
    assert last.text("b") == '{"day":1}'
    assert [each["name"] for each in logged(agent, "tool/call")] == ["unlock", "cal.list"]


@on_asyncio
async def test_plugins_prompt_text_follows_the_users_own(framework, open_agent):
    script = framework()
    async with open_agent(add, host_setup=lambda context: context.prompt("Theirs.")) as agent:
        await script.run(agent)
    assert script.requests[0].system == "Mine.\n\nTheirs."


@on_asyncio
async def test_an_executor_decides_what_is_shown_and_gets_the_calls(framework, open_agent):
    class Front:
        def describe(self, tools):
            return ToolModelInput([ToolSchema("front", "", {"type": "object"})])

        async def execute(self, input):
            async with input.pipeline.open_scheduler(1) as scheduler:
                for call in input.calls:
                    scheduler.submit(call, make_tool("front"))
            return scheduler.batch

    script = framework([("a", "front", '{"x": 1}')])
    async with open_agent(add, host_setup=lambda context: context.tools.set_executor(Front())) as agent:
        await script.run(agent)
    assert list(script.requests[0].tools) == ["front"]
    assert script.requests[-1].results == [("a", '{"x":1}')]


@on_asyncio
async def test_images_and_pdfs_reach_the_model(framework, open_agent):
    blocks = [
        Text("look"),
        Image(b"png", "image/png"),
        Resource("file:///a.pdf", media_type="application/pdf", data=b"pdf"),
        Image(b"svg", "image/svg+xml"),
    ]
    script = framework([("a", "t", "{}")])
    async with open_agent(make_tool(output=ToolOutput({}, render=lambda args, value: blocks))) as agent:
        await script.run(agent)
    media = [("image/png", b"png"), ("application/pdf", b"pdf")]
    assert script.requests[-1].text("a") == ["look", *media, "[image not shown: image/svg+xml]"]


@on_asyncio
async def test_contexts_reach_the_model_from_a_success_and_a_failure(framework, open_agent):
    async def noting(args, context):
        context.defer_context(note(f"about {context.call_id}"))
        return args["value"]

    script = framework([("a", "t", '{"value": "fine"}'), ("b", "t", "{}")])
    async with open_agent(make_tool(execute=noting)) as agent:
        await script.run(agent)
    last = script.requests[1]
    if framework is OpenAIAgents:
        assert last.results == [("a", "fine\nabout a"), ("b", "Error: KeyError: 'value'\nabout b")]
    else:
        order = "ba" if framework is PydanticAI else "ab"  # there, a failure's come first
        assert (last.user, last.text("a")) == (["go", *(f"about {id}" for id in order)], "fine")


@on_asyncio
async def test_a_run_is_a_turn_and_a_request_is_a_step(framework, open_agent):
    async def noting(args, context):
        context.defer_context(note("this is not the user speaking"))

    async with open_agent(make_tool(execute=noting)) as agent:
        for _ in range(2):
            await framework([("a", "t", "{}")], [("b", "t", "{}")]).run(agent)
    positions = [(each["turn"], each["step"]) for each in logged(agent, "tool/call")]
    assert positions == [(1, 1), (1, 2), (2, 1), (2, 2)]


@on_asyncio
async def test_live_events_reach_on_event(framework, open_agent):
    async def reporting(args, context):
        context.progress("half way")

    events = []
    async with open_agent(make_tool(execute=reporting)) as agent:
        await framework([("a", "t", "{}")]).run(agent, on_event=events.append)
    assert [type(each).__name__ for each in events] == ["CallStarted", "Progress", "CallFinished"]


@on_asyncio
async def test_a_host_in_place_of_an_agent_is_refused(framework):
    async with aio.open_host(autoload=False) as host:
        with pytest.raises(TypeError, match=r"expected an agent, from host.agent\(id\), not Host"):
            await framework().run(host)


async def test_a_host_on_another_loop_is_refused(framework):
    async with aio.open_host(autoload=False) as host:
        with pytest.raises(RuntimeError, match="not on this asyncio loop"):
            await trio.to_thread.run_sync(asyncio.run, framework().run(host.agent("main")))
