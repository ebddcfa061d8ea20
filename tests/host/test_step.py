import asyncio

import anyio
import pytest

from dsh_host import (
    AbortError,
    ClosedError,
    LimitError,
    Signal,
    ToolActivationError,
    ToolBatchExecutionError,
    ToolExecutorUnavailableError,
    ToolModelInput,
    ToolPromptSection,
    ToolRunContext,
    hookimpl,
    open_host,
    tool,
)


@tool
async def ping() -> str:
    """Answer."""
    return "pong"


@tool
async def hang(context: ToolRunContext) -> None:
    """Say so, and never return."""
    context.progress("waiting")
    context.require(anyio.Event).set()
    await anyio.sleep_forever()


@tool(needs_approval=True)
async def finish(context: ToolRunContext) -> None:
    """End the turn."""
    context.progress(done=1, total=1)
    context.conclude_turn()


class Helpful:
    @hookimpl
    def host_setup(self, context):
        context.prompt("Last.")
        context.prompt(lambda step: step.model_selection, order=1)

    @hookimpl
    async def approval_request(self):
        return "allowed-once"


class FirstOnly:
    """An executor that shows and runs one tool, then fails."""

    sections = [ToolPromptSection("first", 5, lambda tools: f"{len(tools)} tools.")]

    def describe(self, tools):
        return ToolModelInput([tools[0].json_form()])

    async def execute(self, input):
        await input.pipeline.run(input.calls[:1], 1)
        raise OSError("lost")


def hosting(**options):
    return open_host(tools=[ping, hang, finish], plugins=[Helpful()], autoload=False, **options)


def reply(*names):
    calls = [{"type": "tool_use", "id": f"c{n}", "name": name, "input": {}} for n, name in enumerate(names)]
    return {"role": "assistant", "content": calls or "Done."}


def codes(step):
    """Each call's error code, having checked that the messages answer every call."""
    turn, answers = step.messages
    assert [each["tool_use_id"] for each in answers["content"]] == [each["id"] for each in turn["content"]]
    return [each.result.error.info.code if each.result.is_error else None for each in step.batch.results]


async def test_a_step_shows_and_runs_only_what_it_admitted():
    async with hosting() as host:
        agent = host.agent("a")
        agent.tools.admit(lambda definition, context: definition.name != context.model_selection)
        async with agent.step("anthropic", model_selection="hang") as step:
            agent.tools.register(tool(name="late", description="Late.")(lambda: None))
            assert [each["name"] for each in step.tools] == ["finish", "ping"]
            await step.run(reply("ping", "hang", "late"))
    assert codes(step) == [None, "UNKNOWN_TOOL", "UNKNOWN_TOOL"]


async def test_a_step_does_not_open_if_a_condition_fails_or_its_signal_has_fired():
    async with hosting() as host:
        agent, signal = host.agent("a"), Signal()
        agent.tools.register(ping, when=lambda context: 1 / 0)
        with pytest.raises(ToolActivationError):
            await agent.step("anthropic").__aenter__()
        signal.abort("stop")
        with pytest.raises(AbortError, match="stop"):
            await agent.step("anthropic", signal=signal).__aenter__()


async def test_system_text_is_sorted_and_has_only_the_selected_executors_sections():
    async with hosting() as host:
        agent = host.agent("a")
        dispose = agent.tools.set_executor(FirstOnly())
        async with agent.step("anthropic", model_selection="First.") as step:
            assert step.system == "First.\n\n3 tools.\n\nLast."
            assert [each["name"] for each in step.tools] == ["ping"]
        async with host.agent("b").step("anthropic") as step:
            assert step.system == "Last."
        dispose()
        with pytest.raises(ToolExecutorUnavailableError):
            await agent.step("anthropic").__aenter__()


async def test_turns_end_with_a_plain_reply_a_conclusion_or_end_turn():
    async with hosting() as host:
        agent = host.agent("a")
        for names in [["ping"], ["ping"], [], ["finish"], ["ping"], None, None, ["ping"]]:
            if names is None:
                agent.end_turn()
                continue
            async with agent.step("anthropic") as step:
                await step.run(reply(*names))
    positions = [(each.data["turn"], each.data["step"]) for each in agent.session.of_type("tool/call")]
    assert positions == [(1, 1), (1, 2), (2, 1), (3, 1), (4, 1)]


async def test_a_step_runs_one_reply_inside_its_block():
    async with hosting(config={"max_batch_calls": 1}) as host:
        step = host.agent("a").step("anthropic")
        with pytest.raises(RuntimeError, match="inside its block"):
            await step.run(reply("ping"))
        async with step:
            with pytest.raises(LimitError, match="max_batch_calls"):
                await step.run(reply("ping", "ping"))
            await step.run(reply("ping"))
            with pytest.raises(ClosedError):
                await step.run(reply("ping"))


async def take(step, how, signal=None):
    if how == "run":
        await step.run(reply("ping", "hang", "ping"), signal=signal)
    else:
        async with step.stream(reply("ping", "hang", "ping"), signal=signal) as events:
            async for _ in events:
                pass


@pytest.mark.parametrize("how", ["run", "stream"])
@pytest.mark.parametrize("stop", ["step signal", "run signal", "cancel"])
def test_a_stopped_step_leaves_a_result_for_every_call(run, how, stop):
    async def main():
        started, signals = anyio.Event(), {"step signal": Signal(), "run signal": Signal()}
        async with (
            hosting() as host,
            host.agent("a", deps=[started]).step("anthropic", signal=signals["step signal"]) as step,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(take, step, how, signals["run signal"])
            await started.wait()
            tasks.cancel_scope.cancel() if stop == "cancel" else signals[stop].abort()
        assert codes(step) == [None, "ABORTED", "ABORTED_BEFORE_DISPATCH"]

    run(main)


@pytest.mark.parametrize("how", ["run", "stream"])
def test_a_step_that_is_cancelled_from_the_start_runs_nothing_and_answers_all(run, how):
    async def main():
        async with hosting() as host, host.agent("a").step("anthropic") as step:
            with anyio.CancelScope() as scope:
                scope.cancel()
                await take(step, how)
        assert scope.cancelled_caught
        assert codes(step) == ["ABORTED_BEFORE_DISPATCH"] * 3

    run(main)


@pytest.mark.parametrize("how", ["run", "stream"])
@pytest.mark.parametrize("ticks", range(1, 9))
def test_native_cancellation_at_any_moment_leaves_the_messages(how, ticks):
    async def main():
        async with hosting() as host, host.agent("a", deps=[anyio.Event()]).step("anthropic") as step:
            task = asyncio.create_task(take(step, how))
            for _ in range(ticks):
                await asyncio.sleep(0)
            while task.cancel():  # noqa: ASYNC110
                await asyncio.sleep(0)
        assert task.cancelled()
        assert codes(step)[2] == "ABORTED_BEFORE_DISPATCH"

    asyncio.run(main())


def test_the_live_view_tells_each_calls_story(run):
    async def main():
        async with (
            hosting() as host,
            host.agent("a").step("anthropic") as step,
            step.stream(reply("finish", "ping")) as events,
        ):
            story = [f"{type(event).__name__} {event.call_id}" async for event in events]
        assert story == [
            *("CallStarted c0", "ApprovalAsked c0", "Progress c0", "CallFinished c0"),
            *("CallStarted c1", "CallFinished c1"),
        ]
        assert (codes(step), step.batch.concluded) == ([None, None], True)

    run(main)


def test_leaving_the_live_view_early_aborts_the_batch(run):
    async def main():
        started = anyio.Event()
        async with (
            hosting() as host,
            host.agent("a", deps=[started]).step("anthropic") as step,
            step.stream(reply("hang", "ping")),
        ):
            await started.wait()
        assert codes(step) == ["ABORTED", "ABORTED_BEFORE_DISPATCH"]

    run(main)


@pytest.mark.parametrize("how", ["run", "stream"])
async def test_an_executor_that_fails_still_leaves_every_call_answered_and_logged(how):
    async with hosting() as host:
        agent = host.agent("a")
        agent.tools.set_executor(FirstOnly())
        async with agent.step("anthropic") as step:
            with pytest.raises(ToolBatchExecutionError):
                await take(step, how)
    assert codes(step) == [None, "TOOL_NOT_STARTED", "TOOL_NOT_STARTED"]
    assert [event.type for event in agent.session.events] == ["tool/call", "tool/result"] * 3
