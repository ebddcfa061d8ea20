"""Private files and folders whose names survive a crash, and locks that die with their process."""

import errno
import os
import stat
from pathlib import Path
from typing import BinaryIO
lazy import fcntl


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_regular(path: Path, flags: int) -> BinaryIO:
    """Open a file that is not a pipe or a device. A new one is private."""
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o600)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    return open(descriptor, "rb")


class LockedFile:
    """A file, made if need be, that is open and locked. Raises `BlockingIOError` if another has it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        make_folder(path.parent)
        while True:
            self.file = open_regular(path, os.O_RDWR | os.O_CREAT)
            try:
                fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._identity = os.fstat(self.file.fileno())
                if self.status():  # else its last holder has just removed it
                    return
            except BaseException:
                self.file.close()
                raise
            self.file.close()

    def status(self) -> os.stat_result | None:
        """None once the path leads to another file or to none, since the lock then keeps nobody out."""
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            return None
        return status if os.path.samestat(status, self._identity) else None

    def close(self) -> None:
        with self.file:
            fcntl.flock(self.file, fcntl.LOCK_UN)  # closing is not enough while a forked child has a copy
