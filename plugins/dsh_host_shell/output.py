"""What a command prints, in bounded memory."""

import codecs
from collections.abc import Callable


class Output:
    """Keeps the start and the end, and reports the start as it arrives."""

    def __init__(self, max_bytes: int, report: Callable[[str], None], max_reported_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._report = report
        self._max_reported = max_reported_bytes
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._kept = bytearray()
        self._total = 0

    def add(self, chunk: bytes) -> None:
        room = self._max_reported - self._total
        if room >= len(chunk):
            self._say(self._decoder.decode(chunk))
        elif room >= 0:
            self._say(self._decoder.decode(_to_line_end(chunk[:room])) + "\n[no more live output]\n")
        self._total += len(chunk)
        self._kept += chunk
        if len(self._kept) > self._max_bytes:
            half = self._max_bytes // 2
            del self._kept[half : half - self._max_bytes]

    def result(self) -> tuple[str, int]:
        """The text, and how many bytes were left out of its middle."""
        if self._total <= self._max_bytes:
            return self._kept.decode(errors="replace"), 0
        # Whole lines where there are any: a redactor would not know half a secret.
        half = self._max_bytes // 2
        head, tail = _to_line_end(bytes(self._kept[:half])), self._kept[half:]
        tail = tail.partition(b"\n")[2] or tail
        omitted = self._total - len(head) - len(tail)
        kept = head.removesuffix(b"\n") + b"\n[%d bytes left out]\n" % omitted + tail
        return kept.decode(errors="replace"), omitted

    def _say(self, text: str) -> None:
        if text:
            self._report(text)


def _to_line_end(data: bytes) -> bytes:
    return data[: data.rfind(b"\n") + 1] or data
