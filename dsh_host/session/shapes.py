"""What recovery relies on in stored events: their members, their order, and what they refer to."""

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import SessionError
from dsh_host.values.frozen import JsonValue

_POSITION: dict[str, type] = {"turn": int, "step": int}
_NESTED: dict[str, type] = {"rootCallId": str, "parentCallId": str, "subCallId": str, "name": str}
RESERVED = ("tool/", "step/", "approval/")
"""A type that a later release adds here may bear on what runs, so an unknown one is refused, not skipped."""
POLICY = "approval/policy"
HOST_EVENTS: dict[str, dict[str, type]] = {
    "step/reply": _POSITION | {"format": str, "messages": list, "calls": list},
    "step/resumed": _POSITION,
    "tool/call": _POSITION | {"callId": str, "name": str, "arguments": str},
    "tool/dispatch": _POSITION | {"callId": str, "callSeq": int},
    "tool/result": _POSITION | {"message": dict},
    "tool/ptc-dispatch-start": _NESTED,
    "tool/ptc-dispatch": _NESTED | {"isError": bool, "content": list},
    "approval/asked": {"id": str, "toolName": str, "callId": str},
    "approval/decided": {"id": str, "outcome": str},
    "approval/deferred": _POSITION | {"callId": str, "toolName": str, "card": dict},
    "approval/standing": {"key": str, "outcome": str},
}
_MESSAGE: dict[str, type] = {"toolCallId": str, "content": list, "isError": bool}
_PLANNED: dict[str, type] = {"id": str, "name": str}


class Checker:
    """Takes a session's events in order. A damaged one must never pass for one that did not happen."""

    def __init__(self) -> None:
        self.count = 0
        self._unanswered: dict[int, tuple[int, int, str]] = {}
        self._planned: dict[tuple[int, int], list[JsonValue]] = {}

    def take(self, event: SessionEvent) -> None:
        """Raises `SessionError`."""
        if event.seq != self.count:
            raise SessionError(f"expected event {self.count}, not event {event.seq}")
        if required := HOST_EVENTS.get(event.type):
            _require(event, event.data, required)
            self._follow(event, event.data)
        elif event.type == POLICY:
            _require(event, event.data, {"policy": str})
        elif event.type.startswith(RESERVED):
            raise SessionError(f"{event.type!r:.60} is not one of the host's events")
        self.count += 1

    def _follow(self, event: SessionEvent, data: JsonValue) -> None:
        match event.type:
            case "tool/call":
                self._unanswered[event.seq] = data["turn"], data["step"], data["callId"]
            case "tool/dispatch":
                self._require_unanswered(event, data["callSeq"], data["callId"])
            case "tool/result":
                _require(event, data["message"], _MESSAGE)
                sources = event.source_event_seqs
                if not (isinstance(sources, list) and len(sources) == 1 and type(sources[0]) is int):
                    raise SessionError("this tool/result event does not say which call it answers")
                self._require_unanswered(event, sources[0], data["message"]["toolCallId"])
                del self._unanswered[sources[0]]
            case "step/reply":
                for call in data["calls"]:
                    _require(event, call, _PLANNED)
                self._planned[data["turn"], data["step"]] = data["calls"]
            case "approval/deferred":
                planned = self._planned.get((data["turn"], data["step"]), ())
                if all(call["id"] != data["callId"] for call in planned):
                    raise SessionError("this approval/deferred event names no call of its step")

    def _require_unanswered(self, event: SessionEvent, seq: int, call_id: str) -> None:
        if self._unanswered.get(seq) != (event.data["turn"], event.data["step"], call_id):
            raise SessionError(f"this {event.type} event names no unanswered call")


def _require(event: SessionEvent, record: object, required: dict[str, type]) -> None:
    members = record if isinstance(record, dict) else {}
    for key, kind in required.items():
        if not isinstance(members.get(key), kind):
            raise SessionError(f'this {event.type} event has no valid "{key}"')
