"""Putting an `Ask` to the approvers, and logging their answer."""

import logging
from functools import partial
from typing import get_args
lazy import hashlib

from dsh_host.contract.decisions import Answer, ApprovalOutcome, Ask
from dsh_host.contract.events import ApprovalAsked
from dsh_host.contract.executions import ApprovalRequest
from dsh_host.contract.results import ToolErrorInfo, ToolExecutionFailure
from dsh_host.contract.storage import ApprovalPending, PendingApproval
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.faults import log_fault, logger
from dsh_host.dispatch.outcomes import aborted, failure
from dsh_host.session.log import Session
from dsh_host.values.content import new_id
from dsh_host.values.frozen import FrozenDict, freeze
from dsh_host.values.serialize import to_json
from dsh_host.values.text import dump_json

_OUTCOMES = get_args(ApprovalOutcome.__value__)
_REFUSALS = {
    "unavailable": 'tool "{}" requires approval, but no approval channel is available',
    "rejected": 'the user rejected tool "{}"',
    "cancelled": 'approval for tool "{}" was cancelled',
}


async def seek_approval(call: Call, ask: Ask, asker: str | None) -> ToolExecutionFailure | None:
    """The refusal, unless the call is approved or postponed."""
    session = call.batch.session
    if session is None:
        call.note("approval", None, "unavailable", ask.rule)
        message = f'tool "{call.name}" requires approval, but the call has no agent to route it through'
        return _refusal(message, "unavailable")
    inquiry = _Inquiry(call, ask, asker, session)
    answer = await inquiry.settle()
    if answer.outcome == "deferred":
        inquiry.postpone()
    if answer.outcome in ("allowed-once", "deferred"):
        return None
    if answer.outcome == "cancelled" and call.batch.signal.fired:
        return aborted(invoked=False)
    message = _REFUSALS[answer.outcome].format(call.name)
    return _refusal(f"{message}: {answer.message}" if answer.message else message, answer.outcome)


def _refusal(message: str, outcome: str) -> ToolExecutionFailure:
    return failure(message, ToolErrorInfo("ApprovalError", f"APPROVAL_{outcome.upper()}"))


class _Inquiry:
    def __init__(self, call: Call, ask: Ask, asker: str | None, session: Session) -> None:
        self._call, self._ask, self._asker, self._session = call, ask, asker, session
        self._answerers: list[tuple[object, str | None]] = []

    async def settle(self) -> Answer:
        call, id = self._call, new_id()
        self._record("approval/asked", id=id, toolName=call.name, callId=call.id, reason=self._ask.reason)
        answer, answerer = Answer("cancelled"), None  # stands if the caller is cancelled
        try:
            if not call.batch.signal.fired:
                standing = self._standing_answer()
                answer, answerer = (standing, None) if standing else await self._put_to_approvers()
        finally:
            call.note("approval", answerer, answer.outcome, self._ask.rule)
            self._record(
                "approval/decided", id=id, outcome=answer.outcome, by=answer.by, message=answer.message
            )
        if answer.always and answer.outcome in ("allowed-once", "rejected"):
            self._record(
                "approval/standing",
                key=self._key(),
                outcome=answer.outcome,
                by=answer.by,
                message=answer.message,
            )
        return answer

    def postpone(self) -> None:
        call, batch = self._call, self._call.batch
        assert batch.step is not None
        assert batch.log is not None
        request = PendingApproval(
            call.id, call.name, call.redact(call.arguments), call.card(), self._redacted(self._ask.reason)
        )
        data = {"turn": batch.log[0], "step": batch.log[1], **to_json(request)}
        if request.arguments != call.arguments:
            data["redacted"] = True
        self._session.record("approval/deferred", freeze(data, 2 * batch.settings.max_json_depth + 8))
        call.is_postponed = batch.step.was_deferred = True
        batch.fail(ApprovalPending([request]))

    def _standing_answer(self) -> Answer | None:
        stated = self._session.of_type("approval/policy")
        if (stated[-1].data["policy"] if stated else self._call.batch.settings.approval) != "ask":
            return Answer("rejected")
        if (step := self._call.batch.step) and (given := step.answer_for(self._call)):
            return given
        if remembered := self._session.of_type("approval/standing"):
            key = self._key()
            for data in (event.data for event in remembered if event.data["key"] == key):
                return Answer(data["outcome"], by=data.get("by"), message=data.get("message"))
        return None

    def _key(self) -> str:
        """What makes two asks the same. Subjects may hold secrets, so only a digest is logged."""
        identity = [self._call.name, self._asker, self._ask.rule, to_json(self._call.subjects())]
        return hashlib.sha256(dump_json(identity).encode("utf-8", "surrogatepass")).hexdigest()

    async def _put_to_approvers(self) -> tuple[Answer, str | None]:
        call, ask = self._call, self._ask
        batch, loop = call.batch, call.batch.loop
        assert call.agent is not None
        if batch.watcher is not None:
            batch.watcher(ApprovalAsked(call.id, call.name, call.card(), self._redacted(ask.reason)))
        request = ApprovalRequest(
            call.agent, call.name, call.id, batch.signal, call.view(), ask.reason, ask.display_reason
        )
        given: object = "unavailable"
        with loop.cancel_scope() as scope:
            withdraw = batch.signal.on_abort(lambda: loop.call(scope.cancel))
            try:
                given = await self._ask_from(0, request)
            except BaseException as error:
                if loop.interrupts(error, batch.mark):
                    raise
                log_fault(call, logging.WARNING, "approval_request failed", error)
            finally:
                withdraw()
        if batch.signal.fired or loop.is_cancelled(batch.mark):
            return Answer("cancelled"), None
        answerer = next((plugin for known, plugin in self._answerers if known == given), None)
        if (answer := as_answer(given)) is None:
            logger.warning(
                'approval_request of plugin "%s" must return an Answer or one of %s', answerer, _OUTCOMES
            )
            answer = Answer("unavailable")
        if answer.outcome == "deferred" and (batch.step is None or batch.parent is not None):
            answer = Answer("unavailable")  # there is no step to come back to
        return answer, answerer

    async def _ask_from(self, index: int, request: ApprovalRequest) -> object:
        listeners = self._call.policy.approval_request
        given: object = "unavailable"
        plugin = None
        if index < len(listeners):
            plugin = listeners[index].plugin
            given = await listeners[index].function(request, partial(self._ask_from, index + 1, request))
        self._answerers.append((given, plugin))
        return given

    def _redacted(self, text: str | None) -> str | None:
        return self._call.redaction.record(text) if self._call.redaction else text

    def _record(self, type: str, **data: str | None) -> None:
        data |= {key: self._redacted(data.get(key)) for key in ("reason", "message")}
        self._session.record(type, FrozenDict({key: text for key, text in data.items() if text is not None}))


def as_answer(given: object) -> Answer | None:
    """None for what is not an answer."""
    answer = Answer(given) if isinstance(given, str) else given  # type: ignore[arg-type]
    if (
        isinstance(answer, Answer)
        and answer.outcome in _OUTCOMES
        and all(isinstance(text, str | None) for text in (answer.message, answer.by))
    ):
        return answer
    return None
