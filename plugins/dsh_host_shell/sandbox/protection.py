"""Keeps the config, the session logs and what makes git run programs as they are."""

import os
import secrets
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from dsh_host import PathKind
from dsh_host_shell.sandbox.layout import Layout

_MAX_POINTER_BYTES = 4096


class Protection:
    """What must not change during one command.

    A mount holds a file or a folder. It cannot hold a link or an unused name, so `restore` puts those back.
    """

    def __init__(self, layout: Layout, paths: Mapping[Path, PathKind], git: Iterable[Path]) -> None:
        self._layout = layout
        self.read_only: set[Path] = set()
        self.watched: dict[Path, Path | None] = {}
        """Each link with its target, and each name that must stay unused."""
        for path, kind in paths.items():
            self._keep(path, create=kind)
        for path in {layout.root / ".git", *git}:
            self._keep_repository(path)
        above = {each for path in self.watched for each in path.parents}
        self._folder_modes = {each: _mode(each) for each in sorted(filter(layout.is_writable, above))}

    def restore(self) -> list[str]:
        """Undo changes to the watched names, and describe each. What took their place is set aside."""
        for folder, mode in self._folder_modes.items():  # a command may have locked us out
            if mode & ~_mode(folder) & stat.S_IRWXU:
                folder.chmod(stat.S_IMODE(mode))
        changed = []
        for path, target in self.watched.items():
            mode = _mode(path)
            if (path.readlink() if stat.S_ISLNK(mode) else None) == target and bool(mode) == bool(target):
                continue
            note = f"Only the user can {'replace' if target else 'create'} {path}, so that was undone."
            if mode:
                aside = path.rename(path.with_name(f"{path.name}.refused-{secrets.token_hex(4)}"))
                note += f" What the command put there is now {aside.name}."
            if target:
                path.symlink_to(target)
            changed.append(note)
        return changed

    def _keep_repository(self, path: Path) -> None:
        folder = self._follow(path)
        if not stat.S_ISDIR(_mode(folder)):
            self._keep(folder)
            if not (target := _pointer(folder, b"gitdir: ")):
                return
            folder = self._follow(path.parent / target)
            if not stat.S_ISDIR(_mode(folder)):
                return
        self._keep(folder / "config.worktree")
        self._keep(folder / "commondir")  # it would make git take its config and hooks from elsewhere
        if common := _pointer(folder / "commondir"):
            folder = self._follow(folder / common)
        if _mode(folder / "HEAD") or path == self._layout.root / ".git":
            self._keep(folder / "config", create="file")
            self._keep(folder / "hooks", create="folder")

    def _keep(self, path: Path, create: str | None = None) -> None:
        path = self._follow(path)
        if not _mode(path):
            if not self._layout.is_writable(path):
                return
            if create is None:
                self.watched[next(each for each in (path, *path.parents) if _mode(each.parent))] = None
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600) if create == "file" else path.mkdir(0o700, exist_ok=True)
        self.read_only.add(path)

    def _follow(self, path: Path) -> Path:
        """Resolve a path, and watch each link on the way that a command could replace."""
        pending, seen = [path], set()
        while pending:
            current = pending.pop()
            for step in (current, *current.parents):
                link = step.parent.resolve() / step.name
                if link not in seen and os.path.islink(link):
                    seen.add(link)
                    pending.append(link.parent / link.readlink())
                    if self._layout.is_writable(link):
                        self.watched[link] = link.readlink()
        return path.resolve()


def _mode(path: Path) -> int:
    """0 if it is absent. Other errors rise: a file behind a locked folder still needs protecting."""
    try:
        return path.lstat().st_mode
    except FileNotFoundError, NotADirectoryError:
        return 0


def _pointer(path: Path, prefix: bytes = b"") -> str | None:
    """The path in one of git's one-line files."""
    if not stat.S_ISREG(_mode(path)):
        return None
    with path.open("rb") as file:
        line = file.read(_MAX_POINTER_BYTES).rstrip(b"\r\n")
    return os.fsdecode(line.removeprefix(prefix)) if line.startswith(prefix) and b"\0" not in line else None
