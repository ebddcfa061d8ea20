"""Reading lines from a file of any size in bounded memory."""

from collections.abc import Callable, Iterator
from io import BufferedReader

from dsh_host_fs.engine.content import decode

_BLOCK = 1 << 18


class LineReader:
    """Goes through a file once. `passed` counts the lines behind it; `check` may raise to stop it."""

    def __init__(self, file: BufferedReader, check: Callable[[], None]) -> None:
        self._file = file
        self._check = check
        self.passed = 0

    def skip(self, count: float) -> None:
        """Pass `count` lines, or as many as there are."""
        block = b"\n"
        while count and (following := self._file.read(_BLOCK)):
            self._check()
            block = following
            ends = block.count(10)
            if ends >= count:
                self._file.seek(-len(block.split(b"\n", int(count))[-1]), 1)
                self.passed += int(count)
                return
            self.passed += ends
            count -= ends
        self.passed += not block.endswith(b"\n")

    def lines(self, width: int) -> Iterator[tuple[int, str]]:
        """Each line with its number. Of one longer than `width`, only a start that is longer too."""
        while data := self._file.readline(4 * width + 8):
            self.passed += 1
            if data.endswith(b"\n"):
                data = data[:-1].removesuffix(b"\r")
            else:
                while (rest := self._file.readline(_BLOCK)) and not rest.endswith(b"\n"):
                    self._check()
            yield self.passed, decode(data)
