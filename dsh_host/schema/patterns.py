"""JSON Schema's regular expressions, which are JavaScript's, rewritten for `re`."""

import re
import sys
from functools import cache, lru_cache
from itertools import groupby
lazy import unicodedata

_ESCAPE = r"""
    \\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2} | \\[upP]\{[^}]*\} | \\u[0-9a-fA-F]{4}
    | \\x[0-9a-fA-F]{2} | \\c[a-zA-Z] | \\k<\w+> | \\[0-9]+ | \\.
"""
_TOKEN = re.compile(
    rf"(?sx) {_ESCAPE} | \[(?:\\.|[^\]\\])*\] | \(\?<(?![=!]) | \(\?[a-zA-Z-]+[:)] | \{{, | [.$\[]"
)
_CLASS_MEMBER = re.compile(rf"(?sx) ({_ESCAPE} | .) (?: - ({_ESCAPE} | .) )?")
_SETS = tuple(rf"\{letter}" for letter in "dDwWsSpP")
_OUTSIDE_CLASSES = {".": r"[^\n\r\u2028\u2029]", "$": r"\Z", "(?<": "(?P<", "{,": r"\{,"}
_CATEGORIES = {
    "Letter": "L",
    "Lowercase_Letter": "Ll",
    "Uppercase_Letter": "Lu",
    "Mark": "M",
    "Number": "N",
    "Decimal_Number": "Nd",
    "digit": "Nd",
    "Punctuation": "P",
    "Symbol": "S",
    "Separator": "Z",
}
_SPACES = [
    *((0x9, 0xD), (0x20, 0x20), (0xA0, 0xA0), (0x1680, 0x1680), (0x2000, 0x200A), (0x2028, 0x2029)),
    *((0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000), (0xFEFF, 0xFEFF)),
]


class Pattern(str):
    """A pattern for `re`, which remembers the `source` that the schema has."""

    source: str


@lru_cache(maxsize=1024)
def translate(source: str) -> Pattern:
    """Raises `ValueError` if `re` cannot be made to match what JavaScript does."""
    try:
        pattern = Pattern("(?a)" + _TOKEN.sub(lambda match: _token(match[0]), source))
        re.compile(pattern)
    except (re.PatternError, OverflowError, RecursionError) as error:
        raise ValueError(getattr(error, "msg", error)) from None
    pattern.source = source
    return pattern


def _token(token: str) -> str:
    if token in _OUTSIDE_CLASSES:
        return _OUTSIDE_CLASSES[token]
    if token == "[":
        raise ValueError("a [ is not closed")
    if token[0] == "[":
        return _class(token[1:-1])
    if token[0] == "(":
        if token[2:-1] not in {"i", "-i"}:
            raise ValueError(f"of the inline flags only i is supported, not {token}")
        return token
    if token.startswith(_SETS):
        return f"[{_member(token)}]"
    # A reference to a group that took no part matches the empty string.
    if token.startswith(r"\k<"):
        return f"(?({token[3:-1]})(?P={token[3:-1]}))"
    if token[1] in "123456789":
        return f"(?({token[1:]}){token})"
    return _member(token)


def _class(body: str) -> str:
    if body in {"", "^"}:
        return "(?s:.)" if body else "(?!)"
    if re.search(r"\[:\w+:$", body):
        raise ValueError("POSIX classes are not supported")
    members = []
    for first, last in _CLASS_MEMBER.findall(body.removeprefix("^")):
        dash = r"\-" if first.startswith(_SETS) or last.startswith(_SETS) else "-"
        members.append(_member(first) + (last and dash + _member(last)))
    return f"[{'^' if body[0] == '^' else ''}{''.join(members)}]"


def _member(token: str) -> str:
    """One character or escape, as it is written inside a class."""
    if len(token) == 1:
        return re.escape(token)
    letter, rest = token[1], token[2:]
    if letter in "sS":
        return _ranges(_SPACES, letter == "S")
    if letter in "pP":
        return _ranges(_category(rest[1:-1]), letter == "P")
    if letter == "c" and rest:
        return rf"\x{ord(rest) % 32:02x}"
    if letter == "u" and rest.startswith("{"):
        return rf"\U{int(rest[1:-1], 16):08x}"
    if letter == "u" and len(rest) > 4:
        return bytes.fromhex(rest.replace(r"\u", "")).decode("utf-16-be")
    return token


def _ranges(spans: list[tuple[int, int]], inverted: bool) -> str:
    if inverted:
        starts, ends = (
            [0, *(end + 1 for _, end in spans)],
            [*(start - 1 for start, _ in spans), sys.maxunicode],
        )
        spans = list(zip(starts, ends, strict=True))
    return "".join(rf"\U{start:08x}-\U{end:08x}" for start, end in spans if start <= end)


def _category(name: str) -> list[tuple[int, int]]:
    code = _CATEGORIES.get(name, name)
    spans = [(start, end) for category, start, end in _category_runs() if code in {category, category[0]}]
    if not spans:
        raise ValueError(rf"\p{{{name}}} is not a general category such as \p{{L}} or \p{{Nd}}")
    return spans


@cache
def _category_runs() -> list[tuple[str, int, int]]:
    runs, start = [], 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(run))
        runs.append((category, start, end - 1))
        start = end
    return runs
