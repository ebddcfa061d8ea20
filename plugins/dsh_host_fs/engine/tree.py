"""Opening what lies under a root, one name at a time, so that no link can lead out of it."""

import errno
import os
import stat

# O_NONBLOCK: opening a FIFO would otherwise wait for a writer.
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_FOLDER = os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY


class Tree:
    """Takes paths relative to the root, with no `..` or link in them. A folder's path is "" or ends in "/".

    The folders on the way to the last one asked for stay open, which makes its neighbours cheap.
    """

    def __init__(self, root: str) -> None:
        self._trail = [("", os.open(root, _FOLDER))]

    def __enter__(self) -> Tree:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._trail:
            os.close(self._trail.pop()[1])

    def folder(self, path: str) -> int:
        """A descriptor that is good until the next call."""
        reached, descriptor = self._trail[-1]
        while not path.startswith(reached):
            os.close(self._trail.pop()[1])
            reached, descriptor = self._trail[-1]
        while reached != path:
            end = path.index("/", len(reached))
            descriptor = os.open(path[len(reached) : end], _FOLDER, dir_fd=descriptor)
            reached = path[: end + 1]
            self._trail.append((reached, descriptor))
        return descriptor

    def status(self, path: str) -> os.stat_result:
        """What is at `path`, without opening it."""
        folder, slash, name = path.rpartition("/")
        return os.stat(name, dir_fd=self.folder(folder + slash), follow_symlinks=False)

    def open(self, path: str) -> tuple[int, os.stat_result]:
        """Open a regular file for reading. The caller closes the descriptor."""
        folder, slash, name = path.rpartition("/")
        descriptor = os.open(name, _FILE, dir_fd=self.folder(folder + slash))
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "Not a regular file")
        return descriptor, status
