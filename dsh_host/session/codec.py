"""An event as one line of JSON, for any store."""

import json
import zlib
from math import isfinite
from typing import Any
lazy from decimal import Decimal

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import SessionError
from dsh_host.values.frozen import NO_ITEMS, FrozenDict, FrozenList, JsonValue

FORMAT_VERSION = 1

_CRC_LENGTH = len(',"crc":"12345678"}')


def _finite(text: str) -> float:
    if not isfinite(number := float(text)):
        raise ValueError(f"not valid JSON: {text[:30]} is not a finite number")
    return number


def _decoder(**options: Any) -> json.JSONDecoder:
    return json.JSONDecoder(
        object_hook=FrozenDict, array_hook=FrozenList, parse_float=_finite, parse_constant=_finite, **options
    )


# ASCII, so that a lone surrogate in a model's arguments survives, and no other line separator appears.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_decode = _decoder().decode
# `json` refuses an integer of over 4,300 digits, and one event that cannot be stored would end its session.
_decode_any_size = _decoder(parse_int=lambda digits: int(Decimal(digits))).decode


def _encode_any_size(value: JsonValue) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_encode(key)}:{_encode_any_size(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_encode_any_size, value)) + "]"
    return str(Decimal(value)) if type(value) is int else _encode(value)


def dump_event(event: SessionEvent) -> str:
    """An event as one line of ASCII JSON, which ends with a checksum."""
    record = {"type": event.type, "seq": event.seq, "time": event.time, "data": event.data}
    if event.surface_op is not None:
        record["surfaceOp"] = event.surface_op
    if event.source_event_seqs:
        record["sourceEventSeqs"] = event.source_event_seqs
    try:
        text = _encode(record)
    except ValueError:
        text = _encode_any_size(record)
    start = text.removesuffix("}")
    return f'{start},"crc":"{_crc(start)}"}}'


def _crc(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def load_event(text: str) -> SessionEvent:
    """The event that `dump_event` wrote. Raises `SessionError`, which says what is wrong."""
    try:
        record = _parse(text)
        kind, seq, time, data = record["type"], record["seq"], record["time"], record["data"]
    except json.JSONDecodeError as error:
        raise SessionError(
            f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        ) from None
    except ValueError as error:
        raise SessionError(str(error)) from None
    except KeyError, TypeError, RecursionError:
        raise SessionError("not an event, which has a type, seq, time and data") from None
    if not (type(kind) is str and type(seq) is int and type(time) is int):
        raise SessionError("not an event: its type must be a string, and its seq and time integers")
    event = SessionEvent(
        kind, seq, time, data, record.get("surfaceOp"), record.get("sourceEventSeqs", NO_ITEMS)
    )
    if "crc" in record and not _matches(record["crc"], text.strip(), event):
        raise SessionError('the event does not match its checksum (if you edited it, delete its "crc")')
    return event


def _matches(crc: object, text: str, event: SessionEvent) -> bool:
    """The text decides quickly, unless some tool has respaced it."""
    return crc == _crc(text[:-_CRC_LENGTH]) or crc == _crc(dump_event(event)[:-_CRC_LENGTH])


def _parse(text: str) -> JsonValue:
    try:
        return _decode(text)
    except ValueError:
        return _decode_any_size(text)


def check_version(version: object) -> None:
    """Raises `SessionError` for any format but the one that this release reads."""
    if type(version) is not int or version < 1:
        raise SessionError(f"{version!r:.40} is not a format version")
    if version > FORMAT_VERSION:
        raise SessionError(
            f"format version {version} is newer than {FORMAT_VERSION}, which this reads: upgrade dsh-host"
        )
