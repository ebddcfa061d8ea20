"""The `tools_execute` listeners around a body."""

from functools import partial

from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.results import ToolExecutionFailure, ToolExecutionResult, ToolExecutionSuccess
from dsh_host.dispatch.body import invoke
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.faults import wrong_answer
from dsh_host.dispatch.outcomes import checked_failure
from dsh_host.dispatch.output import success
from dsh_host.loop.signal import Signal
from dsh_host.values.content import checked_messages


async def run_wrapped(call: Call) -> ToolExecutionResult:
    result = await _from(call, 0, call.view())
    if result is call.body_result:
        return result
    if isinstance(result, ToolExecutionFailure):
        return checked_failure(result, call.batch.settings.max_json_depth)
    return success(call, result.value, checked_messages(result.additional_contexts))


async def _from(
    call: Call, index: int, view: ToolExecution, *, signal: Signal | None = None
) -> ToolExecutionResult:
    if signal is not None:
        return await _with_signal(call, index, view.signal, signal)
    wrappers = call.policy.tools_execute
    if index == len(wrappers):
        return await invoke(call, view.signal)
    result = await wrappers[index].function(view, partial(_from, call, index + 1, view))
    if not isinstance(result, (ToolExecutionSuccess, ToolExecutionFailure)):
        raise wrong_answer(call, "tools_execute", wrappers[index], result, "a result")
    return result


async def _with_signal(call: Call, index: int, outer: Signal, added: Signal) -> ToolExecutionResult:
    either = Signal()
    links = either.follow(added), either.follow(outer)
    try:
        return await _from(call, index, ToolExecution(call, either))
    finally:
        for unlink in links:
            unlink()
