"""What the plugin is put through, the plainest first. Each scenario has a fresh host."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio

from dsh_host.contract.decisions import Accept, Answer, Ask, Block, Cancel, Deny
from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.dispatch.outcomes import failure
from dsh_host.loop.signal import Signal
from dsh_host.testing.conformance.bench import Bench
from dsh_host.testing.conformance.executors import scheduling
from dsh_host.testing.conformance.judge import brief
from dsh_host.testing.conformance.listeners import LISTENER_GRACE_SECONDS
from dsh_host.testing.conformance.probes import INSTANT
from dsh_host.testing.conformance.tools import Callbacks, check_schemas, valid_arguments
from dsh_host.testing.scripted import CallLike
from dsh_host.values.content import Text, UserMessage
from dsh_host.values.frozen import freeze

type Scenario = Callable[[Bench], Awaitable[None]]

_ECHO = ("probe_echo", {"value": "text"})
_ASK: tuple[str, object] = ("probe_ask", {})
_SUCCEEDING: list[CallLike] = [
    _ECHO,
    ("probe_echo", {}),
    ("probe_echo", {"value": {"list": [1, 0.5, None, True, "Zoë"]}, "context": True}),
    *[(f"probe_{name}", {}) for name in ("wait", "wait", "alone", "ask", "media", "large")],
]
_FAILING: list[CallLike] = [
    *[("probe_fail", {"how": how}) for how in ("crash", "coded", "output")],
    ("probe_late", {}),
    ("probe_unknown", {}),
    ("probe_echo", {"seconds": "invalid"}),
    ("probe_echo", "{"),
]
_REFUSAL = "the conformance suite refused this"
_STAGES = ("tools_pre_execute", "approval_request", "tools_execute", "tools_post_execute")
_IDLE_SECONDS, _IDLE_REAL_SECONDS = 300, 0.5


def _nested(*calls: CallLike) -> CallLike:
    pairs = [(each.name, each.arguments) if isinstance(each, ToolCall) else each for each in calls]
    return "probe_nest", {"calls": pairs}


async def ordinary_calls(bench: Bench) -> None:
    for call, result in zip(bench.plan.calls, await bench.supplied(), strict=False):
        if result.error is not None:
            bench.judge.note(
                f"the call to {call.name} with {brief(call.arguments)} gave {brief(result.text)}"
            )
    await bench.probe(*_SUCCEEDING)
    for execution, _ in bench.probes.results:
        if execution.verdicts:  # a listener that denies keeps its plugin's guard from being asked
            with suppress(Exception):  # the spy on the guard has the fault
                bench.agent.tools.check_guards(execution)
    await _check_tools(bench)  # now, since a call may have made the plugin register one
    for _ in range(10):  # some policies act on a model that is going round in circles
        await bench.probe(_ECHO)
    context = UserMessage([Text("more")], {"kind": "probe"})
    for decision in (Accept([Text("new")], additional_contexts=[context]), Accept(value="new")):
        with bench.inner(tools_post_execute=decision):
            await bench.probe(_ECHO)
    await _show_a_step(bench)
    bench.agent.tools.restrict(deny=["probe_echo"])()


async def _check_tools(bench: Bench) -> None:
    await bench.generated()
    for name, tool in list(bench.tools.items()):
        check_schemas(tool, bench.judge)
        await bench.execute([ToolCall("malformed", name, "{")])  # this settles before any body
        seen = [each for each in bench.probes.results if each[0].name == name]
        arguments = [freeze(execution.arguments) for execution, result in seen if not result.is_error]
        arguments += valid_arguments(tool, bench.plan.seed)
        seen += [(each, failure(_REFUSAL)) for each in bench.probes.previewed if each.name == name]
        Callbacks(tool, bench.judge).check(arguments, seen, bench.plan.seed)


async def _show_a_step(bench: Bench) -> None:
    with suppress(Exception):  # spies have the fault of a condition, a rule or a prompt
        async with bench.agent.step("anthropic", model_selection=bench.plan.model_selection) as step:
            _ = step.system


async def failed_calls(bench: Bench) -> None:
    for call in _FAILING:
        await bench.probe(call)
    with bench.inner(tools_execute=failure(_REFUSAL)):
        await bench.supplied()
    for stage in _STAGES:
        with bench.inner(**{stage: RuntimeError}):
            await bench.probe(_ASK)
            await bench.supplied()


async def denied_calls(bench: Bench) -> None:
    for script in (
        {"tools_pre_execute": Deny(_REFUSAL)},
        {"tools_pre_execute": Cancel()},
        {"tools_pre_execute": Ask(_REFUSAL), "approval_request": "rejected"},
        {"approval_request": Answer("unavailable", message=_REFUSAL)},
        {"guard": _REFUSAL},
        {"tools_post_execute": Block([Text(_REFUSAL)])},
    ):
        with bench.inner(**script):
            await bench.supplied()
            await bench.probe(_ECHO, _ASK, ("probe_alone", {}), ("probe_large", {}))
            if "tools_pre_execute" in script:
                await bench.generated()


async def nested_calls(bench: Bench) -> None:
    await bench.probe(_nested(*bench.plan.calls, *_SUCCEEDING, _nested(_ECHO)))
    await bench.probe(_nested(*_FAILING))
    with bench.inner(guard=_REFUSAL):
        await bench.probe(_nested(_ECHO))


async def agentless_calls(bench: Bench) -> None:
    await bench.supplied(agentless=True)
    await bench.probe(*_SUCCEEDING, _nested(_ECHO), agentless=True)
    await bench.probe(*_FAILING, agentless=True)
    await bench.generated(agentless=True)


async def aborted_calls(bench: Bench) -> None:
    probes: list[CallLike] = [("probe_wait", {}), ("probe_fail", {}), _ASK, _nested(_ECHO)]
    for calls in [*([call] for call in bench.plan.calls), *(bench.expressed([call]) for call in probes)]:
        for stage in (None, *_STAGES, "tools_ptc_dispatch_log"):
            await _abort_at(stage, bench, partial(bench.execute, calls))
    # With these running, a listener that rations calls makes the next one queue.
    crowd, long = Signal(), ("probe_wait", {"seconds": 3 * LISTENER_GRACE_SECONDS})
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(partial(bench.probe, *[long] * 8, signal=crowd))
        await anyio.sleep(INSTANT)
        await _abort_at(None, bench, partial(bench.probe, long))
        crowd.abort()


async def _abort_at(
    stage: str | None, bench: Bench, run: Callable[..., Awaitable[list[ToolExecutionResult]]]
) -> None:
    """Abort inside the plugin's listener for `stage` or, with none, as soon as anything waits for long."""
    signal = Signal()

    async def abort_after(seconds: float) -> None:
        await anyio.sleep(seconds)
        signal.abort("the conformance suite aborted this call")

    def abort_once_begun() -> None:
        tasks.start_soon(abort_after, 0)

    async with anyio.create_task_group() as tasks:
        if stage is None:
            tasks.start_soon(abort_after, INSTANT / 2)
        abort = abort_once_begun if stage == "tools_execute" else signal.abort
        with bench.inner(**{stage: abort} if stage else {}):
            await run(signal=signal)
        tasks.cancel_scope.cancel()


async def cancelled_callers(bench: Bench) -> None:
    async def cancel(scope: anyio.CancelScope) -> None:
        scope.cancel()
        await anyio.sleep(INSTANT)

    for stage in (*_STAGES, "tools_ptc_dispatch_log"):
        call = _nested(_ECHO) if stage == "tools_ptc_dispatch_log" else _ASK
        with anyio.CancelScope() as scope, bench.inner(**{stage: partial(cancel, scope)}):
            await bench.probe(call)


async def idle_time(bench: Bench) -> None:
    """Let the timers of background tasks fire, with work to do and then with none."""
    await bench.supplied()
    await bench.probe(_ECHO)
    end, real_end = anyio.current_time() + _IDLE_SECONDS, time.monotonic() + _IDLE_REAL_SECONDS
    # In short steps, since the clock may start to keep real time at any moment.
    while bench.has_background_tasks and anyio.current_time() <= end and time.monotonic() < real_end:  # noqa: ASYNC110
        await anyio.sleep(_IDLE_REAL_SECONDS)


SCENARIOS: tuple[Scenario, ...] = (
    ordinary_calls,
    failed_calls,
    denied_calls,
    nested_calls,
    agentless_calls,
    aborted_calls,
    cancelled_callers,
    scheduling,
    idle_time,
)
