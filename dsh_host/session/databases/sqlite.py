"""SQLite, whose own locks cover a whole database. A claim is a locked file in a folder beside it."""

import os
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dsh_host.session.databases.base import Database
from dsh_host.session.disk import LockedFile, make_folder, sync_folder
from dsh_host.session.names import name_of


class Sqlite(Database):
    _ON_CONNECT = ("PRAGMA busy_timeout = 30000", "PRAGMA synchronous = EXTRA")
    _LOCK_SCHEMA = "BEGIN IMMEDIATE"

    def __init__(self, url: sa.URL, options: dict[str, Any]) -> None:
        if not url.database or url.database == ":memory:" or "uri" in url.query:
            raise ValueError("an SQLite database must be a file, named by its path")
        self.path = Path(url.database).expanduser().resolve()
        self._claims = Path(f"{self.path}-claims")
        files = (Path(f"{self.path}{end}") for end in ("", "-wal", "-shm"))
        self.paths = {self._claims: "folder", **dict.fromkeys(files, "file")}
        super().__init__(url.set(database=str(self.path)), options)
        self._locks: dict[str, LockedFile] = {}

    def exists(self) -> bool:
        try:
            self.path.stat()
        except FileNotFoundError:
            return False
        return True

    def prepare(self) -> None:
        if not self.exists():
            self._create()
        super().prepare()

    def _create(self) -> None:
        """A private database with a write-ahead log, made aside since it cannot change mode while in use."""
        make_folder(self.path.parent)
        with tempfile.NamedTemporaryFile(dir=self.path.parent, delete_on_close=False) as draft:
            draft.close()  # closing it later would drop this process's SQLite locks on it
            engine = sa.create_engine(self.engine.url.set(database=draft.name), poolclass=sa.NullPool)
            with engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with suppress(FileExistsError):
                os.link(draft.name, self.path)
        sync_folder(self.path.parent)

    def _lock(self, id: str) -> bool:
        if id in self._locks and self._locks[id].status():
            return True
        self._unlock(id)
        with suppress(BlockingIOError):
            self._locks[id] = LockedFile(self._claims / name_of(id))
        return id in self._locks

    def _unlock(self, id: str) -> None:
        if lock := self._locks.pop(id, None):
            with closing(lock), suppress(OSError):  # a file that stays behind claims nothing
                if lock.status():
                    lock.path.unlink()
