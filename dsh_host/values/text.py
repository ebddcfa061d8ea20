"""JSON text in and out, and text that is safe to send."""

import json
from collections.abc import Iterable
from math import isinf
from typing import Never
lazy import difflib

from dsh_host.values.frozen import DEFAULT_MAX_DEPTH, FrozenDict, FrozenList, JsonValue
lazy from dsh_host.values import fast_json


def _finite(literal: str) -> float:
    number = float(literal)
    if isinf(number):
        raise ValueError(f"the number {literal[:40]} is too large")
    return number


def _no_constant(literal: str) -> Never:
    raise ValueError(f"{literal} is not a JSON value")


_DECODER = json.JSONDecoder(
    object_hook=FrozenDict, array_hook=FrozenList, parse_float=_finite, parse_constant=_no_constant
)
_scan = _DECODER.scan_once  # type: ignore[attr-defined]
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False, check_circular=False)
_ONE_BRACKET_KIND = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def parse_json(text: str, max_depth: int = DEFAULT_MAX_DEPTH) -> JsonValue:
    """Strict JSON text as a frozen value. Raises `ValueError`, which names the cause."""
    if len(text) > max_depth and _nests_deeper(text, max_depth):
        raise ValueError(f"nested more than {max_depth} deep (max_json_depth)")
    try:
        value, end = _scan(text, 0)
    except StopIteration:
        end = -1
    # `decode` also skips white space, and words the faults.
    return value if end == len(text) else _DECODER.decode(text)


def _nests_deeper(text: str, limit: int) -> bool:
    """Measure the brackets outside strings, with no Python step for each character."""
    if text.count("[") + text.count("{") <= limit:
        return False
    data = text.encode("ascii", "replace")
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    data = data.translate(_ONE_BRACKET_KIND, _NOT_STRUCTURE)
    brackets = data.translate(None, b'"')
    if 2 * data.count(b'""') == len(data) - len(brackets):  # no string holds a bracket
        data = brackets
    else:
        data = b"".join(data.replace(b'""', b"").split(b'"')[::2])
    too_deep = b"[" * (limit + 1)
    for _ in range(limit):
        if too_deep in data:
            return True
        if b"[]" not in data:
            return False
        data = data.replace(b"[]", b"")
    return b"[" in data


def dump_json(value: JsonValue) -> str:
    """Compact JSON, with characters outside ASCII left as they are."""
    if type(value) is int:
        return repr(value)
    is_frozen = type(value) is FrozenDict or type(value) is FrozenList
    return (is_frozen and fast_json.dump(value)) or _ENCODER.encode(value)


def well_formed(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, so that it encodes as UTF-8."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A question that offers the known names nearest to `name`, or "" if none is near."""
    spellings = {each.lower(): each for each in known}
    near = [
        spellings[each] for each in difflib.get_close_matches(name[:200].lower(), spellings, n=3, cutoff=0.7)
    ]
    return f"did you mean {' or '.join(map(dump_json, near))}?" if near else ""
