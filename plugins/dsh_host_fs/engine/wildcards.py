"""Git's wildcards as regular expressions, for ignore rules and glob patterns alike."""

import re


class PatternError(ValueError):
    """A pattern is malformed; the message says how."""


POSIX_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:blank:]": r" \t",
    "[:cntrl:]": r"\x00-\x1f\x7f",
    "[:digit:]": "0-9",
    "[:graph:]": "!-~",
    "[:lower:]": "a-z",
    "[:print:]": " -~",
    "[:punct:]": r"!-/:-@\[-`{-~",
    "[:space:]": r" \t-\r",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}
BRACKETS = r"\[[!^]?+\]?+(?:\[:[a-z]+:\]|\\.|[^\]\\])*+\]"
_TOKEN = re.compile(rf"{BRACKETS}|\\.|.", re.DOTALL)
_MEMBER = re.compile(r"(\[:[a-z]+:\])|\\?(.)(?:-\\?(.))?", re.DOTALL)
_ANY_DEPTH = "(?:[^/]+/)*"


def segments(pattern: str) -> list[str | None]:
    """An expression for each name between slashes, and None for `**`."""
    names: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token in ("/", r"\/"):
            names.append([])
        else:
            names[-1].append(token)
    return [None if len(name) > 1 and set(name) == {"*"} else _name(name) for name in names]


def joined(parts: list[str | None]) -> str:
    """The expression for a whole path."""
    *folders, last = parts
    way = "".join(_ANY_DEPTH if folder is None else folder + "/" for folder in folders)
    return way + (".+" if last is None else last)


def any_of(expressions: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(expressions) if expressions else "(?!)", re.DOTALL)


def _name(tokens: list[str]) -> str:
    pieces = [""]
    for token in tokens:
        if token == "*":
            pieces.append("")
        else:
            pieces[-1] += _character(token)
    if len(pieces) == 1:
        return pieces[0]
    first, *inner, last = pieces
    # The first place where an inner piece fits is as good as any, so `*a*a*a*b` need not backtrack.
    return first + "".join(f"(?>[^/]*?{piece})" for piece in inner if piece) + "[^/]*" + last


def _character(token: str) -> str:
    if token == "?":
        return "[^/]"
    if token == "[":
        raise PatternError(r'a "[" is never closed; write \[ for the character itself')
    if token == "\\":
        raise PatternError("it ends in a backslash")
    return _brackets(token[1:-1]) if token[0] == "[" else re.escape(token[-1])


def _brackets(body: str) -> str:
    negated = body[0] in "!^"
    members = ""
    for named, low, high in _MEMBER.findall(body[negated:]):
        if not named:
            members += re.escape(low) + (f"-{re.escape(high)}" if high > low else "")
        elif named in POSIX_CLASSES:
            members += POSIX_CLASSES[named]
        else:
            raise PatternError(f"there is no class {named}")
    return f"[^/{members}]" if negated else f"(?!/)[{members}]"
