"""Sessions that outlive a process, and approvals that do."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

import attrs

from dsh_host.contract.events import SessionEvent
from dsh_host.values.cards import ToolCallView
from dsh_host.values.frozen import JsonValue

type PathKind = Literal["file", "folder"]


class SessionStore(Protocol):
    """Where sessions are kept.

    A store that can lock may also have `async claim(id)`, which raises `SessionConflict` while another
    writer holds the session, and `async release(id)`. One that keeps files has `paths`, which maps each to
    its `PathKind`.
    `dsh_host.testing.check_store` tests all of this.
    """

    async def load(self, id: str) -> Sequence[SessionEvent]:
        """Every event of a session, in order: none if it is new. This changes nothing."""

    async def append(self, id: str, events: Sequence[SessionEvent], *, expected_seq: int) -> None:
        """Add `events`, which may be none, and return once they would survive a crash.

        Raises `SessionConflict`, adding nothing, unless the session holds exactly `expected_seq` events.
        """


class SessionError(Exception):
    """A stored session cannot be read or continued."""


class SessionConflict(SessionError):
    """Another writer holds the session, or has added to it since it was loaded."""


@attrs.frozen
class PendingApproval:
    """A call that waits for `agent.resume({call_id: answer})`. It is shown as it was logged, redacted."""

    call_id: str
    tool_name: str
    arguments: JsonValue
    card: ToolCallView
    reason: str | None = None

    @property
    def id(self) -> str:
        """The same as `call_id`."""
        return self.call_id


@attrs.frozen
class LoggedTurn:
    """A finished step in its provider's format: the model's turn, and the results that answer it."""

    format: str
    turn_messages: list[dict[str, Any]]
    result_messages: list[dict[str, Any]]


class ApprovalPending(Exception):
    """An approver answered `"deferred"`. The step waits for `agent.resume`, in this process or another."""

    def __init__(self, requests: Sequence[PendingApproval]) -> None:
        super().__init__(requests)
        self.requests = requests

    def __str__(self) -> str:
        calls = ", ".join(f"{each.call_id!r} ({each.tool_name!r})" for each in self.requests)
        return f"approval is pending for call {calls}"
