"""PostgreSQL. A claim is an advisory lock, which the server frees when its connection ends."""

import hashlib
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from dsh_host.session.databases.base import Database
from dsh_host.session.names import name_of

# The server notices a machine that has vanished within a minute, and never drops one for being quiet.
_WATCH_THIS_CONNECTION = (
    "SELECT set_config('tcp_keepalives_idle', '30', false), set_config('tcp_keepalives_count', '3', false),"
    " set_config('tcp_keepalives_interval', '10', false), set_config('idle_session_timeout', '0', false)"
)


def _key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(f"dsh-host {text}".encode()).digest()[:8], signed=True)


class Postgres(Database):
    """One connection holds all the claims, so open sessions do not use up the server's connections."""

    _ON_CONNECT = (
        "SELECT set_config('synchronous_commit', 'on', false)"
        " WHERE current_setting('synchronous_commit') = 'off'",
    )
    _LOCK_SCHEMA = f"SELECT pg_advisory_xact_lock({_key('tables')})"

    def __init__(self, url: sa.URL, options: dict[str, Any]) -> None:
        super().__init__(url, {"pool_pre_ping": True, "isolation_level": "READ COMMITTED"} | options)
        self._holder: sa.Connection | None = None
        self._locked: set[str] = set()

    def _lock(self, id: str) -> bool:
        if self._holder is not None:
            with suppress(sa.exc.SQLAlchemyError):
                self._ask("SELECT 1")
        if self._holder is None:
            self._connect()
            for lost in self._claimed:
                self._try_lock(lost)
        if id not in self._locked:
            self._try_lock(id)
        return id in self._locked

    def _connect(self) -> None:
        self._holder = self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        self._holder.detach()  # so that it never goes back to the pool with a lock
        self._ask(_WATCH_THIS_CONNECTION)

    def _try_lock(self, id: str) -> None:
        if self._call("pg_try_advisory_lock", id):
            self._locked.add(id)

    def _unlock(self, id: str) -> None:
        if id in self._locked:
            self._locked.remove(id)
            with suppress(sa.exc.SQLAlchemyError):
                self._call("pg_advisory_unlock", id)

    def _call(self, function: str, id: str) -> bool:
        key = _key(f"{self.engine.dialect.default_schema_name} {name_of(id)}")
        return bool(self._ask(f"SELECT {function}({key})"))

    def _ask(self, query: str) -> object:
        assert self._holder is not None
        try:
            return self._holder.exec_driver_sql(query).scalar()
        except sa.exc.SQLAlchemyError:
            self._hang_up()  # nobody knows which locks it still has
            raise

    def _hang_up(self) -> None:
        holder, self._holder = self._holder, None
        self._locked.clear()
        if holder is not None:
            with suppress(sa.exc.SQLAlchemyError):
                holder.close()

    def close(self) -> None:
        with self._turn:
            super().close()
            self._hang_up()
