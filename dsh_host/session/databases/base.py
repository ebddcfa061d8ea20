"""What each database must add to the tables: durable commits, and claims that end with their process."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import sqlalchemy as sa

from dsh_host.contract.storage import PathKind, SessionConflict
from dsh_host.session.databases import tables


class Database(ABC):
    """Its methods block, and may be called from several threads at once."""

    _ON_CONNECT: ClassVar[tuple[str, ...]]
    _LOCK_SCHEMA: ClassVar[str]
    paths: Mapping[Path, PathKind] = frozendict()

    def __init__(self, url: sa.URL, options: dict[str, Any]) -> None:
        self.label = url.set(query={}).render_as_string()  # a query can hold a password too
        # A driver that commits each statement by itself would let half an append through.
        if options.get("isolation_level") == "AUTOCOMMIT":
            raise ValueError("it needs transactions, so its isolation_level cannot be AUTOCOMMIT")
        self.engine = sa.create_engine(url, **{"hide_parameters": True} | options)
        sa.event.listen(self.engine, "connect", self._set_up)
        self._turn = threading.RLock()
        self._claimed: set[str] = set()

    @classmethod
    def _set_up(cls, connection: Any, record: object) -> None:
        cursor = connection.cursor()
        for statement in cls._ON_CONNECT:
            cursor.execute(statement)
        cursor.close()
        connection.commit()

    def exists(self) -> bool:
        """Whether connecting would create nothing."""
        return True

    def prepare(self) -> None:
        """Make the tables unless they are there, even if other processes are doing the same."""
        with self.engine.connect() as connection:
            if tables.exist(connection):
                return
        with self.engine.begin() as connection:
            connection.exec_driver_sql(self._LOCK_SCHEMA)
            if not tables.exist(connection):
                tables.create(connection)

    def claim(self, id: str) -> None:
        with self._turn:
            if id in self._claimed or not self._lock(id):
                raise SessionConflict("another writer has it open")
            self._claimed.add(id)

    def confirm(self, id: str) -> bool:
        """Whether this store has claimed the session. Raises `SessionConflict` if it lost it to another."""
        with self._turn:
            if id in self._claimed and not self._lock(id):
                raise SessionConflict("the claim on it was lost, and another writer has it open")
            return id in self._claimed

    def release(self, id: str) -> None:
        with self._turn:
            if id in self._claimed:
                self._claimed.remove(id)
                self._unlock(id)

    def close(self) -> None:
        with self._turn:
            for id in list(self._claimed):
                self.release(id)
        self.engine.dispose()

    @abstractmethod
    def _lock(self, id: str) -> bool:
        """Take the session's lock without waiting, or find that it is still held."""

    @abstractmethod
    def _unlock(self, id: str) -> None: ...
