"""Closing a step's calls after the host or an executor failed to."""

from collections.abc import Sequence

from dsh_host.contract.results import ToolBatchResult, ToolCall, ToolCallResult, ToolExecutionResult
from dsh_host.dispatch import journal
from dsh_host.dispatch.batch import Batch
from dsh_host.dispatch.lookup import look_up
from dsh_host.dispatch.outcomes import unanswered
from dsh_host.values.frozen import ReadOnlyList


def close_unanswered(batch: Batch, requests: Sequence[ToolCall]) -> ToolBatchResult:
    """One logged result for each request: its own if it was committed."""
    committed = batch.result()
    results = ReadOnlyList([ToolCallResult(each.id, _result_for(batch, each)) for each in requests])
    return ToolBatchResult(results, committed.additional_contexts, committed.concluded)


def _result_for(batch: Batch, request: ToolCall) -> ToolExecutionResult:
    assert batch.calls_by_id is not None
    assert batch.session is not None
    assert batch.log is not None
    call = batch.calls_by_id.get(request.id) or batch.new_call(request)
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
