"""Running a tool's body: the last checks, then the body under its signal."""

import inspect
from collections.abc import Awaitable, Coroutine
from typing import Any

from dsh_host.contract.callbacks import Body, is_async_callable
from dsh_host.contract.executions import ToolRunContext
from dsh_host.contract.results import ToolExecutionResult
from dsh_host.dispatch.authorize import meet_new_guards
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.faults import explain, failure_from
from dsh_host.dispatch.lookup import unknown_tool
from dsh_host.dispatch.outcomes import ABORTED, NOT_DISPATCHED, aborted, failure
from dsh_host.dispatch.output import success
from dsh_host.dispatch.stragglers import watch_for_straggler
from dsh_host.loop.base import Loop
from dsh_host.loop.signal import Signal
from dsh_host.registry.admission import executable
from dsh_host.values.errors import ClosedError, ToolError

_INTERRUPTED = sentinel("INTERRUPTED")


def invoke(call: Call, signal: Signal) -> Coroutine[Any, Any, ToolExecutionResult]:
    """The body's result. Only the caller's own cancellation is raised."""
    assert call.registration is not None
    body = _delegated(call) if call.policy.delegates else call.registration.body
    if body.is_async and not body.uses_context:
        return _attempt(call, body, signal)
    return _attempt_with_own_signal(call, body, signal)


def _delegated(call: Call) -> Body:
    assert call.registration is not None
    for rule in reversed(call.policy.delegates):
        if (execute := rule.function(call.registration.definition)) is not None:
            return Body(execute, is_async_callable(execute))
    return call.registration.body


async def _attempt_with_own_signal(call: Call, body: Body, outer: Signal) -> ToolExecutionResult:
    """A body that can read its signal must see it fire when the caller is cancelled, too."""
    batch, signal = call.batch, Signal()
    unlink = signal.follow(outer)
    try:
        if not body.is_async:
            return await _attempt(call, body, signal)
        if batch.loop.is_cancelled(batch.mark):
            await batch.loop.raise_cancelled()
        return await batch.loop.shielded(lambda: _attempt(call, body, signal), signal.abort)
    finally:
        unlink()


async def _attempt(call: Call, body: Body, signal: Signal) -> ToolExecutionResult:
    batch, loop = call.batch, call.batch.loop
    if not call.dispatching:
        raise ClosedError(f'call_next() was used after call "{call.id}" had its result')
    if loop.is_cancelled(batch.mark):
        await loop.raise_cancelled()
    if signal.fired:
        return aborted(call.invoked)
    scope = batch.scope
    changed = (
        scope.view is not call.looked_up_in or scope.policy is not call.policy or batch.tool_set is not None
    )
    if changed and (refusal := _refusal_since_prepare(call)):
        return refusal
    call.invoked, call.body_signal = True, signal
    call.work_in_flight += 1
    result: ToolExecutionResult
    try:
        if signal is batch.signal and not batch.abortable:
            value = await body.run(call.arguments, None)
        else:
            value = await _run_under(signal, call, body)
        result = aborted(invoked=True) if value is _INTERRUPTED else success(call, value)
        if signal.fired:
            result = aborted(invoked=True)
    except BaseException as error:
        if loop.interrupts(error, batch.mark):
            raise
        result = failure_after(call, signal, error)
    finally:
        call.end_work()
    call.body_result = result
    return result


def failure_after(call: Call, signal: Signal, error: BaseException) -> ToolExecutionResult:
    """Raising the signal's own reason is a way of saying that the call was aborted."""
    if error is signal.reason and not isinstance(error, ToolError):
        return failure(explain(call, error), ABORTED if call.invoked else NOT_DISPATCHED)
    return failure_from(call, error)


def _refusal_since_prepare(call: Call) -> ToolExecutionResult | None:
    batch = call.batch
    if not call.unregistered and executable(batch.scope, call.name, batch.tool_set) is not call.registration:
        return failure_from(call, unknown_tool(call))
    return meet_new_guards(call)


async def _run_under(signal: Signal, call: Call, body: Body) -> object:
    loop = call.batch.loop
    context = ToolRunContext(call, signal) if body.uses_context else None
    if body.is_async:
        return await _until_aborted(loop, signal, body.run(call.arguments, context))
    value = await _run_in_thread(signal, call, body, context)
    if inspect.isawaitable(value):  # from a plain decorator around an async function
        return await loop.shielded(lambda: _until_aborted(loop, signal, value), signal.abort)
    return value


async def _until_aborted(loop: Loop, signal: Signal, pending: Awaitable[object]) -> object:
    with loop.cancel_scope() as scope:
        withdraw = signal.on_abort(lambda: loop.call(scope.cancel))
        try:
            return await pending
        finally:
            withdraw()
    return _INTERRUPTED


async def _run_in_thread(signal: Signal, call: Call, body: Body, context: ToolRunContext | None) -> Any:
    value: object = None
    fault: BaseException | None = None

    def run() -> None:
        nonlocal value, fault
        try:
            value = body.run(call.arguments, context)
        except BaseException as error:  # a future cannot carry StopIteration
            fault = error

    try:
        with watch_for_straggler(call, signal):
            await call.batch.loop.shielded_thread(run, signal.abort)
    except BaseException:
        if fault is not None:
            call.body_result = failure_after(call, signal, fault)
        elif inspect.iscoroutine(value):
            value.close()
        raise
    if fault is not None:
        raise fault
    return value
