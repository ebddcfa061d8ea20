"""A tool: its schemas, its body and its optional callbacks."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import attrs

from dsh_host.contract.results import ToolExecutionResult, ToolResult
from dsh_host.contract.subjects import Subject, ToolHints
from dsh_host.values.cards import ToolCallView, ToolResultView
from dsh_host.values.content import ContentBlock, Text
from dsh_host.values.frozen import JsonObject, JsonValue, NotJsonError, freeze
from dsh_host.values.text import dump_json

type Renderer = Callable[[Any, Any], Sequence[ContentBlock]]
type ContentRewriter = Callable[[Any, ToolExecutionResult], Sequence[ContentBlock] | None]
"""Takes the `ToolExecution` and its result. None keeps the content."""


def render_value(args: object, value: JsonValue) -> Sequence[ContentBlock]:
    """The default renderer: a string as it is, anything else as compact JSON."""
    return [Text(value if type(value) is str else dump_json(value))]


def _snapshot(schema: Any) -> Any:
    try:
        return freeze(schema)
    except NotJsonError:
        return schema  # registration refuses it, and says where


_NO_HINTS = ToolHints()


def _hints(hints: ToolHints | None) -> ToolHints:
    return _NO_HINTS if hints is None else hints


@attrs.frozen
class ToolSchema:
    """All that a model is told about a tool."""

    name: str
    description: str
    parameters: JsonObject


@attrs.frozen
class ToolOutput:
    """The schema that a tool's value must fit, and how `render(args, value)` shows it to the model.

    `presentation_meta(args, value)` gives JSON that is logged for `present_result`.
    """

    schema: Any = attrs.field(converter=_snapshot)
    render: Renderer = render_value
    presentation_meta: Callable[[Any, Any], JsonValue] | None = None
    dialect: Literal["subset", "full"] = "subset"


@attrs.frozen(kw_only=True, eq=False)
class ToolDefinition:
    """A tool with raw JSON Schemas. `@tool` and `define_tool` build one with less writing."""

    name: str
    description: str
    parameters: JsonObject = attrs.field(converter=_snapshot)
    output: ToolOutput
    execute: Callable[[Any, Any], Any]
    """Takes the arguments and a `ToolRunContext`. A plain function runs in a thread."""
    project_content: ContentRewriter | None = None
    finalize_content: ContentRewriter | None = None
    timeout_ms: float | None = None
    is_concurrency_safe: Callable[[Any], bool] | bool | None = None
    needs_approval: Callable[[Any], bool] | bool = False
    subjects: Callable[[Any], Iterable[Subject]] | None = None
    hints: ToolHints = attrs.field(default=None, converter=_hints)
    present_call: Callable[[Any], ToolCallView | None] | None = None
    present_result: Callable[[Any, ToolResult], ToolResultView | None] | None = None

    def json_form(self) -> ToolSchema:
        return ToolSchema(self.name, self.description, self.parameters)


def check_timeout(name: str, timeout_ms: object) -> None:
    if timeout_ms is None:
        return
    if isinstance(timeout_ms, bool) or not isinstance(timeout_ms, (int, float)) or not 0 < timeout_ms < 1e300:
        raise ValueError(f'tool "{name}" timeoutMs must be a positive finite number')
