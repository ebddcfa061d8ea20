"""The members that recovery relies on in each of the host's events."""

from dsh_host.contract.events import SessionEvent

_POSITION: dict[str, type] = {"turn": int, "step": int}
_REQUIRED: dict[str, dict[str, type]] = {
    "step/reply": _POSITION | {"format": str, "messages": list, "calls": list},
    "step/resumed": _POSITION,
    "tool/call": _POSITION | {"callId": str, "name": str, "arguments": str},
    "tool/dispatch": _POSITION | {"callId": str, "callSeq": int},
    "tool/result": _POSITION | {"message": dict},
    "approval/deferred": _POSITION | {"callId": str, "toolName": str, "card": dict},
    "approval/standing": {"key": str, "outcome": str},
}
_MESSAGE = {"toolCallId": str, "content": list, "isError": bool}


def check_shape(event: SessionEvent) -> None:
    """Raises `ValueError`. A damaged event must never be taken for one that did not happen."""
    if required := _REQUIRED.get(event.type):
        _check(event, event.data, required)
        if event.type == "tool/result":
            _check(event, event.data["message"], _MESSAGE)
            if not (isinstance(event.source_event_seqs, list) and len(event.source_event_seqs) == 1):
                raise ValueError("this tool/result event does not say which call it answers")
    elif event.type.startswith(("tool/", "step/")) and not event.type.startswith("tool/ptc-dispatch"):
        raise ValueError(f'"{event.type}" is not one of the host\'s events')


def _check(event: SessionEvent, record: object, required: dict[str, type]) -> None:
    for key, kind in required.items():
        if not (isinstance(record, dict) and isinstance(record.get(key), kind)):
            raise ValueError(f'this {event.type} event has no valid "{key}"')
