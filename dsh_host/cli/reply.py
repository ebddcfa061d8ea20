"""Reading a provider's reply, so that a fault in one call's arguments costs only that call."""

import json
import math
import re
import sys
from pathlib import Path

from dsh_host.cli.errors import InputError

_DEPTH_KEPT = 500
"""More than `max_json_depth` can be, so arguments that were cut here are still refused."""
_STRING_OR_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{]++)|([\]}]++)', re.DOTALL)


def name_of(path: str) -> str:
    return "stdin" if path == "-" else path


def read_reply(path: str) -> object:
    """The JSON in a file, or on stdin for "-". NaN and the like are left for their own call to refuse."""
    name = name_of(path)
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{name}: cannot read the reply: {error.strerror}") from None
    if not data.strip():
        raise InputError(f"{name}: the reply is empty")
    try:
        try:
            return json.loads(data, parse_int=_integer)
        except RecursionError:
            return json.loads(_without_depths(data), parse_int=_integer)
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: the reply is not UTF-8 (byte {error.start}): save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: the reply is not valid JSON: {error}") from None


def _integer(digits: str) -> int | float:
    try:
        return int(digits)
    except ValueError:  # more digits than Python converts
        return math.inf


def _without_depths(data: bytes) -> bytes:
    """`data` with null for each value that is nested more than `_DEPTH_KEPT` deep."""
    kept, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKETS.finditer(data):
        before = depth
        depth += len(token[1] or b"") - len(token[2] or b"")
        crossing = token.start() + abs(_DEPTH_KEPT - before)
        if before <= _DEPTH_KEPT < depth:
            kept += [data[start:crossing], b"null"]
            start = len(data)
        elif depth <= _DEPTH_KEPT < before:
            start = crossing
    return b"".join([*kept, data[start:]])
