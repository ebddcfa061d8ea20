"""Sharing a search among processes, and putting their answers back in order."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from dsh_host import ToolError
from dsh_host_fs.engine.scan import Hit
from dsh_host_fs.engine.walk import Pending
from dsh_host_fs.engine.wildcards import PatternError
from dsh_host_fs.pool import Crew, Task
from dsh_host_fs.workspace import Place, View

MAX_COUNTED = 10_000
"""Counting more files or lines than this would tell a model nothing new."""

_MAX_PATTERN_LENGTH = 10_000
_MAX_UNREADABLE_NAMED = 10
_FILES_PER_TASK = 500


class Search:
    """Paths are relative to the root, sorted, and never those of hidden files."""

    def __init__(self, view: View, crew: Crew) -> None:
        self._view = view
        self._crew = crew
        self._root = str(view.root)
        self._unreadable: list[str] = []

    @property
    def unreadable(self) -> list[str]:
        """The first few files and folders that had to be passed over."""
        return sorted(self._unreadable)[:_MAX_UNREADABLE_NAMED]

    def files(self, place: Place, glob: str | None, *, with_links: bool) -> Iterator[str]:
        """Policy is asked about each only as it is taken, since that costs more than finding it."""
        start = "" if place.path == "." else place.path + "/"
        place.tree.folder(start)  # not being able to open this one is an error, not a footnote
        if glob and glob.startswith(absolute := f"{self._view.root / start}/"):
            glob = "./" + glob.removeprefix(absolute)

        def task(pending: Pending) -> Task:
            return "walk", (self._root, start, glob, pending)

        found: list[str] = []
        tasks = deque([task([(start, None)])])
        with _blaming("glob", glob or ""):
            for _, (files, links, unreadable, pending) in self._crew.run(tasks):
                tasks += [task(half) for half in (pending[::2], pending[1::2]) if half]
                found += files
                if with_links:
                    found += filter(self._view.leads_to_visible_file, links)
                self._unreadable += self._view.visible([folder.rstrip("/") for folder in unreadable])
        return self._view.visible(sorted(found))

    def hits(self, pattern: str, paths: list[str], width: int, keep: int) -> tuple[list[Hit], int]:
        """At least the first `keep` matching lines, and their number up to where counting stops."""
        stop_at = max(MAX_COUNTED, keep + 1)
        # One task even with no files, so that a malformed pattern is always reported.
        batches = [paths[at : at + _FILES_PER_TASK] for at in range(0, len(paths) or 1, _FILES_PER_TASK)]
        tasks = deque[Task](("scan", (self._root, pattern, it, width, keep, stop_at)) for it in batches)
        found: dict[int, list[Hit]] = {}
        total = 0
        with _blaming("regular expression", pattern):
            for number, (hits, count, unreadable) in self._crew.run(tasks):
                found[number] = hits
                total += count
                self._unreadable += unreadable
                if total >= stop_at:
                    tasks.clear()
        return [hit for number in sorted(found) for hit in found[number]], min(total, stop_at)


@contextmanager
def _blaming(kind: str, pattern: str) -> Iterator[None]:
    try:
        if len(pattern) > _MAX_PATTERN_LENGTH:
            raise PatternError(f"it is longer than {_MAX_PATTERN_LENGTH} characters")
        yield
    except PatternError as error:
        raise ToolError(f"invalid {kind}: {error}", "INVALID_PATTERN") from None
