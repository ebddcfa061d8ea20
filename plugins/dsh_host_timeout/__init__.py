"""Enforces each tool's `timeout_ms`. The clock covers inner wrappers and the body."""

import inspect
from collections.abc import Awaitable

from dsh_host import (
    NextExecute,
    PluginContext,
    Signal,
    ToolErrorInfo,
    ToolExecution,
    ToolExecutionFailure,
    ToolExecutionResult,
    ToolFailure,
    hookimpl,
)
lazy from dsh_host_timeout.clock import Clock

_TIMED_OUT = ToolErrorInfo("ToolTimeoutError", "TOOL_TIMEOUT")


@hookimpl
async def host_setup(context: PluginContext) -> None:
    await context.use(_Timeouts(context))


class _Timeouts:
    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._clock: Clock | None = None

    @hookimpl
    @inspect.markcoroutinefunction  # returning the awaitable saves a coroutine on every call
    def tools_execute(
        self, execution: ToolExecution, call_next: NextExecute
    ) -> Awaitable[ToolExecutionResult]:
        definition = execution.definition
        if definition is None or definition.timeout_ms is None:
            return call_next()
        return self._within(definition.timeout_ms, execution.signal, call_next)

    async def _within(self, timeout_ms: float, caller: Signal, call_next: NextExecute) -> ToolExecutionResult:
        deadline = Signal()

        def expire() -> None:
            if not caller.aborted:
                deadline.abort(f"tool call timed out after {timeout_ms:.15g}ms")

        clock = self._clock = self._clock or Clock(self._context)
        clock.set(timeout_ms / 1000, expire)
        try:
            result = await call_next(signal=deadline)
        finally:
            clock.clear(timeout_ms / 1000, expire)
        return (
            ToolExecutionFailure(ToolFailure(str(deadline.reason), _TIMED_OUT))
            if deadline.aborted
            else result
        )
