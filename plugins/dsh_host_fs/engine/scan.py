"""Finding the lines of files that match a regular expression."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress

from .content import clip, decode, is_binary
from .sieve import sieve_for
from .tree import Tree
from .wildcards import POSIX_CLASSES, PatternError

type Hit = tuple[str, int, str]
"""A path, a line number and the line."""

_FIRST_READ = 1 << 15
_BLOCK = 1 << 18
_MAX_LINE = 16 << 20
"""A longer line is searched in pieces of this size, which bounds memory."""


class _Matcher:
    def __init__(self, pattern: str) -> None:
        # Python would take `[[:digit:]]` for a set of other characters, and silently find the wrong lines.
        for name, members in POSIX_CLASSES.items():
            pattern = pattern.replace(name, members)
        try:
            self.search = re.compile(pattern).search
            self._sieve = sieve_for(pattern)
        except (re.PatternError, OverflowError, RecursionError, ValueError) as error:
            raise PatternError(f"{error} (the syntax is that of Python's re)") from None

    def lines(self, block: bytes) -> list[tuple[int, str]]:
        """The lines that match, numbered from 0."""
        starts = self._sieve.line_starts(block) if self._sieve else None
        if starts is None:
            text = decode(block)
            lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
            if not lines[-1]:
                lines.pop()
            return [(index, lines[index]) for index in compress(range(len(lines)), map(self.search, lines))]
        found = []
        index = counted = 0
        for start in starts:
            end = block.find(10, start)
            line = decode(block[start:] if end < 0 else block[start:end].removesuffix(b"\r"))
            if self.search(line):
                index += block.count(10, counted, start)
                counted = start
                found.append((index, line))
        return found

    def excerpt(self, line: str, width: int) -> str:
        """The line, or the part of a long one that is round its first match."""
        match = self.search(line) if len(line) > width else None
        return (
            clip(line, width, max(0, min(match.start() - width // 4, len(line) - width))) if match else line
        )


_compiled = lru_cache(maxsize=16)(_Matcher)


def scan(
    root: str, pattern: str, paths: list[str], width: int, keep: int, stop_at: int
) -> tuple[list[Hit], int, list[str]]:
    """The first `keep` hits, the number of hits up to `stop_at`, and the files that could not be read."""
    matcher = _compiled(pattern)
    hits: list[Hit] = []
    unreadable = []
    count = 0
    with Tree(root) as tree:
        for path in paths:
            try:
                found = _search_file(tree, path, matcher, width, stop_at - count)
            except OSError:
                unreadable.append(path)
                continue
            if found:
                count += len(found)
                hits += [(path, number, line) for number, line in found[: keep - len(hits)]]
                if count >= stop_at:
                    break
    return hits, count, unreadable


def _search_file(tree: Tree, path: str, matcher: _Matcher, width: int, room: int) -> list[tuple[int, str]]:
    descriptor, status = tree.open(path)
    try:
        head = os.read(descriptor, _FIRST_READ)
        if is_binary(head):
            return []
        whole = len(head) == status.st_size
        head = head.removeprefix(BOM_UTF8)
        found: list[tuple[int, str]] = []
        first_line = 1
        previous = b""
        for block in (head,) if whole else _blocks(descriptor, head):
            first_line += previous.count(10)
            previous = block
            for index, line in matcher.lines(block):
                if not found or found[-1][0] != first_line + index:  # once for all pieces of a line
                    found.append((first_line + index, matcher.excerpt(line, width)))
                    if len(found) == room:
                        return found
        return found
    finally:
        os.close(descriptor)


def _blocks(descriptor: int, head: bytes) -> Iterator[bytes]:
    """The file in blocks that end where a line does."""
    with open(descriptor, "rb", buffering=4096, closefd=False) as file:
        block = head + file.read(_BLOCK)
        while block:
            yield block + file.readline(_MAX_LINE)
            block = file.read(_BLOCK)
