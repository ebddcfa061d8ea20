"""Putting new content in a file's place, whole or not at all."""

import fcntl
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from dsh_host import ToolError
from dsh_host_fs.engine.tree import Tree
from dsh_host_fs.workspace import steps

_LOCK_SECONDS = 30
_POLL_SECONDS = 0.005


@contextmanager
def locked_folder(tree: Tree, path: str, check: Callable[[], None]) -> Iterator[int]:
    """The folder of `path`, held against other agents, hosts and processes. `check` may stop the wait.

    The lock is not on the file, which may not exist yet and is another file after each write.
    """
    folder = os.open(".", os.O_RDONLY, dir_fd=tree.folder(path[: path.rfind("/") + 1]))
    try:
        deadline = time.monotonic() + _LOCK_SECONDS
        while not _try_lock(folder):
            check()
            if time.monotonic() > deadline:
                raise ToolError(f"another program has kept the folder locked for {_LOCK_SECONDS} s", "BUSY")
            time.sleep(_POLL_SECONDS)
        try:
            yield folder
        finally:
            fcntl.flock(folder, fcntl.LOCK_UN)  # a child that is being started has the descriptor too
    finally:
        os.close(folder)


def _try_lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def new_folders(tree: Tree, path: str) -> Iterator[None]:
    """Make the folders on the way to `path`. If the block fails, those that it left empty go again."""

    def remove(folder: str, name: str) -> None:
        with suppress(OSError):
            os.rmdir(name, dir_fd=tree.folder(folder))

    with ExitStack() as undo:
        for folder, name in list(steps(path))[:-1]:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=tree.folder(folder))
                undo.callback(remove, folder, name)
        yield
        undo.pop_all()


def save(folder: int, name: str, content: bytes, original: int | None, check: Callable[[], None]) -> None:
    """`original` is the open file that is replaced. `check` may raise, at the last moment, to keep it."""
    draft = f".dsh-{os.urandom(8).hex()}.tmp"
    mode = 0o666 if original is None else 0o600
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if original is not None:
                _copy_access(original, descriptor)
            os.fsync(descriptor)
        check()
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise
    with suppress(OSError):  # the file has been replaced, so the call must not say otherwise
        os.fsync(folder)


def _copy_access(source: int, target: int) -> None:
    """The mode, and as much of the group, owner and attributes (such as an ACL) as this user may set."""
    status = os.fstat(source)
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.fchown(target, -1, status.st_gid)
        os.fchown(target, status.st_uid, -1)
    except OSError:
        mode &= ~(stat.S_ISUID | stat.S_ISGID)
    if sys.platform == "linux":
        with suppress(OSError):
            for name in set(os.listxattr(source)) - {"security.capability"}:
                with suppress(OSError):
                    os.setxattr(target, name, os.getxattr(source, name))
    os.fchmod(target, mode)
