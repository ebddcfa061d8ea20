"""Finding secrets in a text, and replacing them."""

import re
from collections.abc import Collection, Sequence
from functools import partial

from dsh_host_redact.unfinished import UnfinishedMatch, unfinished_literal

type _Span = tuple[int, int]


class Redactor:
    def __init__(self, literals: Collection[str], patterns: Sequence[re.Pattern[str]], marker: str) -> None:
        finders = [*patterns, *(re.compile(re.escape(each)) for each in literals)]
        self._finders = [(each, each.groupindex.get("secret", 0)) for each in finders]
        self._holds = [UnfinishedMatch(each).length for each in patterns]
        self._holds += [partial(unfinished_literal, each) for each in literals]
        self._marker = marker
        self._markers = re.compile(re.escape(marker))

    def redact(self, text: str) -> str:
        """Replacing one secret can put a word boundary before another, so go on until nothing changes."""
        while (spans := self._secrets(text)) and (redacted := self._replace(text, spans)) != text:
            text = redacted
        return text

    def hold(self, text: str) -> int:
        """How many characters at the end of `text` might begin a secret."""
        return max(hold(text) for hold in self._holds)

    def _secrets(self, text: str) -> list[_Span]:
        spans = [match.span(group) for finder, group in self._finders for match in finder.finditer(text)]
        return [(start, end) for start, end in spans if start < end]

    def _replace(self, text: str, spans: list[_Span]) -> str:
        """Spans that overlap become one marker. Old markers count too, so a match inside one is no change."""
        pieces = []
        done = 0
        for start, end in sorted(spans + [match.span() for match in self._markers.finditer(text)]):
            if start >= done:
                pieces += [text[done:start], self._marker]
            done = max(done, end)
        return "".join(pieces) + text[done:]
