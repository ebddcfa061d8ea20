"""Enforces each tool's `timeout_ms`. The clock covers inner wrappers and the body."""

import inspect
from collections.abc import Awaitable

lazy import anyio

from dsh_host import (
    NextExecute,
    Signal,
    ToolErrorInfo,
    ToolExecution,
    ToolExecutionFailure,
    ToolExecutionResult,
    ToolFailure,
    hookimpl,
)

_TIMED_OUT = ToolErrorInfo("ToolTimeoutError", "TOOL_TIMEOUT")


@hookimpl
@inspect.markcoroutinefunction  # returning the awaitable saves a coroutine on every call
def tools_execute(execution: ToolExecution, call_next: NextExecute) -> Awaitable[ToolExecutionResult]:
    definition = execution.definition
    if definition is None or definition.timeout_ms is None:
        return call_next()
    return _within(definition.timeout_ms, execution.signal, call_next)


async def _within(timeout_ms: float, caller: Signal, call_next: NextExecute) -> ToolExecutionResult:
    deadline = Signal()
    message = f"tool call timed out after {timeout_ms:.15g}ms"

    async def expire() -> None:
        await anyio.sleep(timeout_ms / 1000)
        if not caller.aborted:
            deadline.abort(message)

    outcome: ToolExecutionResult | BaseException
    async with anyio.create_task_group() as timer:
        timer.start_soon(expire)
        try:
            outcome = await call_next(signal=deadline)
        except BaseException as error:  # raised below, so that the task group does not wrap it
            outcome = error
        timer.cancel_scope.cancel()
    if isinstance(outcome, BaseException):
        raise outcome
    return ToolExecutionFailure(ToolFailure(message, _TIMED_OUT)) if deadline.aborted else outcome
