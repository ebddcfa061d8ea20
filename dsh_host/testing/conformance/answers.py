"""Whether the host would take what a plugin returned. Each check raises if not."""

from collections.abc import Callable
from typing import Any, get_args

from dsh_host.contract.decisions import Accept, Allow, Block, Deny
from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.results import ToolExecutionFailure, ToolExecutionResult, ToolExecutionSuccess
from dsh_host.dispatch.approval import as_answer
from dsh_host.dispatch.authorize import _is_well_formed
from dsh_host.dispatch.outcomes import checked_failure, checked_info
from dsh_host.schema.validation import compile_schema, violations_of_any
from dsh_host.testing.conformance.judge import brief
from dsh_host.values.content import checked_content, checked_messages
from dsh_host.values.frozen import DEFAULT_MAX_DEPTH, freeze
from dsh_host.values.serialize import to_json


def fault_in(answer: object, check: Callable[..., object], *context: Any) -> str | None:
    try:
        check(answer, *context)
    except Exception as error:
        return f"it returned {brief(answer)}: {error}"
    return None


def need(condition: object, expected: str) -> None:
    if not condition:
        raise TypeError(f"expected {expected}")


def pre_decision(answer: Any, execution: object = None) -> None:
    need(isinstance(answer, Allow) or _is_well_formed(answer), "a valid Allow, Deny, Cancel or Ask")
    checked_info(getattr(answer, "info", None))


def guard_answer(answer: object) -> None:
    if not isinstance(answer, str):
        need(isinstance(answer, Deny), "a reason, a Deny or None")
        pre_decision(answer)


def approval(answer: Any, request: object) -> None:
    need(as_answer(answer), 'an outcome such as "allowed-once" or "rejected", or an Answer')


def result(answer: object, execution: ToolExecution) -> None:
    if isinstance(answer, ToolExecutionSuccess):
        _fits(answer.value, execution.definition)
        checked_messages(answer.additional_contexts)
    else:
        need(isinstance(answer, ToolExecutionFailure), "a ToolExecutionSuccess or a ToolExecutionFailure")
        assert isinstance(answer, ToolExecutionFailure)
        checked_failure(answer, DEFAULT_MAX_DEPTH)


def post_decision(answer: Any, execution: ToolExecution, reviewed: ToolExecutionResult) -> None:
    need(isinstance(answer, Accept | Block), "Accept or Block")
    checked_messages(answer.additional_contexts)
    if isinstance(answer, Block):
        checked_content(answer.feedback)
    elif answer.replaces_value:
        need(answer.content is None, "a new value or new content, not both")
        need(not reviewed.is_error, "no value for a call that failed")
        _fits(answer.value, execution.definition)
    else:
        optional_content(answer.content)


def content(answer: object, dispatch: object = None) -> None:
    checked_content(answer)


def optional_content(answer: object) -> None:
    if answer is not None:
        checked_content(answer)


def boolean(answer: object) -> None:
    need(type(answer) is bool, "True or False")


def card(views: Any) -> Callable[[object], None]:
    def check(answer: object) -> None:
        kinds = get_args(views.__value__)
        need(answer is None or isinstance(answer, kinds), f"None or a card such as {kinds[0].__name__}")
        freeze(to_json(answer))

    return check


def _fits(value: object, tool: ToolDefinition | None) -> None:
    assert tool is not None
    if violations := violations_of_any(
        compile_schema(tool.output.schema, tool.output.dialect), value, "value"
    ):
        raise ValueError(f"the tool's output schema refuses it: {'; '.join(violations)}")
