"""Signals, and the cancellation of the caller itself."""

import asyncio
import threading
from contextlib import suppress

import anyio
import pytest
import trio

from dsh_host import Accept, Allow, Block, Deny, Signal, ToolError, tool
from dsh_host.dispatch import stragglers
from support import (
    LOOPS,
    act,
    bare_host,
    calls,
    code,
    codes,
    logged,
    make_tool,
    note,
    on_both_loops,
    plugin,
    unless_it_hangs,
)

SKIPPED = "ABORTED_BEFORE_DISPATCH"
REASON = OSError("stop")


@pytest.mark.parametrize(
    ("stage", "answer", "expected"),
    [
        ("tools_pre_execute", Allow(), SKIPPED),
        ("tools_pre_execute", Deny("no"), "error"),
        ("tools_execute", None, SKIPPED),
        ("tools_execute", REASON, SKIPPED),
        ("tools_post_execute", Accept(), "ABORTED"),
        ("tools_post_execute", Block([]), "error"),
    ],
)
@on_both_loops
async def test_a_signal_lets_a_listener_finish_and_replaces_only_a_success(stage, answer, expected):
    signal, finished = Signal(), []

    async def listen(call_next):
        signal.abort(REASON)
        await anyio.sleep(1)
        finished.append(stage)
        return act(answer) or await call_next()

    async with bare_host(tools=[make_tool()], plugins=[plugin(**{stage: listen})]) as host:
        assert (code(await host.tools.call("t", signal=signal)), finished) == (expected, [stage])


@pytest.mark.parametrize(
    ("ending", "expected"),
    [(None, "ABORTED"), ("late", "ABORTED"), (REASON, "ABORTED"), (ToolError("x", "OWN"), "OWN")],
)
@on_both_loops
async def test_an_abort_interrupts_the_body_awaits_its_clean_up_and_skips_the_rest(ending, expected):
    signal, seen = Signal(), []

    async def body(args, context):
        context.defer_context(note("kept"))
        signal.abort(REASON)
        try:
            await anyio.sleep_forever()
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await anyio.sleep(1)
            seen.append(context.signal.reason)
            if ending is None:
                raise
        return act(ending)

    definition = make_tool("t", body, finalize_content=lambda execution, _: seen.append(execution.call_id))
    async with bare_host(tools=[definition]) as host:
        batch = await host.tools.execute(calls("t", "t", "missing"), signal=signal)
    assert (codes(batch), seen) == ([expected, SKIPPED, SKIPPED], [REASON, "c0", "c1"])
    assert batch.additional_contexts == [note("kept")]


@on_both_loops
async def test_a_cancelled_caller_leaves_a_reviewed_logged_result_for_every_call():
    seen = []

    async def hang(args, context):
        scope.cancel()
        await anyio.sleep_forever()

    async def review(execution, call_next):
        await anyio.sleep(1)
        seen.append(execution.call_id)
        return await call_next()

    tools = [make_tool(), make_tool("hang", hang)]
    async with bare_host(tools=tools, plugins=[plugin(tools_post_execute=review)]) as host:
        agent = host.agent("a")
        with anyio.CancelScope() as scope:
            await agent.tools.execute(calls("t", "hang", "t"), log=(1, 1))
    assert scope.cancelled_caught
    results = [each.get("error", {}).get("code") for each in logged(agent, "tool/result")]
    assert (results, seen) == ([None, "ABORTED", SKIPPED], ["c0", "c1"])


@pytest.mark.parametrize("names", [["t"], ["t", "t"]])
@on_both_loops
async def test_a_plain_body_sees_the_callers_cancellation_and_is_awaited(names):
    fired, seen = threading.Event(), []

    def body(args, context):
        context.signal.on_abort(fired.set)
        context.progress()
        seen.append(fired.wait(10))

    watcher = plugin(
        tools_progress=lambda: scope.cancel(), tools_result=lambda result: seen.append(code(result))
    )
    async with bare_host(tools=[make_tool("t", body)], plugins=[watcher]) as host:
        with anyio.CancelScope() as scope:
            await host.tools.execute(calls(*names))
        assert scope.cancelled_caught
        assert seen == [True, "ABORTED", SKIPPED][: len(names) + 1]


@on_both_loops
async def test_a_plain_body_that_ignores_its_signal_is_reported_by_name(caplog, monkeypatch):
    signal, reported = Signal(), threading.Event()
    monkeypatch.setattr(stragglers.logger, "filters", [lambda record: reported.set() or True])

    def stubborn(args, context):
        signal.abort()
        return reported.wait(10)

    async with bare_host(tools=[make_tool("stubborn", stubborn)]) as host:
        assert code(await host.tools.call("stubborn", signal=signal)) == "ABORTED"
    assert "'stubborn' is still running 5 s after" in caplog.text


@on_both_loops
async def test_more_plain_bodies_than_a_default_thread_pool_holds_run_at_once():
    barrier = threading.Barrier(45)
    meet = make_tool("t", lambda *_: barrier.wait(10), is_concurrency_safe=True)
    async with bare_host(tools=[meet]) as host:
        assert codes(await host.tools.execute(calls("t") * 45, max_parallel_tool_calls=45)) == ["ok"] * 45


@pytest.mark.parametrize("names", [["t"], ["t", "t"]])
@on_both_loops
async def test_keyboard_interrupt_in_a_body_leaves_the_batch_after_every_result(names):
    seen = []

    async def body(args, context):
        raise KeyboardInterrupt

    watcher = plugin(tools_result=lambda result: seen.append(code(result)))
    async with bare_host(tools=[make_tool("t", body)], plugins=[watcher]) as host:
        with pytest.raises(KeyboardInterrupt):
            await host.tools.execute(calls(*names))
    assert seen == ["ABORTED", SKIPPED][: len(names)]


def test_a_body_cannot_swallow_the_timeout_of_its_asyncio_caller():
    @tool
    async def stubborn() -> str:
        """Carry on regardless."""
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(9)
        return "done"

    async def main():
        async with bare_host(tools=[stubborn]) as host:
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(1):
                    await host.tools.call("stubborn")

    LOOPS["asyncio"](main)


@pytest.mark.parametrize("names", [["t"], ["t", "t"]])
def test_an_asyncio_cancellation_that_is_pending_as_the_batch_starts_is_not_taken_for_a_fault(names):
    @tool
    async def t() -> None:
        """Wait."""
        await asyncio.sleep(1)

    async def main():
        async with bare_host(tools=[t]) as host:
            asyncio.current_task().cancel()  # as asyncio.run does on Ctrl-C
            await host.tools.execute(calls(*names))

    with pytest.raises(asyncio.CancelledError):
        LOOPS["asyncio"](main)


def test_an_asyncio_task_may_call_tools_while_it_cleans_up_after_a_cancellation():
    async def main():
        async with bare_host(tools=[make_tool()]) as host:
            asyncio.current_task().cancel()
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(1)
            return [codes(await host.tools.execute(calls("t") * count)) for count in (1, 2)]

    assert LOOPS["asyncio"](main) == [["ok"], ["ok", "ok"]]


@pytest.mark.parametrize(
    ("loop", "abort_soon"),
    [
        ("trio", lambda signal: threading.Thread(target=signal.abort).start()),
        ("trio", lambda signal: trio.lowlevel.current_trio_token().run_sync_soon(signal.abort)),
        ("asyncio", lambda signal: threading.Thread(target=signal.abort).start()),
        ("asyncio", lambda signal: asyncio.get_running_loop().call_soon(signal.abort)),
    ],
)
def test_an_abort_from_another_thread_or_a_loop_callback_ends_the_batch(loop, abort_soon):
    signal = Signal()

    async def body(args, context):
        abort_soon(signal)
        await anyio.sleep_forever()

    async def main():
        async with bare_host(tools=[make_tool("t", body)]) as host:
            return await host.tools.execute(calls("t", "t"), signal=signal)

    assert codes(unless_it_hangs(LOOPS[loop], main)) == ["ABORTED", SKIPPED]
