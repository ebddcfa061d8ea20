"""A call, and what comes of it."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import attrs

from dsh_host.values.content import ContentBlock, Text, UserMessage, text_of
from dsh_host.values.frozen import NO_ITEMS, JsonValue
from dsh_host.values.serialize import ALWAYS, NEVER


@attrs.frozen
class ToolCall:
    """One call as the model made it. `arguments` is its JSON text, or the parsed value."""

    json_tags: ClassVar = {"type": "tool-call"}
    id: str
    name: str
    arguments: object


@attrs.frozen
class ToolErrorInfo:
    """The identity of a failure. `reason` is detail for people; the model does not see it."""

    name: str
    code: str
    reason: str | None = None


@attrs.frozen
class ToolFailure:
    """Why a call failed. `raised` is the class of the exception that did it, unless a `ToolError`."""

    message: str
    info: ToolErrorInfo | None = None
    raised: type[BaseException] | None = attrs.field(default=None, kw_only=True, eq=False, metadata=NEVER)


class _Readable:
    __slots__ = ()
    content: Sequence[ContentBlock]

    @property
    def text(self) -> str:
        """The text blocks of `content`, joined with newlines."""
        content = self.content
        if len(content) == 1 and type(content[0]) is Text:
            return content[0].text
        return text_of(content)


@attrs.frozen
class ToolExecutionSuccess(_Readable):
    """A call that succeeded. `value` is for programs and is never logged; `content` is for the model."""

    json_tags: ClassVar = {"isError": False}
    is_error: ClassVar[Literal[False]] = False
    error: ClassVar[None] = None

    value: JsonValue
    content: Sequence[ContentBlock] = attrs.field(default=NO_ITEMS, metadata=ALWAYS)
    meta: JsonValue = None
    additional_contexts: Sequence[UserMessage] = NO_ITEMS
    concludes_turn: bool = False


@attrs.frozen
class ToolExecutionFailure(_Readable):
    """A call that failed. Left out, `content` is `Error: <message>`."""

    json_tags: ClassVar = {"isError": True}
    is_error: ClassVar[Literal[True]] = True
    concludes_turn: ClassVar[bool] = False

    error: ToolFailure
    content: Sequence[ContentBlock] = attrs.field(metadata=ALWAYS)
    meta: JsonValue = None
    additional_contexts: Sequence[UserMessage] = NO_ITEMS

    @content.default
    def _stated_error(self) -> Sequence[ContentBlock]:
        return [Text(f"Error: {self.error.message}")]


type ToolExecutionResult = ToolExecutionSuccess | ToolExecutionFailure


@attrs.frozen
class ToolResult(_Readable):
    """The part of a result that is logged, which is all that `present_result` gets."""

    content: Sequence[ContentBlock]
    is_error: bool
    meta: JsonValue = None


@attrs.frozen
class ToolCallResult:
    """A result, with the id of its call."""

    call_id: str
    result: ToolExecutionResult


@attrs.frozen
class ToolBatchResult:
    """One result for each call, in the model's order, and the context for its next request."""

    results: Sequence[ToolCallResult]
    additional_contexts: Sequence[UserMessage] = attrs.field(default=NO_ITEMS, metadata=ALWAYS)
    concluded: bool = attrs.field(default=False, metadata=ALWAYS)


class ToolBatchExecutionError(Exception):
    """The host itself failed, in writing the log for instance. `partial` holds what was committed."""

    def __init__(self, cause: BaseException, partial: ToolBatchResult) -> None:
        super().__init__("Tool batch execution failed")
        self.cause = self.__cause__ = cause
        self.partial = partial
