"""The `timeout` plugin, loaded by its entry point."""

import threading
from functools import partial

import anyio
import pytest

from dsh_host import Signal, ToolError, open_host
from support import calls, code, codes, make_tool, note, on_both_loops, plugin

timed_host = partial(open_host, autoload=["timeout"])


async def nap(args, context):
    context.defer_context(note("kept"))
    await anyio.sleep(args["for"])


TIMED = make_tool("t", nap, timeout_ms=2000)


@on_both_loops
async def test_the_deadline_interrupts_its_own_call_and_does_not_count_queueing():
    async with timed_host(tools=[TIMED, make_tool("untimed", nap)]) as host:
        began = anyio.current_time()
        batch = await host.tools.execute(
            calls(("t", {"for": 99}), ("untimed", {"for": 50}), ("t", {"for": 1}))
        )
        assert anyio.current_time() - began == 53
    assert codes(batch) == ["TOOL_TIMEOUT", "ok", "ok"]
    late = batch.results[0].result
    assert (late.text, late.additional_contexts) == (
        "Error: tool call timed out after 2000ms",
        [note("kept")],
    )


@pytest.mark.parametrize(
    ("scope", "hook", "expected"),
    [
        ("agent", "tools_execute", "TOOL_TIMEOUT"),
        ("host", "tools_execute", "ok"),
        ("agent", "tools_pre_execute", "ok"),
        ("agent", "tools_post_execute", "ok"),
    ],
)
@on_both_loops
async def test_the_clock_covers_only_inner_wrappers_and_the_body(scope, hook, expected):
    async def slow(call_next):
        await anyio.sleep(5)
        return await call_next()

    async with timed_host(tools=[TIMED]) as host:
        agent = host.agent("a")
        await (agent if scope == "agent" else host).use(plugin(**{hook: slow}))
        assert code(await agent.tools.call("t", {"for": 1})) == expected


@on_both_loops
async def test_each_attempt_of_a_retry_has_its_own_deadline():
    attempts = []

    async def retry(call_next):
        attempts.extend([await call_next(), await call_next()])
        return attempts[-1]

    async with timed_host(tools=[TIMED], plugins=[plugin(tools_execute=retry)]) as host:
        began = anyio.current_time()
        await host.tools.call("t", {"for": 99})
        assert (anyio.current_time() - began, list(map(code, attempts))) == (4, ["TOOL_TIMEOUT"] * 2)


@pytest.mark.parametrize(("abort_at", "expected"), [(1, "ABORTED"), (3, "TOOL_TIMEOUT")])
@on_both_loops
async def test_the_first_of_the_caller_and_the_deadline_names_the_result(abort_at, expected):
    signal = Signal()

    async def stubborn(args, context):
        with anyio.CancelScope(shield=True):
            await anyio.sleep(abort_at)
            signal.abort()
            await anyio.sleep(5)

    async with timed_host(tools=[make_tool("t", stubborn, timeout_ms=2000)]) as host:
        assert code(await host.tools.call("t", signal=signal)) == expected


@on_both_loops
async def test_an_inner_listeners_exception_rises_unchanged_even_after_the_deadline():
    error, caught = ToolError("inner", "INNER"), []

    async def inner():
        await anyio.sleep(5)
        raise error

    async def outer(call_next):
        try:
            return await call_next()
        except ToolError as raised:
            caught.append(raised)
            raise

    async with timed_host(tools=[TIMED], plugins=[plugin(tools_execute=outer)]) as host:
        agent = host.agent("a")
        await agent.use(plugin("inner", tools_execute=inner))
        assert (code(await agent.tools.call("t")), caught) == ("INNER", [error])


@on_both_loops
async def test_a_plain_body_is_told_and_awaited():
    fired, told = threading.Event(), []

    def body(args, context):
        context.signal.on_abort(fired.set)
        told.append(fired.wait(10))

    async with timed_host(tools=[make_tool("t", body, timeout_ms=2000)]) as host:
        assert (code(await host.tools.call("t")), told) == ("TOOL_TIMEOUT", [True])
