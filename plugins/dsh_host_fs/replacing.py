"""Finding a model's text in a file's bytes, whichever line endings the file has."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile

from dsh_host_fs.hunks import Splice

_ENDING = re.compile(rb"\r?\n")
_BARE_LF = re.compile(rb"(?<!\r)\n")


class Replacement:
    """`read` shows no CR, so LF matches either ending, and new lines end as the old ones did.

    Text that spells out a CR, and is there as spelt, is replaced byte for byte.
    """

    def __init__(self, data: bytes, old: bytes, new: bytes) -> None:
        self._data = self._text = data
        self._exact = b"\r" in old and old in data
        self._dropped = array("q")
        """Where in `_text` each LF is that lost its CR."""
        if not self._exact:
            self._text = data.replace(b"\r\n", b"\n")
            self._dropped.extend(found.start() - at for at, found in enumerate(re.finditer(b"\r\n", data)))
            if b"\r\n" in old:
                old, new = old.replace(b"\r\n", b"\n"), new.replace(b"\r\n", b"\n")
        self._old, self._new = old, new
        self._new_lines = _BARE_LF.split(new)
        from_the_end = zip(old.split(b"\n")[:0:-1], self._new_lines[:0:-1], strict=False)
        self._kept_at_end = len(list(takewhile(lambda pair: pair[0] == pair[1], from_the_end)))
        self._next_line_end, self._ending = -1, b"\n"
        self.count = self._text.count(old)
        self.least_size = len(self._text) + self.count * (len(new) - len(old))

    def starts(self, *, overlapping: bool) -> Iterator[int]:
        """Where each match begins in the file."""
        return map(self._in_file, self._matches(1 if overlapping else len(self._old)))

    def splices(self) -> Iterator[Splice]:
        self._next_line_end = -1
        adapts = self._dropped and len(self._new_lines) > 1
        for at in self._matches(len(self._old)):
            start, end = self._in_file(at), self._in_file(at + len(self._old))
            yield Splice(start, end, self._with_endings(start, end) if adapts else self._new)

    def _matches(self, step: int) -> Iterator[int]:
        at = self._text.find(self._old)
        while at >= 0:
            yield at
            at = self._text.find(self._old, at + step)

    def _in_file(self, at: int) -> int:
        return at + bisect_left(self._dropped, at)

    def _with_endings(self, start: int, end: int) -> bytes:
        """Line by line, so that in a file of mixed endings the lines round the change keep theirs."""
        old = _ENDING.findall(self._data, start, end) or [self._ending_of_line(end)]
        free = len(self._new_lines) - 1 - self._kept_at_end
        endings = [old[min(index, len(old) - 1)] for index in range(free)]
        endings += [*old[len(old) - self._kept_at_end :], b""]
        return b"".join(map(bytes.__add__, self._new_lines, endings, strict=True))

    def _ending_of_line(self, at: int) -> bytes:
        """A last line that has none goes by the one above."""
        if at > self._next_line_end:  # remembered, or many matches in one long line would each search it
            found = self._data.find(10, at)
            self._next_line_end = len(self._data) if found < 0 else found
            line_end = self._data.rfind(10) if found < 0 else found
            self._ending = b"\r\n" if self._data.endswith(b"\r", 0, line_end) else b"\n"
        return self._ending
