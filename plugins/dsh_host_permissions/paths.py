"""Patterns for paths, as in a gitignore file."""

import fnmatch
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

type _Run = list[Callable[[str], object]]
"""Tests for names that follow one another, with no `**` between them."""


class Location:
    """A path, the first of `roots` that holds it, and its names from there. Both end in a separator."""

    __slots__ = ("names", "path", "root")

    def __init__(self, path: Path, roots: Sequence[Path]) -> None:
        self.path = _as_folder(path)
        self.root = next(filter(self.path.startswith, map(_as_folder, roots)), None)
        self.names = _names(self.path.removeprefix(self.root or ""))


class PathPattern:
    """Matches a path or any folder above it, name by name, so no pattern can backtrack for long."""

    def __init__(self, pattern: str) -> None:
        if pattern.startswith("~/"):
            pattern = str(Path.home().resolve()) + pattern[1:]
        self._from_top = f"{pattern}/" if pattern.startswith("/") else None
        self._folders_only = pattern.endswith("/")
        names = [name for name in pattern.split("/") if name not in ("", ".")]
        self._covers_root = not names or (names in (["*"], ["**"]) and not self._folders_only)
        self._anchored = "/" in pattern.rstrip("/")
        if names[-1:] == ["**"]:
            names[-1] = "*"
        self.needs = max(re.split(r"[*?]|[\[\\].*", names[-1] if names else "", flags=re.DOTALL), key=len)
        """Text that is in every path that matches."""
        self._runs: list[_Run] = [[]]
        for name in names:
            if name == "**":
                self._runs.append([])
            else:
                self._runs[-1].append(_name_test(name))

    def matches(self, where: Location) -> bool:
        """With no root, any folder above the path might be it."""
        if where.root is None:
            return self._matches(where.path, where.names, anchored=False)
        if self._matches(where.path, where.names, self._anchored) if where.names else self._covers_root:
            return True
        spelt_in_full = self._from_top is not None and self._from_top.startswith(where.root)
        return spelt_in_full and self._matches(where.path, _names(where.path), anchored=True)

    def _matches(self, path: str, names: Sequence[str], anchored: bool) -> bool:
        # A search asks about every file in a tree, and this turns nearly all of them away.
        if self._runs[-1] and not any(map(self._runs[-1][-1], names)):
            return False
        at = 0
        for run in self._runs:
            # The first place where a run fits leaves the most room for the next.
            last = len(names) - len(run)
            for start in range(at, (min(last, 0) if anchored else last) + 1):
                if all(test(name) for test, name in zip(run, names[start : start + len(run)], strict=True)):
                    at, anchored = start + len(run), False
                    break
            else:
                return False
        return not self._folders_only or at < len(names) or os.path.isdir(path)


def _as_folder(path: Path) -> str:
    return str(path).removesuffix(os.sep) + os.sep


def _names(path: str) -> list[str]:
    return [name for name in path.split(os.sep) if name]


def _name_test(name: str) -> Callable[[str], object]:
    # fnmatch differs from git in how it escapes a character and how it negates a set.
    def respell(found: re.Match[str]) -> str:
        escaped = found[1]
        return "[!" if escaped is None else f"[{escaped}]" if escaped in "*?[" else escaped

    return re.compile(fnmatch.translate(re.sub(r"\\(.)|\[\^", respell, name))).match
