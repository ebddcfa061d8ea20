"""A program's text, as models really write it."""

import re

_FIRST_STATEMENT = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)


def normalized(code: str) -> str:
    """`code` as Python reads a file, less a blank end, which would be blamed for an open bracket."""
    text = code.encode(errors="replace").decode("utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip()


def opening(code: str) -> list[str]:
    """The lines that must go before a body that is indented. Dedenting would change its strings."""
    first = _FIRST_STATEMENT.search(code)
    return ["if True:"] if first and first[1] else []
