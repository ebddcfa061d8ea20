"""A call's cards. A presenter that fails costs the call only its card."""

import logging
from typing import TYPE_CHECKING, Any, get_args

from dsh_host.contract.results import ToolExecutionResult, ToolResult
from dsh_host.dispatch.faults import log_fault
from dsh_host.dispatch.redaction import RedactionError
from dsh_host.values.cards import GenericCallView, ToolCallView, ToolResultView
from dsh_host.values.frozen import freeze
from dsh_host.values.serialize import to_json

if TYPE_CHECKING:
    from dsh_host.dispatch.call import Call

_CALL_VIEWS = get_args(ToolCallView.__value__)
_RESULT_VIEWS = get_args(ToolResultView.__value__)


def call_card(call: Call) -> ToolCallView:
    card: ToolCallView = _present(call, "present_call", _CALL_VIEWS) or GenericCallView(
        call.name, raw_input=call.arguments
    )
    try:
        return call.redaction.record(card) if call.redaction else card
    except RedactionError:
        return GenericCallView(call.name)


def result_card(call: Call, result: ToolExecutionResult) -> ToolResultView | None:
    logged = ToolResult(result.content, result.is_error, result.meta)
    card: ToolResultView | None = _present(call, "present_result", _RESULT_VIEWS, logged)
    try:
        return call.redaction.record(card) if call.redaction else card
    except RedactionError:
        return None


def _present(call: Call, presenter: str, kinds: tuple[type, ...], *rest: object) -> Any:
    tool = call.registration
    if tool is None or call.refusal is not None or getattr(tool.definition, presenter) is None:
        return None
    try:
        card = tool.callback(getattr(tool.definition, presenter))(call.arguments, *rest)
        if card is not None and not isinstance(card, kinds):
            raise TypeError(f"{type(card).__name__} is not a card for this presenter")
        freeze(to_json(card))
    except (Exception, SystemExit) as error:
        log_fault(call, logging.WARNING, f"{presenter} failed", error)
        return None
    return card
