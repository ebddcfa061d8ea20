"""The files that no approval or rule lets a model write, since they decide what runs next."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

# What git looks for in a folder, whatever its name, to take it for a repository's own or a worktree's.
_GIT_SIGNS = (("HEAD", "objects", "refs"), ("HEAD", "commondir"))
_MAX_POINTER_BYTES = 8192


def why_protected(path: Path, root: Path, protected: Iterable[Path]) -> str | None:
    """`path` is resolved, and inside `root`."""
    if _is_under(path, protected):
        return "the host's configuration and logs cannot be written"
    if _is_gits(path, root):
        return "git's own files cannot be written"
    return None


def _folded(path: Path) -> tuple[str, ...]:
    """The names, as a file system that ignores case and Unicode form compares them."""
    return tuple(unicodedata.normalize("NFD", name).casefold() for name in path.parts)


def _is_under(path: Path, others: Iterable[Path]) -> bool:
    names = _folded(path)
    return any(names[: len(other)] == other for other in map(_folded, others))


def _is_gits(path: Path, root: Path) -> bool:
    if ".git" in _folded(path.relative_to(root)):
        return True
    for step in (path, *path.parents[:-1]):
        folder = step.parent
        if folder.is_relative_to(root) and _would_be_git_folder(folder, step.name):
            return True
        if _is_under(path, _settings_and_hooks(folder / ".git")):
            return True
    return False


def _would_be_git_folder(folder: Path, added: str) -> bool:
    return any(
        all(name.casefold() == added.casefold() or os.path.lexists(folder / name) for name in signs)
        for signs in _GIT_SIGNS
    )


def _settings_and_hooks(dot_git: Path) -> Iterator[Path]:
    """Where they really are: each may be a link to an ordinary file of the project."""
    if not os.path.lexists(dot_git):
        return
    own = _pointed_to(dot_git) or dot_git
    common = _pointed_to(own / "commondir") or own
    places = [dot_git, own / "config.worktree", common / "config", common / "hooks"]
    with suppress(OSError):
        places += (common / "hooks").iterdir()
    yield from (Path(os.path.realpath(place)) for place in places)


def _pointed_to(pointer: Path) -> Path | None:
    if os.path.isfile(pointer):
        with suppress(OSError), pointer.open("rb") as file:
            line = file.readline(_MAX_POINTER_BYTES).partition(b"\0")[0]
            return pointer.parent / os.fsdecode(line.removeprefix(b"gitdir:").strip())
    return None
