"""The three phases of a call, as a scheduler sees them: prepare, dispatch and complete.

Whatever a tool or a listener does, each phase returns. A call is left with no result only if its batch
has failed, or its approval was deferred.
"""

from collections.abc import Coroutine
from typing import Any

import attrs

from dsh_host.contract.definitions import ContentRewriter
from dsh_host.contract.events import CallFinished, CallStarted, Progress
from dsh_host.contract.results import ToolExecutionResult
from dsh_host.dispatch import journal
from dsh_host.dispatch.arguments import LossyArgumentsError
from dsh_host.dispatch.authorize import authorize
from dsh_host.dispatch.body import failure_after, invoke
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.faults import failure_from
from dsh_host.dispatch.outcomes import aborted, with_contexts
from dsh_host.dispatch.presentation import result_card
from dsh_host.dispatch.redaction import RedactionError
from dsh_host.dispatch.review import review
from dsh_host.dispatch.wrappers import run_wrapped
from dsh_host.loop.context import run_in
from dsh_host.values.content import checked_content

_CALLS_BETWEEN_YIELDS = 256


async def prepare(call: Call) -> bool:
    """Start a call that has been looked up, and put it to policy. Returns whether to dispatch it."""
    batch = call.batch
    call.start()
    if batch.is_recorded:
        _announce(call)
    if batch.signal.fired:
        call.result, call.reviewed = aborted(invoked=False), False
        return False
    if call.refusal is not None:
        call.result = failure_from(call, call.refusal)
        call.reviewed = not isinstance(call.refusal, LossyArgumentsError)
        return False
    policy, tool = call.policy, call.registration
    if (
        policy.tools_pre_execute
        or policy.guards
        or (tool and tool.needs_approval)
        or (batch.step and batch.step.answers)
    ):
        # Policy may wait for long, so the model's turn and the results so far are stored first.
        if batch.saver is not None and _may_wait_first(call) and not await batch.save():
            return False
        try:
            call.result = await run_in(call.context, authorize(call))
        except BaseException as error:
            if batch.note_interruption(error):
                call.result = aborted(invoked=False)
            else:
                call.result, call.reviewed = failure_from(call, error), False
        if call.is_postponed:
            return False
        if call.result is None and batch.signal.fired:
            call.result = aborted(invoked=False)
    return call.result is None


def _may_wait_first(call: Call) -> bool:
    """Among overlapping calls only the first saves, so that the rest can share their markers' write."""
    assert call.registration is not None
    waits = call.policy.tools_pre_execute or call.registration.needs_approval
    return bool(waits) and call.batch.log is not None and len(call.batch.running) == 1


def _announce(call: Call) -> None:
    batch, parent = call.batch, call.parent
    if batch.session is not None and call.logged_at is None:  # a resumed call is logged already
        if batch.log is not None:
            journal.log_call(call, batch.session, batch.log)
        elif parent is not None:
            journal.log_nested_call(call, parent, batch.session)
    if batch.watcher is not None:
        batch.watcher(CallStarted(call.id, call.name, call.card(), parent.id if parent else None))


async def dispatch(call: Call) -> None:
    """Run the wrappers and the body. This is the only phase in which calls overlap."""
    batch = call.batch
    result: ToolExecutionResult
    if batch.saver is not None and batch.log is not None:
        journal.log_dispatch(call)
        if not await batch.save():
            return
    call.dispatching = True
    try:
        work = run_wrapped(call) if call.policy.tools_execute else invoke(call, batch.signal)
        result = await run_in(call.context, work)
    except BaseException as error:
        if batch.note_interruption(error):
            own = call.body_result
            result = own if own is not None and own.is_error else aborted(call.invoked)
        else:
            result, call.reviewed = failure_after(call, batch.signal, error), False
    call.dispatching = False
    runtime = batch.dispatcher.runtime
    runtime.dispatched += 1
    if call.work_in_flight or not runtime.dispatched % _CALLS_BETWEEN_YIELDS:
        await _let_others_run(call)
    if call.redaction is not None and (held := call.redacted_progress(call.redaction.end_stream)):
        call.publish_progress(Progress(call.id, held))
    if call.fault is not None:
        result, call.reviewed = failure_from(call, call.fault), False
    if call.deferred and call.reviewed:
        call.defer(result.additional_contexts)
        result = with_contexts(result, call.deferred)
    if batch.signal.fired and not result.is_error:
        result = aborted(call.invoked, result.additional_contexts)
    call.result = result


async def _let_others_run(call: Call) -> None:
    """Wait for work that was left in another task. With none, keep bodies that never wait from hogging."""
    loop = call.batch.loop
    try:
        if call.work_in_flight:
            call.work_done = loop.event()
            if call.nested_stop is not None:
                call.nested_stop.abort(f'call "{call.id}" has ended')
            await loop.wait_out(call.work_done)
            call.nested_stop = None  # later listeners may still call tools
        else:
            await loop.sleep(0)
    except BaseException as error:
        call.batch.interrupt(error)


async def complete(call: Call) -> None:
    """Review and finalize the result, tell the observers, and commit it to the log and the batch."""
    batch, policy, definition = call.batch, call.policy, call.definition
    result = call.result
    assert result is not None
    if call.reviewed:
        try:
            if definition is not None and definition.project_content is not None:
                result = _rewritten(call, definition.project_content, result)
            if policy.tools_post_execute:
                if call.redaction is not None:
                    result = call.redaction.record(result)
                result = await run_listeners(call, review(call, result))
        except BaseException as error:
            result = aborted(call.invoked) if batch.note_interruption(error) else failure_from(call, error)
        if batch.signal.fired and not result.is_error:
            result = aborted(call.invoked, result.additional_contexts)
    while call.work_in_flight:  # begun by a task that outlived the body or a listener
        await _let_others_run(call)
    if definition is not None and definition.finalize_content is not None:
        try:
            result = _rewritten(call, definition.finalize_content, result)
        except BaseException as error:
            result = aborted(call.invoked) if batch.note_interruption(error) else failure_from(call, error)
    if call.redaction is not None:
        result = redacted(call, result)
    call.result = result
    if policy.tools_result:
        call.observe(policy.tools_result, "tools_result", result)
    if call.logged_at is not None:
        _log_result(call, result)
    batch.commit(call, result)
    if batch.watcher is not None:
        if batch.log is not None:
            await batch.save()
        parent_id = call.parent.id if call.parent else None
        batch.watcher(
            CallFinished(call.id, call.name, result, result_card(call, result), call.verdicts, parent_id)
        )


def _rewritten(call: Call, rewrite: ContentRewriter, result: ToolExecutionResult) -> ToolExecutionResult:
    content = call.context.run(rewrite, call.view(), result)
    return result if content is None else attrs.evolve(result, content=checked_content(content))


def redacted(call: Call, result: ToolExecutionResult) -> ToolExecutionResult:
    try:
        return result if call.redaction is None else call.redaction.record(result)
    except RedactionError as error:
        return failure_from(call, error)


async def run_listeners[T](call: Call, chain: Coroutine[Any, Any, T]) -> T:
    """Await a chain that follows the body: shielded, if the caller has already been cancelled."""
    batch, loop = call.batch, call.batch.loop
    if batch.notice_cancellation():
        with loop.cancel_scope(shield=True):
            return await run_in(call.context, chain)
    answer = await run_in(call.context, chain)
    if loop.is_cancelled(batch.mark):  # a listener swallowed it, and may have skipped its checks
        await loop.raise_cancelled()
    return answer


def _log_result(call: Call, result: ToolExecutionResult) -> None:
    batch = call.batch
    assert batch.session is not None
    assert call.logged_at is not None
    if batch.log is not None:
        card = batch.saver and result_card(call, result)
        journal.log_result(batch.session, batch.log, call.id, result, call.logged_at, call.verdicts, card)
    elif not call.awaits_log_listeners():
        journal.log_nested_result(call, batch.session, result.content)


async def log_nested(call: Call) -> None:
    """Log a nested call's result as its listeners reshape it, once it has been committed."""
    batch, parent, result = call.batch, call.parent, call.result
    assert batch.session is not None
    assert parent is not None
    assert result is not None
    content = result.content
    try:
        content = await run_listeners(call, journal.content_to_log(call, parent))
    except BaseException as error:
        batch.note_interruption(error)
    journal.log_nested_result(call, batch.session, content)
