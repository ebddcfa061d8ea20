"""An event as one line of JSON, for any store."""

import json

from dsh_host.contract.events import SessionEvent
from dsh_host.values.frozen import NO_ITEMS, FrozenDict, FrozenList

FORMAT_VERSION = 1

# ASCII, so that a lone surrogate in a model's arguments survives, and no other line separator appears.
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_DECODER = json.JSONDecoder(object_hook=FrozenDict, array_hook=FrozenList)


def dump_event(event: SessionEvent) -> str:
    """`to_json(event)` as ASCII text."""
    record = {"type": event.type, "seq": event.seq, "time": event.time, "data": event.data}
    if event.surface_op is not None:
        record["surfaceOp"] = event.surface_op
    if event.source_event_seqs:
        record["sourceEventSeqs"] = event.source_event_seqs
    return _ENCODER.encode(record)


def load_event(text: str) -> SessionEvent:
    """The event that `dump_event` wrote. Raises `ValueError`, which says what is wrong."""
    try:
        record = _DECODER.decode(text)
        kind, seq, time, data = record["type"], record["seq"], record["time"], record["data"]
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg} at column {error.colno}") from None
    except KeyError, TypeError, RecursionError:
        raise ValueError("not an event, which has a type, seq, time and data") from None
    if not (type(kind) is str and type(seq) is int and type(time) is int):
        raise ValueError("not an event: its type must be a string, and its seq and time integers")
    return SessionEvent(
        kind, seq, time, data, record.get("surfaceOp"), record.get("sourceEventSeqs", NO_ITEMS)
    )
