"""Building results, and checking those that others built."""

from collections.abc import Sequence

import attrs

from dsh_host.contract.results import ToolErrorInfo, ToolExecutionFailure, ToolExecutionResult, ToolFailure
from dsh_host.values.content import Text, UserMessage, checked_content, checked_messages
from dsh_host.values.errors import ToolError
from dsh_host.values.frozen import NO_ITEMS, NotJsonError, ReadOnlyList, freeze
from dsh_host.values.text import well_formed

ABORTED = ToolErrorInfo("AbortError", "ABORTED")
NOT_DISPATCHED = ToolErrorInfo("AbortError", "ABORTED_BEFORE_DISPATCH")


def failure(
    message: str,
    info: ToolErrorInfo | None = None,
    contexts: Sequence[UserMessage] = NO_ITEMS,
    raised: type[BaseException] | None = None,
) -> ToolExecutionFailure:
    message = well_formed(message)
    return ToolExecutionFailure(
        ToolFailure(message, info, raised=raised), ReadOnlyList([Text(f"Error: {message}")]), None, contexts
    )


def aborted(invoked: bool, contexts: Sequence[UserMessage] = NO_ITEMS) -> ToolExecutionFailure:
    if invoked:
        return failure("tool call aborted", ABORTED, contexts)
    return failure("tool call aborted before dispatch", NOT_DISPATCHED, contexts)


def unanswered(started: bool) -> ToolExecutionFailure:
    """The result of a call that the host itself failed to finish."""
    if started:
        return failure(
            "the host stopped while this call was running, so its outcome is unknown: "
            "check whether it took effect before you repeat it",
            ToolErrorInfo("ToolOutcomeUnknownError", "TOOL_OUTCOME_UNKNOWN"),
        )
    return failure(
        "the host stopped before this call started, so it had no effect",
        ToolErrorInfo("ToolNotStartedError", "TOOL_NOT_STARTED"),
    )


def with_contexts[R: ToolExecutionResult](result: R, contexts: Sequence[UserMessage]) -> R:
    return attrs.evolve(result, additional_contexts=ReadOnlyList(contexts))


def checked_info(info: object) -> ToolErrorInfo | None:
    if info is None:
        return None
    if not (
        isinstance(info, ToolErrorInfo)
        and isinstance(info.name, str)
        and isinstance(info.code, str)
        and isinstance(info.reason, (str, type(None)))
    ):
        raise TypeError("info must be a ToolErrorInfo whose fields are strings")
    return info


def checked_failure(authored: ToolExecutionFailure, max_depth: int) -> ToolExecutionFailure:
    error = authored.error
    if not (isinstance(error, ToolFailure) and isinstance(error.message, str)):
        raise TypeError("the error of a failure must be a ToolFailure whose message is a string")
    try:
        meta = freeze(authored.meta, max_depth)
    except NotJsonError as cause:
        raise ToolError(
            f"tool result must be losslessly JSON-serializable: {cause.describe('meta')}"
        ) from None
    return ToolExecutionFailure(
        ToolFailure(well_formed(error.message), checked_info(error.info), raised=error.raised),
        checked_content(authored.content),
        meta,
        checked_messages(authored.additional_contexts),
    )
