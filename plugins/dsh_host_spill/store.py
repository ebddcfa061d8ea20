"""The folder of spills. Only `holds_any` and `contains` are free of I/O: call the rest from a thread."""

import hashlib
import os
import re
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dsh_host import AgentView

_DIGITS = 32
_FILE_NAME = re.compile(rf"[0-9a-f]{{{_DIGITS}}}-[0-9a-f]{{{_DIGITS}}}\.spill")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_DIGITS]


def _owner(agent: AgentView | None) -> str:
    """By id, so that an agent that is opened again still has its spills. No agent's id is empty."""
    return _digest("" if agent is None else agent.id)


def _file_name(agent: AgentView | None, id: str) -> str:
    """Digests, so that no id is ever a path, and one agent's ids mean nothing to another."""
    return f"{_owner(agent)}-{_digest(id)}.spill"


class Store:
    def __init__(self, directory: Path | None, max_bytes: int) -> None:
        self._folder = directory
        self._is_temporary = directory is None
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}  # oldest first
        self._used = 0
        self._files_of: Counter[str] = Counter()

    def holds_any(self, agent: AgentView | None) -> bool:
        return self._files_of[_owner(agent)] > 0

    def contains(self, path: Path) -> bool:
        return path.name.endswith(".spill") and path.parent == self._folder

    def load(self) -> bool:
        """Take stock of what earlier processes left. Returns whether there is anything."""
        if self._folder is None:
            return False
        found = {}
        with suppress(FileNotFoundError):
            for name in filter(_FILE_NAME.fullmatch, os.listdir(self._folder)):
                with suppress(FileNotFoundError):  # another process may be making room
                    found[name] = (self._folder / name).stat()
        for name in sorted(found, key=lambda name: found[name].st_mtime_ns):
            self._note(name, found[name].st_size)
        return bool(found)

    def save(self, agent: AgentView | None, files: Mapping[str, bytes]) -> None:
        """The oldest files make way. The newest result is kept whatever its size."""
        with self._lock:
            if self._folder is None or (self._is_temporary and not self._folder.exists()):
                self._folder = Path(tempfile.mkdtemp(prefix="dsh-host-spill-")).resolve()
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            needed = sum(map(len, files.values()))
            while self._sizes and self._used + needed > self._max_bytes:
                self._delete(self._folder / next(iter(self._sizes)))
            for id, data in files.items():
                self._write(self._folder / _file_name(agent, id), data)

    def read(self, agent: AgentView | None, id: str, offset: int, length: int) -> tuple[bytes, int]:
        """Part of a file, and its whole size. Raises `FileNotFoundError`."""
        if self._folder is None:
            raise FileNotFoundError(id)
        with (self._folder / _file_name(agent, id)).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(min(offset, size))
            return file.read(length), size

    def close(self) -> None:
        with self._lock:
            if self._is_temporary and self._folder is not None:
                shutil.rmtree(self._folder, ignore_errors=True)

    def _write(self, path: Path, data: bytes) -> None:
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(data)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        self._note(path.name, len(data))

    def _note(self, name: str, size: int) -> None:
        self._sizes[name] = size
        self._used += size
        self._files_of[name[:_DIGITS]] += 1

    def _delete(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        self._used -= self._sizes.pop(path.name)
        owner = path.name[:_DIGITS]
        self._files_of[owner] -= 1
        if not self._files_of[owner]:
            del self._files_of[owner]
