"""Running a step's batch, and closing its calls if the host or an executor fails to."""

from collections.abc import Sequence
from contextlib import suppress

from dsh_host.contract.results import ToolBatchResult, ToolCall, ToolCallResult, ToolExecutionResult
from dsh_host.dispatch import journal
from dsh_host.dispatch.batch import Batch
from dsh_host.dispatch.lookup import look_up
from dsh_host.dispatch.outcomes import unanswered
from dsh_host.dispatch.step_state import StepState
from dsh_host.values.frozen import ReadOnlyList


async def run_step(batch: Batch, state: StepState, calls: Sequence[ToolCall]) -> None:
    """Leave one logged result for each call in `state.outcome`, even on failure, unless one was deferred."""
    batch.step = state
    try:
        state.outcome = await batch.dispatcher.execute(batch, calls, None)
    except BaseException:
        if not state.was_deferred:
            committed = batch.result()
            results = ReadOnlyList(
                [ToolCallResult(each.id, _result_for(batch, state, each)) for each in calls]
            )
            state.outcome = ToolBatchResult(results, committed.additional_contexts, committed.concluded)
            if batch.saver is not None:
                with suppress(Exception):  # the store's failure is what is being raised, as a rule
                    await batch.saver.flush()
        raise


def _result_for(batch: Batch, state: StepState, request: ToolCall) -> ToolExecutionResult:
    assert batch.session is not None
    assert batch.log is not None
    call = state.calls.get(request.id) or batch.new_call(request)
    if call.committed and call.result is not None:
        return call.result
    if call.logged_at is None:
        look_up(call)
        call.start()
        journal.log_call(call, batch.session, batch.log)
        call.end()
    assert call.logged_at is not None
    result = unanswered(started=call.invoked)
    journal.log_result(batch.session, batch.log, call.id, result, call.logged_at, call.verdicts)
    return result
