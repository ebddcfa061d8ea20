"""How much of the end of a text could still grow into a secret."""

import re

_LONGEST_MATCH = 65_536
_BLIND_HOLD = 4096

_TOKEN = re.compile(
    r"""
      (?P<syntax> \(\?P<\w+> | \(\?[aimsu-]*[:)] | \(\?> | \((?!\?) | [)|*+?] | \{(?:\d+|\d*,\d*)\} )
    | (?P<unknown> \(\? | \\[\dB] )
    | \[\^?+\]?+(?:\\.|[^\]\\])*\] | \\x.. | \\u.{4} | \\U.{8} | \\[NpP]\{[^}]*\} | \\. | .
    """,
    re.VERBOSE | re.DOTALL,
)


def unfinished_literal(literal: str, text: str) -> int:
    """The length of the longest end of `text` that begins `literal`, short of all of it."""
    at = max(0, len(text) - len(literal) + 1)
    while (at := text.find(literal[0], at)) >= 0:
        if literal.startswith(text[at:]):
            return len(text) - at
        at += 1
    return 0


class UnfinishedMatch:
    """`re` has no partial matching, so this lets the end of the text stand in for each part of a pattern."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        tokens = list(_TOKEN.finditer(pattern.pattern))
        source = "".join(token[0] if token["syntax"] else rf"(?:{token[0]}|\z)" for token in tokens)
        # Look-arounds and back-references depend on text outside the part that is being matched.
        self._open_ended = None if any(token["unknown"] for token in tokens) else re.compile(source)

    def length(self, text: str) -> int:
        if self._open_ended is None:
            return min(len(text), _BLIND_HOLD)
        matches = self._open_ended.finditer(text, max(0, len(text) - _LONGEST_MATCH))
        return next((len(match[0]) for match in matches if match.end() == len(text)), 0)
