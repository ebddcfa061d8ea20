"""From a value to a success: frozen, validated, redacted and rendered."""

from collections.abc import Callable, Sequence

from dsh_host.contract.definitions import render_value
from dsh_host.contract.results import ToolExecutionSuccess
from dsh_host.dispatch.call_state import CallState
from dsh_host.dispatch.faults import explain
from dsh_host.values.content import ContentBlock, Text, UserMessage, checked_content
from dsh_host.values.errors import ToolOutputError
from dsh_host.values.frozen import NO_ITEMS, JsonValue, NotJsonError, ReadOnlyList, freeze
from dsh_host.values.quick import quick
from dsh_host.values.text import dump_json, well_formed

_text, _success = quick(Text), quick(ToolExecutionSuccess)


def success(
    call: CallState, returned: object, contexts: Sequence[UserMessage] = NO_ITEMS
) -> ToolExecutionSuccess:
    """Raises `ToolOutputError` if the tool's output declaration does not hold."""
    tool = call.registration
    assert tool is not None
    try:
        value = freeze(returned, call.batch.settings.max_json_depth)
    except NotJsonError as error:
        raise ToolOutputError(call.name, [f"value is not lossless JSON: {error}"]) from None
    except Exception as error:
        raise ToolOutputError(call.name, [f"value snapshot failed: {explain(call, error)}"]) from None
    if not tool.output.accepts(value):
        # The violations may quote part of a string, and so part of a secret.
        shown = call.redaction.json(value) if call.redaction else value
        raise ToolOutputError(call.name, tool.output.violations(shown, "value") or ["value is invalid"])
    if call.redaction is not None:
        value = call.redaction.json(value)
        if violations := tool.output.violations(value, "value"):
            raise ToolOutputError(call.name, [f"once redacted, {each}" for each in violations])
    output = tool.definition.output
    content: Sequence[ContentBlock]
    try:
        if output.render is render_value:  # its blocks need no checking
            text = value if type(value) is str else dump_json(value)
            content = ReadOnlyList((_text(well_formed(text)),))
        else:
            content = checked_content(output.render(call.arguments, value))
    except Exception as error:
        raise ToolOutputError(call.name, [f"output.render failed: {explain(call, error)}"]) from None
    meta = None if output.presentation_meta is None else _meta(call, output.presentation_meta, value)
    return _success(value, content, meta, contexts, call.concluded)


def _meta(
    call: CallState, project: Callable[[JsonValue, JsonValue], JsonValue], value: JsonValue
) -> JsonValue:
    try:
        return freeze(project(call.arguments, value), call.batch.settings.max_json_depth)
    except NotJsonError as error:
        fault = f"returned non-lossless JSON: {error.describe('meta')}"
    except Exception as error:
        fault = f"failed: {explain(call, error)}"
    raise ToolOutputError(call.name, [f"output.presentationMeta {fault}"])
