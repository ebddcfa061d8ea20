"""The parts of a file that changed, for a diff card."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple, TypedDict

from dsh_host import DiffResultView, FileDiff, JsonValue, ToolResult
from dsh_host_fs.engine.content import decode

_CONTEXT_LINES = 3
_CONTEXT_BYTES = 1000
_BLOCK = 4096


class Splice(NamedTuple):
    """`new` takes the place of the bytes from `start` to `end`."""

    start: int
    end: int
    new: bytes


class Hunk(TypedDict):
    line: int
    old_text: str | None
    new_text: str


class Diff(TypedDict):
    hunks: list[Hunk]
    truncated: bool


def spliced(data: bytes, splices: Iterable[Splice], start: int = 0, end: int | None = None) -> bytes:
    result = bytearray()
    for splice in splices:
        result += data[start : splice.start] + splice.new
        start = splice.end
    return bytes(result + data[start:end])


def diff_of_splices(before: bytes, splices: Iterable[Splice], max_bytes: int) -> Diff:
    """The first hunks, with at most `max_bytes` on each side."""
    hunks: list[Hunk] = []
    line, counted = 1, 0
    for start, end, group in _groups(before, splices, max_bytes):
        old, new = before[start:end], spliced(before, group, start, end)
        line, counted = line + before.count(10, counted, start), start
        hunks.append(Hunk(line=line, old_text=decode(old[:max_bytes]), new_text=decode(new[:max_bytes])))
        max_bytes -= max(len(old), len(new))
        if max_bytes < 0:
            break
    return Diff(hunks=hunks, truncated=max_bytes < 0)


def diff_of_contents(before: bytes | None, after: bytes, max_bytes: int) -> Diff:
    """One hunk, from the first difference to the last."""
    if before is None:
        hunk = Hunk(line=1, old_text=None, new_text=decode(after[:max_bytes]))
        return Diff(hunks=[hunk], truncated=len(after) > max_bytes)
    head = _shared_start(before, after)
    tail = _shared_start(before[head:][::-1], after[head:][::-1])
    splice = Splice(head, len(before) - tail, after[head : len(after) - tail])
    return diff_of_splices(before, [] if before == after else [splice], max_bytes)


def _shared_start(one: bytes, other: bytes) -> int:
    at = 0
    while at < len(one) and one[at : at + _BLOCK] == other[at : at + _BLOCK]:
        at += _BLOCK
    pairs = zip(one[at : at + _BLOCK], other[at : at + _BLOCK], strict=False)
    return min(at, len(one)) + len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _groups(
    data: bytes, splices: Iterable[Splice], max_bytes: int
) -> Iterator[tuple[int, int, list[Splice]]]:
    """Splices whose contexts meet, with where the first context starts and the last one ends."""
    start = end = 0
    group: list[Splice] = []
    for splice in splices:
        above = data[max(0, splice.start - _CONTEXT_BYTES) : splice.start]
        below = data[splice.end : splice.end + _CONTEXT_BYTES]
        first = splice.start - len(b"\n".join(above.split(b"\n")[-_CONTEXT_LINES - 1 :]))
        if group and (first > end or splice.start - start > max_bytes):
            yield start, end, group
            group = []
        if not group:
            start = first
        group.append(splice)
        end = splice.end + len(b"".join(below.splitlines(keepends=True)[: _CONTEXT_LINES + 1]))
    if group:
        yield start, end, group


def diff_card(arguments: JsonValue, result: ToolResult) -> DiffResultView | None:
    match result.meta:
        case {"path": str(path), "hunks": [_, *_] as hunks, "truncated": bool(truncated)}:
            diffs = [FileDiff(path, hunk["old_text"], hunk["new_text"]) for hunk in hunks]
            return DiffResultView(diffs, f"The start of a large change to {path}" if truncated else None)
    return None
