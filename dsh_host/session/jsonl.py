"""The default store: a JSON Lines file for each session."""

import os
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Self
lazy import fcntl
lazy import hashlib
lazy import re

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import SessionConflict, SessionError
from dsh_host.loop.current import current_loop
from dsh_host.session import file_format
from dsh_host.session.codec import dump_event


class JsonlStore:
    """Sessions as files in `folder`, each private to its owner and locked while it has a writer."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.path = Path(folder).expanduser().resolve()
        self._one_file = False
        self._writers: dict[str, _Writer] = {}

    @classmethod
    def file(cls, path: str | os.PathLike[str]) -> Self:
        """A store of one session, in this file, whatever its agent is called."""
        store = cls(path)
        store._one_file = True
        return store

    def path_of(self, id: str) -> Path:
        """The file of a session. An id that is not a plain lower-case name gets a digest added."""
        if self._one_file:
            return self.path
        name = re.sub(r"[^a-z0-9_-]", "_", id.lower())[:100]
        if name != id:
            name += "." + hashlib.sha256(id.encode("utf-8", "surrogatepass")).hexdigest()[:32]
        return self.path / f"{name}.jsonl"

    async def load(self, id: str) -> Sequence[SessionEvent]:
        return await current_loop().to_thread(_load, self.path_of(id))

    async def claim(self, id: str) -> None:
        self._writers[id] = await current_loop().to_thread(_Writer, self.path_of(id), id)

    async def release(self, id: str) -> None:
        if writer := self._writers.pop(id, None):
            writer.close()

    async def append(self, id: str, events: Sequence[SessionEvent], *, expected_seq: int) -> None:
        if writer := self._writers.get(id):
            await current_loop().to_thread(writer.append, events, expected_seq)
        else:
            await current_loop().to_thread(self._append_unclaimed, id, events, expected_seq)

    def _append_unclaimed(self, id: str, events: Sequence[SessionEvent], expected_seq: int) -> None:
        with closing(_Writer(self.path_of(id), id)) as writer:
            writer.append(events, expected_seq)

    def __repr__(self) -> str:
        return f"JsonlStore{'.file' * self._one_file}({str(self.path)!r})"


def _load(path: Path) -> Sequence[SessionEvent]:
    try:
        with path.open("rb") as file:
            return file_format.read(file, path, report=True).events
    except FileNotFoundError:
        return []
    except OSError as error:
        raise SessionError(f"{path}: cannot read the session: {error.strerror}") from None


class _Writer:
    """An open, locked file. The system frees the lock if the process dies."""

    def __init__(self, path: Path, id: str) -> None:
        self._path = path
        self._turn = threading.Lock()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = open(path, "r+b", opener=_private)  # noqa: SIM115
        except OSError as error:
            raise SessionError(f"{path}: cannot write the session: {error.strerror}") from None
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            contents = file_format.read(self._file, path, report=False)
        except BaseException as error:
            self.close()
            if isinstance(error, BlockingIOError):
                raise SessionConflict(f"{path}: another writer has this session open") from None
            raise
        self._count, self._size = len(contents.events), contents.size
        self._lead = b"\n" * contents.lacks_newline + (file_format.header(id) if contents.id is None else b"")
        self._tidy = False

    def append(self, events: Sequence[SessionEvent], expected_seq: int) -> None:
        with self._turn:
            if expected_seq != self._count:
                raise SessionConflict(
                    f"{self._path}: the session has {self._count} events, not {expected_seq}: open it again"
                )
            if events:
                self._write(self._lead + "".join([f"{dump_event(each)}\n" for each in events]).encode())
                self._count, self._lead = self._count + len(events), b""

    def _write(self, data: bytes) -> None:
        descriptor, written = self._file.fileno(), 0
        try:
            if not self._tidy:
                self._prepare(descriptor)
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], self._size + written)
            os.fsync(descriptor)
        except OSError:
            self._tidy = False
            with suppress(OSError):
                os.ftruncate(descriptor, self._size)
            raise
        self._size += written

    def _prepare(self, descriptor: int) -> None:
        """Cut off a torn line, and see that the file is private and that its name is on disk."""
        os.ftruncate(descriptor, self._size)
        os.fchmod(descriptor, 0o600)
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        self._tidy = True

    def close(self) -> None:
        with self._turn:
            self._file.close()


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)
