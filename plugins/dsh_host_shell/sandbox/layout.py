"""The parts of the host's file system that a command sees. Whatever is not listed is absent."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from pathlib import Path

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store"),
    "/etc/resolv.conf",  # often a link into /run
)
TEMP = Path("/tmp")


class Access(Enum):
    READ = auto()
    WRITE = auto()
    SCRATCH = auto()
    """An empty folder in memory, which goes with the command."""
    CLOSED = auto()
    KERNEL = auto()
    """The sandbox's own /proc and /dev."""


def nearest(mounts: dict[Path, Access], path: Path) -> Access | None:
    """What a resolved path gets from the innermost mount that holds it."""
    return next((mounts[each] for each in (path, *path.parents) if each in mounts), None)


class Layout:
    """Links are resolved once, here, so that no command can redirect a later one's mounts."""

    def __init__(self, root: Path, readable: Sequence[Path], writable: Sequence[Path]) -> None:
        self.root = root
        system = [path for path in map(Path, _SYSTEM) if path.exists()]
        home = Path.home()
        self.home = home if home.is_absolute() and home.resolve().name else TEMP
        self.mounts = {Path("/proc"): Access.KERNEL, Path("/dev"): Access.KERNEL}
        self._grant(system, Access.READ)
        self.mounts |= dict.fromkeys((TEMP, Path("/dev/shm")), Access.SCRATCH)
        granted = [path.resolve() for path in (root, *readable, *writable)]
        if not any(map(self.home.resolve().is_relative_to, granted)):
            self.mounts[self.home.resolve()] = Access.SCRATCH
        self._grant([root, *writable], Access.WRITE)
        self._grant(readable, Access.READ)
        self.granted = granted
        """The places that the settings name, as opposed to the system's."""
        self.links: dict[Path, Path] = {}
        for path in sorted({*system, self.home, *readable, *writable}):
            known = self.shows(path) or any(map(path.is_relative_to, self.links))
            if path != path.resolve() and not known:
                self.links[path] = path.resolve()

    def shows(self, path: Path) -> bool:
        return nearest(self.mounts, path) in (Access.READ, Access.WRITE)

    def is_writable(self, path: Path) -> bool:
        return nearest(self.mounts, path) is Access.WRITE

    def _grant(self, paths: Iterable[Path], access: Access) -> None:
        for path in sorted(each.resolve() for each in paths):
            if nearest(self.mounts, path) not in (access, Access.WRITE):
                self.mounts[path] = access
