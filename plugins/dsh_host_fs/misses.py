"""Showing a model why its `old_string` names no single place."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from heapq import nlargest
from itertools import islice

from dsh_host import ToolError
from dsh_host_fs.engine.content import clip, decode
from dsh_host_fs.output import quoted

_WIDTH = 200
_REPEATS_SHOWN = 10
_NEAR_PLACES, _NEAR_LINES = 3, 8
_ANCHORS, _HITS_PER_ANCHOR = 3, 20
_FUZZY_LINES, _FUZZY_WIDTH = 20_000, 100


def several_matches(path: str, data: bytes, starts: Iterable[int], count: int) -> ToolError:
    rows = []
    for start in islice(starts, _REPEATS_SHOWN):
        above = decode(data[max(0, start - _WIDTH // 4) : start].removeprefix(BOM_UTF8)).rpartition("\n")[2]
        rest = decode(data[start : start + 4 * _WIDTH]).partition("\n")[0].removesuffix("\r")
        rows.append(f"{data.count(10, 0, start) + 1}\t{clip(above + rest, _WIDTH)}")
    places = f"{count} places" if count >= len(rows) else "overlapping places"
    if count > len(rows):
        rows.append(f"[and {count - len(rows)} more]")
    return ToolError(
        f"old_string is in {places} in {quoted(path)}; "
        "add the text round the one that you mean, or set replace_all:\n" + "\n".join(rows),
        "SEVERAL_MATCHES",
    )


def no_match(path: str, data: bytes, old: str) -> ToolError:
    lines, wanted = _lines(decode(data.removeprefix(BOM_UTF8))), _lines(old)
    parts = [f"old_string is not in {quoted(path)}."]
    if "\ufffd" in old:
        parts.append("Leave out \ufffd: it stands for bytes that are not UTF-8.")
    if all(re.match(r" *\d+\t", line) for line in wanted):
        parts.append("Leave out the line numbers that read adds.")
    if old.endswith("\n") and not data.endswith(b"\n") and lines[-1].endswith(wanted[-1]):
        parts.append("The file has no line ending after its last line.")
    places = [_excerpt(lines, wanted, start) for start in _near_starts(lines, wanted)]
    parts.append("The nearest text:\n" + "\n--\n".join(places) if places else "Nothing like it is there.")
    return ToolError(" ".join(parts), "NO_MATCH")


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _near_starts(lines: list[str], wanted: list[str]) -> list[int]:
    """The longest lines of `wanted` each vote for where it would start."""
    stripped = [line.strip() for line in lines]
    anchors = nlargest(_ANCHORS, enumerate(map(str.strip, wanted)), key=lambda pair: len(pair[1]))
    votes: Counter[int] = Counter()
    for offset, anchor in anchors:
        if anchor:
            votes.update({at - offset: len(anchor) for at in _lines_like(anchor, stripped)})
    best = votes.most_common(_NEAR_PLACES)
    return [start for start, score in best if score == best[0][1]]


def _lines_like(anchor: str, lines: list[str]) -> list[int]:
    def holding(text: str) -> Iterator[int]:
        return islice((at for at, line in enumerate(lines) if text in line), _HITS_PER_ANCHOR)

    if found := list(holding(anchor)):
        return found
    # Comparing closely is slow, so only the lines that share most runs of three characters are tried.
    start = anchor[:_FUZZY_WIDTH]
    runs = {start[at : at + 3] for at in range(len(start))}
    places = {line[:_FUZZY_WIDTH]: at for at, line in enumerate(lines[:_FUZZY_LINES])}
    likely = nlargest(_HITS_PER_ANCHOR, places, key=lambda line: sum(map(line.__contains__, runs)))
    word = max(re.findall(r"\w+", anchor), key=len, default=anchor)
    return [places[line] for line in get_close_matches(start, likely, n=1)] or list(holding(word))


def _excerpt(lines: list[str], wanted: list[str], start: int) -> str:
    """The place, or the part of a long one where it begins to differ."""
    span = range(max(start, 0), min(start + len(wanted), len(lines)))
    differing = next((at for at in span if lines[at] != wanted[at - start]), span.start)
    first = max(span.start, min(differing - 2, span.stop - _NEAR_LINES))
    return "\n".join(f"{at + 1}\t{clip(lines[at], _WIDTH)}" for at in range(first, span.stop)[:_NEAR_LINES])
