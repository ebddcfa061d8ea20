"""A change to a file, as rows."""

import difflib
import re
from collections.abc import Iterable

from dsh_host import FileDiff
from dsh_host.cli.draw.text import Row

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_BARE_LF = re.compile(r"(?<!\r)\n")
_CONTEXT_LINES = 3
_GAP = Row("⋮", "dim")


def diff_rows(diffs: Iterable[FileDiff], *, pending: bool = False) -> list[Row]:
    """Each file's changes under its name. A `pending` call cannot know whether its file is new."""
    rows = []
    path = None
    for diff in diffs:
        if diff.old_text is None:
            rows.append(Row(f"{diff.path} ({'whole' if pending else 'new'} file)", "bold"))
        else:
            rows.append(_GAP if diff.path == path else Row(diff.path, "bold"))
        rows += _change_rows(diff)
        path = diff.path
    return rows


def _change_rows(diff: FileDiff) -> list[Row]:
    """The changed lines with their context. A diff may be of a fragment, so its lines have no numbers."""
    texts = [diff.old_text or "", diff.new_text]
    if not any(map(_BARE_LF.search, texts)):  # otherwise a CR may be the very change
        texts = [text.replace("\r\n", "\n") for text in texts]
    old, new = map(_LINE.findall, texts)
    rows = []
    for index, hunk in enumerate(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES)):
        if index:
            rows.append(_GAP)
        for change, old_start, old_end, new_start, new_end in hunk:
            if change == "equal":
                rows += _marked(" ", old[old_start:old_end], "dim")
            else:
                rows += _marked("-", old[old_start:old_end], "red")
                rows += _marked("+", new[new_start:new_end], "green")
    if old and new and old[-1].endswith("\n") != new[-1].endswith("\n"):
        rows.append(Row(f"the final newline is {'added' if new[-1].endswith('\n') else 'removed'}", "dim"))
    return rows


def _marked(sign: str, lines: list[str], style: str) -> list[Row]:
    return [Row(f"{sign} {line.removesuffix('\n').expandtabs(4)}", style) for line in lines]
