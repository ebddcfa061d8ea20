"""What happened: entries of the session log, and the events of a step's live view."""

from collections.abc import Sequence
from typing import ClassVar

import attrs

from dsh_host.contract.decisions import Verdict
from dsh_host.contract.results import ToolExecutionResult
from dsh_host.values.cards import ToolCallView, ToolResultView
from dsh_host.values.frozen import NO_ITEMS, JsonValue


@attrs.frozen
class SessionEvent:
    """One entry of a session. `seq` counts from 0; `time` is milliseconds since the epoch."""

    type: str
    seq: int
    time: int
    data: JsonValue
    surface_op: str | None = None
    source_event_seqs: Sequence[int] = NO_ITEMS


@attrs.frozen
class CallStarted:
    """A call has been taken up. Policy has yet to see it."""

    json_tags: ClassVar = {"type": "call-started"}
    call_id: str
    name: str
    card: ToolCallView
    parent_call_id: str | None = None


@attrs.frozen
class Progress:
    """A body's report on its work."""

    json_tags: ClassVar = {"type": "progress"}
    call_id: str
    message: str | None = None
    done: float | None = None
    total: float | None = None


@attrs.frozen
class ApprovalAsked:
    """A call is waiting for approval."""

    json_tags: ClassVar = {"type": "approval-asked"}
    call_id: str
    name: str
    card: ToolCallView
    reason: str | None = None


@attrs.frozen
class CallFinished:
    """A call has its result. With no `card`, keep the pending title and show the result's content."""

    json_tags: ClassVar = {"type": "call-finished"}
    call_id: str
    name: str
    result: ToolExecutionResult
    card: ToolResultView | None = None
    verdicts: Sequence[Verdict] = NO_ITEMS
    parent_call_id: str | None = None


type LiveEvent = CallStarted | Progress | ApprovalAsked | CallFinished
