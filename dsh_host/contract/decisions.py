"""What listeners answer, and the host's note of who answered what."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import attrs

from dsh_host.contract.results import ToolErrorInfo, ToolFailure
from dsh_host.values.content import ContentBlock, UserMessage
from dsh_host.values.frozen import NO_ITEMS, JsonValue

UNCHANGED = sentinel("UNCHANGED")
"""The `value` of an `Accept` that replaces none; None would replace it with null."""


@attrs.frozen
class Allow:
    """Let the call go on to the guards."""

    json_tags: ClassVar = {"kind": "allow"}


@attrs.frozen
class Deny:
    """Refuse the call. The model reads `reason`; `rule` goes only into the verdict."""

    json_tags: ClassVar = {"kind": "deny"}
    reason: str
    info: ToolErrorInfo | None = None
    rule: str | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class Cancel:
    """End this call as aborted before dispatch. The batch goes on."""

    json_tags: ClassVar = {"kind": "cancel"}


@attrs.frozen
class Ask:
    """Run the call only if it is approved. `reason` is logged; `display_reason`, by locale, is not."""

    json_tags: ClassVar = {"kind": "ask"}
    reason: str | None = None
    display_reason: Mapping[str, str] | str | None = None
    rule: str | None = attrs.field(default=None, kw_only=True)


type PreToolDecision = Allow | Deny | Cancel | Ask


@attrs.frozen
class Accept:
    """Keep the result, replacing its `content` or its `value` but not both."""

    json_tags: ClassVar = {"kind": "accept"}
    content: Sequence[ContentBlock] | None = None
    value: JsonValue = UNCHANGED
    additional_contexts: Sequence[UserMessage] = NO_ITEMS
    rendered: Sequence[ContentBlock] | None = attrs.field(default=None, kw_only=True)
    """With `value`: what to show in place of the tool's own rendering of it."""

    @property
    def replaces_value(self) -> bool:
        """Whether `value` was given."""
        return self.value is not UNCHANGED


@attrs.frozen
class Block:
    """Turn the result into a failure whose content is `feedback`."""

    json_tags: ClassVar = {"kind": "block"}
    feedback: Sequence[ContentBlock]
    additional_contexts: Sequence[UserMessage] = NO_ITEMS


type PostToolDecision = Accept | Block

type ApprovalOutcome = Literal["allowed-once", "rejected", "cancelled", "unavailable", "deferred"]


@attrs.frozen
class Answer:
    """An approver's outcome, with more to say.

    The model reads the `message` of a refusal. `by` names who decided, for the log. With `always`, the
    session's later asks with the same tool, plugin, rule and subjects get this answer too.
    """

    outcome: ApprovalOutcome
    message: str | None = attrs.field(default=None, kw_only=True)
    by: str | None = attrs.field(default=None, kw_only=True)
    always: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen
class Verdict:
    """One denial, ask, answer or block. `plugin` is None for the application's or the host's own."""

    stage: Literal["pre-execute", "approval", "guard", "post-execute"]
    plugin: str | None
    outcome: str
    rule: str | None = None


@attrs.frozen
class PolicyPreview:
    """What policy would do with a call. `error` says why it would not run."""

    outcome: Literal["allow", "ask", "refuse"]
    verdicts: Sequence[Verdict]
    error: ToolFailure | None = None
