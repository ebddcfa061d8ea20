"""Git's ignore rules."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import groupby
from os import fsdecode

from .tree import Tree
from .wildcards import PatternError, any_of, joined, segments

type Sources = tuple[tuple[str, bytes], ...]
"""The ignore files that hold in a folder, weakest first: the folder that each is for, and its content."""

type _Rule = tuple[bool, str, str]
"""Whether it brings files back, its pattern, and the pattern's expression."""

_MAX_FILE_BYTES = 4 << 20
_WITHOUT_TRAILING_SPACES = re.compile(r"(?: *+(?:\\.|.))*")
_PLAIN_SUFFIX = re.compile(r"\*[^*?\[\\/]+")


def sources_in(tree: Tree, folder: str, names: Collection[str], inherited: Sources) -> Sources:
    """The ignore files for a folder that holds `names`. A repository inherits none."""
    if ".git" in names:
        inherited = _load(tree, folder, ".git/info/exclude")
    return inherited + _load(tree, folder, ".gitignore") if ".gitignore" in names else inherited


def _load(tree: Tree, folder: str, name: str) -> Sources:
    try:
        with open(tree.open(folder + name)[0], "rb") as file:
            return ((folder, file.read(_MAX_FILE_BYTES)),)
    except OSError:  # like git, go on without one that is missing, unreadable or a link
        return ()


def not_ignored(sources: Sources, folder: str, names: list[str], *, are_folders: bool) -> list[str]:
    if not (sources and names):
        return names
    ignored: set[str] = set()
    for base, content in sources:
        way = folder[len(base) :]
        for run in _runs(content, are_folders):
            if not run.negated:
                ignored.update(run.matching(way, names))
            elif ignored:
                ignored.difference_update(run.matching(way, ignored))
    return [name for name in names if name not in ignored] if ignored else names


class _Run:
    """Neighbouring rules that all ignore, or all bring back, and so can be tried at once."""

    def __init__(self, negated: bool, rules: list[_Rule]) -> None:
        suffixes, names, paths = [], [], []
        for _, pattern, expression in rules:
            if "/" in pattern:
                paths.append(expression)
            elif _PLAIN_SUFFIX.fullmatch(pattern):
                suffixes.append(pattern[1:])
            else:
                names.append(expression)
        self.negated = negated
        self._suffixes = tuple(suffixes)
        self._name = any_of(names).fullmatch
        self._path = any_of(paths).fullmatch if paths else None

    def matching(self, way: str, names: Collection[str]) -> list[str]:
        suffixes, by_name, by_path = self._suffixes, self._name, self._path
        return [
            name
            for name in names
            if name.endswith(suffixes) or by_name(name) or (by_path and by_path(way + name))
        ]


@lru_cache(maxsize=1024)
def _runs(content: bytes, for_folders: bool) -> list[_Run]:
    rules = _rules(content, for_folders)
    return [_Run(negated, list(run)) for negated, run in groupby(rules, key=lambda rule: rule[0])]


def _rules(content: bytes, for_folders: bool) -> Iterator[_Rule]:
    for line in fsdecode(content.removeprefix(BOM_UTF8)).split("\n"):
        line = _WITHOUT_TRAILING_SPACES.findall(line.removesuffix("\r"))[0]
        pattern = line.removeprefix("!").removesuffix("/")
        if not pattern or line.startswith("#") or (line.endswith("/") and not for_folders):
            continue
        try:
            yield line.startswith("!"), pattern, joined(segments(pattern.removeprefix("/")))
        except PatternError:  # git lets a malformed rule match nothing
            continue
