"""The default store: a JSON Lines file for each session."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import PathKind, SessionConflict, SessionError
from dsh_host.loop.current import current_loop
from dsh_host.session.codec import dump_event
from dsh_host.session.disk import LockedFile, open_regular, sync_folder
from dsh_host.session.file_format import Reader, header
from dsh_host.session.names import name_of

logger = logging.getLogger("dsh_host")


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

    @property
    def paths(self) -> dict[Path, PathKind]:
        return {self.path: "file" if self._one_file else "folder"}

    def path_of(self, id: str) -> Path:
        """The file of a session. An id that is not a plain lower-case name gets a digest added."""
        return self.path if self._one_file else self.path / f"{name_of(id)}.jsonl"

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
        with open_regular(path, os.O_RDONLY) as file:
            events = list(reader := Reader(file, path))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise SessionError(f"{path}: cannot read the session: {error.strerror}") from None
    if reader.torn:
        logger.warning("%s", reader.torn)
    return events


class _Writer:
    """A locked session file. Nothing in it changes until there is an event to add."""

    def __init__(self, path: Path, id: str) -> None:
        self._path = path
        self._turn = threading.Lock()
        try:
            with ExitStack() as on_failure:
                self._lock = on_failure.enter_context(closing(LockedFile(path)))
                reader = Reader(self._lock.file, path)
                self._count = sum(1 for _ in reader)
                on_failure.pop_all()
        except BlockingIOError:
            raise SessionConflict(f"{path}: another writer has this session open") from None
        except OSError as error:
            raise SessionError(f"{path}: cannot write the session: {error.strerror}") from None
        self._size = reader.size
        self._lead = b"\n" * reader.lacks_newline + (b"" if reader.has_header else header(id))
        self._tidy = False

    def append(self, events: Sequence[SessionEvent], expected_seq: int) -> None:
        with self._turn:
            if expected_seq != self._count:
                raise SessionConflict(
                    f"{self._path}: the session has {self._count} events, not {expected_seq}: open it again"
                )
            status = self._lock.status()
            if status is None or status.st_size < self._size or (self._tidy and status.st_size > self._size):
                raise SessionConflict(f"{self._path}: the file was moved, removed or changed while in use")
            if events:
                self._write(self._lead + "".join([f"{dump_event(each)}\n" for each in events]).encode())
                self._count, self._lead = self._count + len(events), b""

    def _write(self, data: bytes) -> None:
        descriptor, written = self._lock.file.fileno(), 0
        try:
            if not self._tidy:
                self._prepare(descriptor)
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], self._size + written)
            os.fsync(descriptor)
        except OSError as error:
            self._tidy = False
            with suppress(OSError):
                os.ftruncate(descriptor, self._size)
            error.filename = str(self._path)
            raise
        self._size += written

    def _prepare(self, descriptor: int) -> None:
        """Cut off a torn line, and see that the file is private and that its name is on disk."""
        os.ftruncate(descriptor, self._size)
        os.fchmod(descriptor, 0o600)
        sync_folder(self._path.parent)
        self._tidy = True

    def close(self) -> None:
        with self._turn:
            self._lock.close()
