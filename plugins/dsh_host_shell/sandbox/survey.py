"""Finds, before each command, the hidden files and the git repositories that it could reach."""

import os
import time
from functools import cached_property
from pathlib import Path

import attrs

from dsh_host import AbortError, ToolExecution
from dsh_host_shell.sandbox.layout import Access, Layout

# A folder that changed more recently than this could change again within one tick of its clock.
_SETTLED_NS = 2_000_000_000


@attrs.frozen
class Findings:
    hidden: list[Path] = attrs.Factory(list)
    git: list[Path] = attrs.Factory(list)
    """Each `.git`, and the folders of submodules and worktrees inside one."""


@attrs.frozen
class _Listing:
    """Links are left out: what they lead to is judged where it lies."""

    version: tuple[int, int, int] | None
    folder: str
    names: list[str]
    folders: list[str]
    git: list[Path]

    @cached_property
    def files(self) -> list[Path]:
        """Kept, since making a `Path` costs more than judging it."""
        return [Path(os.path.join(self.folder, name)) for name in self.names]


class Surveyor:
    """Remembers listings, but never a verdict: the rules differ between agents, and can change."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._listings: dict[str, _Listing] = {}
        self._not_the_hosts = {str(path) for path in layout.mounts if not layout.shows(path)}

    def survey(self, execution: ToolExecution) -> Findings:
        hides, is_hidden = execution.hides_paths, execution.path_hidden
        writable = [path for path, access in self._layout.mounts.items() if access is Access.WRITE]
        pending = [str(path) for path in (self._layout.granted if hides else writable)]
        found, listings = Findings(), dict[str, _Listing]()
        while pending:
            folder = pending.pop()
            if execution.signal.aborted:
                raise AbortError
            if folder in listings or folder in self._not_the_hosts:
                continue
            if hides and is_hidden(folder):
                found.hidden.append(Path(folder))
                continue
            try:
                listing = listings[folder] = self._list(folder)
            except FileNotFoundError, NotADirectoryError:
                continue
            except PermissionError:  # anything may be in it, and a command could give itself access
                found.hidden.append(Path(folder))
                continue
            pending += listing.folders
            found.git.extend(listing.git)
            if hides:
                found.hidden.extend(filter(is_hidden, listing.files))
        self._listings = listings
        return found

    def _list(self, folder: str) -> _Listing:
        status = os.lstat(folder)
        version = (status.st_dev, status.st_ino, status.st_ctime_ns)  # no command can set a ctime back
        if (known := self._listings.get(folder)) and known.version == version:
            return known
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        listing = _Listing(version if settled else None, folder, [], [], [])
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    listing.folders.append(entry.path)
                elif not entry.is_symlink():
                    listing.names.append(entry.name)
                if entry.name == ".git":
                    listing.git.append(Path(entry.path))
        names = listing.names
        if "/.git/" in f"{folder}/" and "HEAD" in names and ("config" in names or "commondir" in names):
            listing.git.append(Path(folder))
        return listing
