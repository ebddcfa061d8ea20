"""The session events of a call."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.executions import PtcDispatchLog
from dsh_host.contract.results import ToolExecutionResult
from dsh_host.dispatch.arguments import is_too_long
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.faults import log_fault
from dsh_host.dispatch.presentation import result_card
from dsh_host.dispatch.redaction import Redaction, RedactionError
from dsh_host.registry.policy import Rules
from dsh_host.session.log import Session
from dsh_host.values.content import ContentBlock, Text, checked_content, new_id
from dsh_host.values.frozen import FrozenDict, FrozenList, JsonValue, freeze
from dsh_host.values.serialize import to_json
from dsh_host.values.text import dump_json


def log_call(call: Call, session: Session, position: tuple[int, int]) -> None:
    data = {"turn": position[0], "step": position[1], "callId": call.id, "name": call.name}
    call.logged_at = session.record(
        "tool/call", FrozenDict(data | _logged_arguments(call) | _stored_card(call))
    ).seq


def _stored_card(call: Call) -> dict[str, Any]:
    """A stored session can be replayed without its tools, so it holds their cards."""
    if call.batch.saver is None or call.definition is None or call.definition.present_call is None:
        return {}
    return {"card": freeze(to_json(call.card()))}


def log_dispatch(call: Call) -> None:
    """From here on, the call may have had an effect."""
    batch = call.batch
    assert batch.session is not None
    assert batch.log is not None
    turn, step = batch.log
    batch.session.record(
        "tool/dispatch", FrozenDict(turn=turn, step=step, callId=call.id, callSeq=call.logged_at)
    )


def _logged_arguments(call: Call) -> dict[str, Any]:
    sent = call.request.arguments
    text = call.text
    if text is None:
        too_long = not isinstance(sent, str) or is_too_long(sent, call.batch.settings.max_argument_bytes)
        if too_long:
            return {"arguments": "", "argumentsOmitted": True}
        text = str(sent)
    logged = {"arguments": text}
    if call.arguments is not call.sent:
        logged["repairedArguments"] = call.arguments
    if call.redaction is None:
        return logged
    try:
        # JSON text can spell a secret with escapes, so the parsed value is redacted too.
        used = call.redaction.json(call.arguments)
        shown = call.redaction.text(text) if used == call.arguments else dump_json(used)
    except RedactionError as error:
        call.refusal, shown = error, ""
    return logged if shown == text else {"arguments": shown, "redacted": True}


def log_result(
    session: Session,
    position: tuple[int, int],
    call_id: str,
    result: ToolExecutionResult,
    call_seq: int,
    verdicts: Sequence[object] = (),
    card: object = None,
) -> SessionEvent:
    message = FrozenDict(
        id=new_id(),
        role="tool",
        source=FrozenDict(kind="tool", callId=call_id),
        toolCallId=call_id,
        content=_logged_content(result.content),
        isError=result.is_error,
    )
    details = _details(result, verdicts, card)
    if result.additional_contexts:
        details["additionalContexts"] = freeze(to_json(result.additional_contexts))
    if result.concludes_turn:
        details["concludesTurn"] = True
    data = FrozenDict(turn=position[0], step=position[1], message=message, **details)
    return session.record("tool/result", data, answers=call_seq)


def _logged_content(content: Sequence[ContentBlock]) -> JsonValue:
    if len(content) == 1 and type(only := content[0]) is Text:
        return FrozenList((FrozenDict(Text.json_tags, text=only.text),))
    return freeze(to_json(content))


def _details(result: ToolExecutionResult, verdicts: Sequence[object], card: object) -> dict[str, Any]:
    details = {} if card is None else {"card": freeze(to_json(card))}
    if result.error is not None and result.error.info is not None:
        details["error"] = freeze(to_json(result.error.info))
    if result.meta is not None:
        details["meta"] = result.meta
    if verdicts:
        details["verdicts"] = freeze(to_json(verdicts))
    return details


def log_nested_call(call: Call, parent: Call, session: Session) -> None:
    arguments = call.arguments
    if call.redaction is not None:
        try:
            arguments = call.redaction.json(arguments)
        except RedactionError as error:
            call.refusal, arguments = error, None
    data = FrozenDict(
        rootCallId=call.view().root_call_id,
        parentCallId=parent.id,
        subCallId=call.id,
        name=call.name,
        arguments=arguments,
    )
    call.logged_data = data
    call.logged_at = session.record("tool/ptc-dispatch-start", FrozenDict(data | _stored_card(call))).seq


def log_nested_result(call: Call, session: Session, content: Sequence[ContentBlock]) -> None:
    assert call.result is not None
    # A card made from the whole result would undo what a listener cut from the log.
    card = result_card(call, call.result) if session.saver and content == call.result.content else None
    data = FrozenDict(
        call.logged_data,
        isError=call.result.is_error,
        content=_logged_content(content),
        **_details(call.result, call.verdicts, card),
    )
    session.record("tool/ptc-dispatch", data)


async def content_to_log(call: Call, parent: Call) -> Sequence[ContentBlock]:
    """What the `tools_ptc_dispatch_log` listeners make of a nested call's content."""
    assert call.result is not None
    content = call.result.content
    dispatch = PtcDispatchLog(parent.view(), call.agent, call.id, call.name, call.result.is_error, content)
    try:
        reshaped = checked_content(await _from(call.policy.tools_ptc_dispatch_log, 0, dispatch))
        return _redacted(call.redaction, reshaped)
    except Exception as error:
        log_fault(call, logging.WARNING, "tools_ptc_dispatch_log failed", error)
        return content


def _redacted(redaction: Redaction | None, content: Sequence[ContentBlock]) -> Sequence[ContentBlock]:
    return redaction.record(content) if redaction else content


async def _from(listeners: Rules, index: int, dispatch: PtcDispatchLog) -> object:
    if index == len(listeners):
        return dispatch.content
    return await listeners[index].function(dispatch, partial(_from, listeners, index + 1, dispatch))
