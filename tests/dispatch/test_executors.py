"""A third party's executor, and the scheduler that it is given."""

from types import SimpleNamespace

import anyio
import pytest

from dsh_host import (
    ClosedError,
    Image,
    Text,
    ToolBatchExecutionError,
    ToolCall,
    ToolError,
    ToolExecutorUnavailableError,
    ToolModelInput,
    ToolOutput,
)
from support import act, answering, bare_host, calls, code, codes, logged, make_tool, on_both_loops, plugin


def executor(execute):
    return SimpleNamespace(execute=execute, describe=lambda tools: ToolModelInput([]))


def program(steps):
    """An executor with one tool of its own, whose body is `steps(scheduler)` for nested calls."""

    async def execute(input):
        async def body(args, context):
            async with input.pipeline.open_scheduler(2, context) as nested:
                return await steps(nested)

        async with input.pipeline.open_scheduler(1) as scheduler:
            for call in input.calls:
                scheduler.submit(call, make_tool("run_code", body))
        return scheduler.batch

    return executor(execute)


async def test_the_nearest_executor_is_used_and_its_loss_has_no_fallback():
    async with bare_host(tools=[make_tool()]) as host:
        parent = host.agent("parent")
        child = host.agent("child", parent=parent)
        child.tools.restrict(allow=[])
        chosen = executor(lambda input: input.pipeline.run(input.calls, 1))
        dispose = parent.tools.set_executor(chosen)
        assert child.tools.describe() == ToolModelInput([], ["t"])
        assert [each.name for each in host.tools.describe().schemas] == ["t"]
        with pytest.raises(ValueError, match="Only one tool executor"):
            parent.tools.set_executor(chosen)
        dispose()
        with pytest.raises(ToolExecutorUnavailableError):
            await child.tools.call("t")
        parent.tools.set_executor(chosen)
        dispose()
        assert code(await parent.tools.call("t")) == "ok"


@on_both_loops
async def test_a_scheduler_keeps_policy_for_refused_and_supplied_tools():
    kept = []

    async def execute(input):
        own, refused, guarded = input.calls
        async with input.pipeline.open_scheduler(2) as scheduler:
            answer = scheduler.submit(own, make_tool("own", answering(1)))
            assert await answer is await answer
            scheduler.submit(refused, refuse=ToolError("not directly", "INDIRECT"))
            scheduler.submit(guarded, make_tool("guarded"))
        kept.append(scheduler)
        return scheduler.batch

    async with bare_host(tools=[make_tool()]) as host:
        host.tools.set_executor(executor(execute))
        host.tools.guard(lambda execution: "no" if execution.name == "guarded" else None)
        agent = host.agent("a")
        batch = await agent.tools.execute(calls("own", "t", "guarded"), log=(1, 1))
        with pytest.raises(ClosedError):
            kept[0].submit(*calls("t"))
    assert codes(batch) == ["ok", "INDIRECT", "error"]
    assert len(logged(agent, "tool/result")) == 3


async def test_supplying_a_registered_definition_does_not_get_round_a_restriction():
    hidden = make_tool()

    async def execute(input):
        async with input.pipeline.open_scheduler(1) as scheduler:
            scheduler.submit(input.calls[0], hidden)
        return scheduler.batch

    async with bare_host(tools=[hidden]) as host:
        agent = host.agent("a")
        agent.tools.set_executor(executor(execute))
        agent.tools.restrict(deny=["t"])
        assert code(await agent.tools.call("t")) == "UNKNOWN_TOOL"


@pytest.mark.parametrize("ending", [OSError("broke"), "not a batch"])
@on_both_loops
async def test_an_executor_that_fails_leaves_what_was_committed(ending):
    async def execute(input):
        await input.pipeline.run(input.calls[:1], 1)
        return act(ending)

    async with bare_host(tools=[make_tool()]) as host:
        host.tools.set_executor(executor(execute))
        with pytest.raises(ToolBatchExecutionError) as caught:
            await host.tools.execute(calls("t", "t"))
    assert codes(caught.value.partial) == ["ok"]


@pytest.mark.parametrize("raises", [False, True])
@on_both_loops
async def test_aborting_or_leaving_with_an_error_settles_a_programs_calls(raises):
    async def steps(nested):
        for call in calls("hang", "hang"):
            nested.submit(call)
        await anyio.sleep(1)
        return act(ToolError("x", "CRASHED")) if raises else nested.abort("over")

    async def hang(args, context):
        await anyio.sleep_forever()

    async with bare_host(tools=[make_tool("hang", hang)]) as host:
        agent = host.agent("a")
        agent.tools.set_executor(program(steps))
        assert code(await agent.tools.call("run_code")) == ("CRASHED" if raises else "ok")
    settled = [each["error"]["code"] for each in logged(agent, "tool/ptc-dispatch")]
    assert settled == ["ABORTED", "ABORTED_BEFORE_DISPATCH"]


@pytest.mark.parametrize(
    ("answer", "text"), [([Text("cut")], "cut"), (OSError(), "whole"), ("junk", "whole")]
)
@on_both_loops
async def test_a_log_listener_changes_only_the_logged_copy_and_keeps_no_program_waiting(answer, text):
    async def steps(nested):
        began = anyio.current_time()
        result = await nested.submit(ToolCall("sub", "t", {}))
        return [result.text, anyio.current_time() - began]

    async def reshape(dispatch):
        assert (dispatch.execution.name, dispatch.sub_call_id) == ("run_code", "sub")
        await anyio.sleep(5)
        return act(answer)

    plugins = [plugin(tools_ptc_dispatch_log=reshape)]
    async with bare_host(tools=[make_tool("t", answering("whole"))], plugins=plugins) as host:
        agent = host.agent("a")
        agent.tools.set_executor(program(steps))
        assert (await agent.tools.call("run_code")).value == ["whole", 0]
        assert logged(agent, "tool/ptc-dispatch")[0]["content"] == [{"type": "text", "text": text}]


async def test_an_image_that_a_program_gets_is_shown_to_the_model():
    picture = [Image(b"png", "image/png")]

    async def steps(nested):
        await nested.submit(*calls("t"))

    async with bare_host(tools=[make_tool(output=ToolOutput({}, lambda *_: picture))]) as host:
        host.tools.set_executor(program(steps))
        (message,) = (await host.tools.call("run_code")).additional_contexts
    assert (message.content, message.source) == (picture, {"kind": "ptc-mode"})
