"""Picking out the lines that a regular expression could match.

`bytes.find` is many times faster than `re`, so it goes first, with something that every match must hold.
A sieve may let any line through, but must never hold back one that matches.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from re import _compiler, _parser  # type: ignore[attr-defined]  # `re` has no public way to its parse tree
lazy from typing import Any

_MAX_NEEDLES = 16
_BYTES_PER_PASSED_LINE = 200
_GOOD_LENGTH = 4
"""Beyond this, a longer needle saves less than another pass over the data costs."""
_REPEATS = (_parser.MAX_REPEAT, _parser.MIN_REPEAT, _parser.POSSESSIVE_REPEAT)
_UNKNOWN = sentinel("UNKNOWN")
_LOOKALIKES = tuple(letter.encode() for letter in "\u0130\u0131\u017f\u212a")
"""The letters outside ASCII that match i, s or k when case is ignored."""


class Sieve:
    """Passes the lines that hold one of `needles` once their bytes are mapped by `table`."""

    def __init__(self, needles: set[bytes], table: bytes | None = None, *, folded: bool = False) -> None:
        self._needles = tuple(needles)
        self._table = table
        self._folded = folded

    def line_starts(self, data: bytes) -> list[int] | None:
        """None if so many lines pass that it is quicker to try them all."""
        needles = self._needles
        too_many = 16 + len(data) // _BYTES_PER_PASSED_LINE
        if self._table:
            data = data.translate(self._table)
        elif self._folded:
            data = data.lower()
            if not data.isascii():
                needles += tuple(letter for letter in _LOOKALIKES if letter[0] in data)
        starts = []
        for needle in needles:
            place = data.find(needle)
            while place >= 0:
                starts.append(data.rfind(10, 0, place) + 1)
                if len(starts) > too_many:
                    return None
                end = data.find(10, place)
                place = -1 if end < 0 else data.find(needle, end + 1)
        return sorted(set(starts)) if starts and len(needles) > 1 else starts


def sieve_for(pattern: str) -> Sieve | None:
    parsed = _parser.parse(pattern)
    folded = bool(parsed.state.flags & re.IGNORECASE)
    strings = _required_strings(parsed, folded)
    if min(map(len, strings), default=0) < 2 and (by_class := _class_sieve(parsed, folded)):
        return by_class
    needles = {(text.lower() if folded else text).encode() for text in strings}
    return Sieve(needles, folded=folded) if needles else None


def _required_strings(sequence: Any, folded: bool) -> list[str]:
    """Strings of which every match holds one, or none if nothing is known."""

    def merit(option: list[str]) -> tuple[int, int, int]:
        shortest = min(map(len, option))
        return min(shortest, _GOOD_LENGTH), -len(option), shortest

    options = [option for option in _options(sequence, folded) if 0 < len(option) <= _MAX_NEEDLES]
    return max(options, key=merit, default=[])


def _options(sequence: Any, folded: bool) -> Iterator[list[str]]:
    for plain, items in groupby(sequence, lambda item: _is_plain(item, folded)):
        if plain:
            yield ["".join(chr(code) for _, code in items)]
            continue
        for kind, value in items:
            if kind is _parser.BRANCH:
                branches = [_required_strings(branch, folded) for branch in value[1]]
                if all(branches):
                    yield [text for branch in branches for text in branch]
            elif kind is _parser.SUBPATTERN and (folded or not value[1] & re.IGNORECASE):
                yield _required_strings(value[3], folded)
            elif kind in _REPEATS and value[0] > 0:
                yield _required_strings(value[2], folded)


def _is_plain(item: Any, folded: bool) -> bool:
    """Whether this is a character that only its own bytes match, or those that `lower` maps to them."""
    kind, code = item
    return kind is _parser.LITERAL and (
        code < 128 or not (folded or code == 0xFFFD or 0xD800 <= code < 0xE000)
    )


def _class_sieve(parsed: Any, folded: bool) -> Sieve | None:
    r"""For the likes of `\d{3}-\d{4}`: every match has eight bytes in a row that are digits or dashes."""
    runs = groupby(parsed, lambda item: _UNKNOWN not in _classes([item]))
    known = [_parser.SubPattern(parsed.state, list(run)) for is_known, run in runs if is_known]
    length, run = max(((run.getwidth()[0], run) for run in known), key=itemgetter(0), default=(0, []))
    if length < _GOOD_LENGTH:
        return None
    classes = list(_classes(run))
    tests = [_compiler.compile(_parser.SubPattern(parsed.state, [item])).match for item in classes]
    table = bytearray(any(test(chr(code)) for test in tests) for code in range(128))
    table += bytes([folded or not all(map(_is_ascii, classes))]) * 128
    table[10] = 10
    return Sieve({b"\1" * min(length, 64)}, bytes(table))


def _classes(sequence: Any) -> Iterator[Any]:
    """The characters and classes that a match is made of, and `_UNKNOWN` for each other kind of part."""
    for kind, value in sequence:
        if kind in (_parser.LITERAL, _parser.IN):
            yield kind, value
        elif kind in _REPEATS:
            yield from _classes(value[2])
        elif kind is _parser.BRANCH:
            yield from (each for branch in value[1] for each in _classes(branch))
        elif kind is _parser.SUBPATTERN and not (value[1] or value[2]):  # no flags of its own
            yield from _classes(value[3])
        elif kind is not _parser.AT:
            yield _UNKNOWN


def _is_ascii(item: Any) -> bool:
    kind, value = item
    if kind is _parser.IN:
        return all(map(_is_ascii, value))
    return (kind is _parser.LITERAL and value < 128) or (kind is _parser.RANGE and value[1] < 128)
