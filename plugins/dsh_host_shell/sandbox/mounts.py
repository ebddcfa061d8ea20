"""bubblewrap's options for one command's file system."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from dsh_host import ToolError
from dsh_host_shell.sandbox.layout import Access, Layout, nearest
from dsh_host_shell.sandbox.protection import Protection

_MAX_MOUNTS = 1000  # bubblewrap takes 9000 arguments, and its time grows with the square of the mounts


def mount_options(layout: Layout, protection: Protection, hidden: Collection[Path], temp: int) -> list[str]:
    mounts = dict(layout.mounts)
    for path, access in mounts.items():
        if access is Access.WRITE and any(map(path.is_relative_to, protection.read_only)):
            mounts[path] = Access.READ
    for path in sorted([*hidden, *_sockets(layout)]):
        if nearest(mounts, path) in (Access.READ, Access.WRITE):
            mounts[path] = Access.CLOSED
    for path in sorted(protection.read_only):
        if nearest(mounts, path) is Access.WRITE:
            mounts[path] = Access.READ
    held = (*mounts, *protection.watched)
    parents = {each for path in held for each in path.parents if each not in mounts}
    pinned = {each for each in parents if nearest(mounts, each) is Access.WRITE}
    if len(mounts) + len(pinned) > _MAX_MOUNTS:
        raise ToolError(
            f"the sandbox would need more than {_MAX_MOUNTS} mounts for the files that are hidden or "
            "protected: deny their folders to read, in place of each file, or choose a smaller root",
            "SANDBOX_UNAVAILABLE",
        )
    options: list[str | Path] = []
    for path in sorted(mounts):
        options += _mount(path, mounts[path], pinned, temp)
    for link, target in layout.links.items():
        options += ("--symlink", target, link)
    # Last, since bubblewrap makes its mount points in these. Under root, /proc/sys would be writable.
    for folder in ("/proc", "/dev", *(() if Path("/") in mounts else ("/",))):
        options += ("--remount-ro", folder)
    return [str(each) for each in options]


def _mount(path: Path, access: Access, pinned: Iterable[Path], temp: int) -> Iterator[str | Path]:
    match access:
        case Access.KERNEL:
            yield from (f"--{path.name}", path)
        case Access.SCRATCH:
            yield from ("--size", str(temp), "--tmpfs", path)
        case Access.READ:
            yield from ("--ro-bind", path, path)
        case Access.CLOSED if path.is_dir():
            yield from ("--perms", "0000", "--tmpfs", path, "--remount-ro", path)
        case Access.CLOSED:
            yield from ("--ro-bind", os.devnull, path)  # mounted without device access, so it cannot open
        case Access.WRITE:
            # A mount point cannot be renamed or removed, even once another mount covers it. Covering the
            # pins keeps the tree one mount, so that files can still be renamed from folder to folder.
            pins = sorted(each for each in pinned if each.is_relative_to(path))
            for each in (path, *pins, path) if pins else (path,):
                yield from ("--bind", each, each)


def _sockets(layout: Layout) -> set[Path]:
    """The host's sockets in folders that are only to be read: a read-only mount does not stop `connect`."""
    rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines())
    names = {os.fsdecode(row[7]) for row in rows if len(row) == 8 and row[7].startswith(b"/")}
    paths = (Path(os.path.realpath(name)) for name in names)
    return {path for path in paths if nearest(layout.mounts, path) is Access.READ and path.is_socket()}
