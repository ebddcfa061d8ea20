"""Sessions in a database, for services that run in several processes."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any, Self

lazy import sqlalchemy as sa

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import SessionError
from dsh_host.loop.current import current_loop
from dsh_host.values.errors import ConfigError
lazy from dsh_host.session.databases import tables
lazy from dsh_host.session.databases.base import Database
lazy from dsh_host.session.databases.postgres import Postgres
lazy from dsh_host.session.databases.sqlite import Sqlite


class SqlStore:
    """Sessions in PostgreSQL or SQLite. `url` and `engine_options` are those of SQLAlchemy's `create_engine`.

    It connects when it is first used, and makes its tables when a session is first claimed.
    """

    def __init__(self, url: str | sa.URL, **engine_options: Any) -> None:
        if find_spec("sqlalchemy") is None:
            raise ConfigError('SqlStore needs the sql extra: pip install "dsh-host[sql]"')
        self._database = _database_at(url, engine_options)
        self.paths = self._database.paths
        weakref.finalize(self, self._database.close)

    async def load(self, id: str) -> Sequence[SessionEvent]:
        return await self._in_thread(self._load, id)

    async def claim(self, id: str) -> None:
        await self._in_thread(self._claim, id)

    async def release(self, id: str) -> None:
        await self._in_thread(self._database.release, id)

    async def append(self, id: str, events: Sequence[SessionEvent], *, expected_seq: int) -> None:
        await self._in_thread(self._append, id, events, expected_seq)

    def close(self) -> None:
        """Give up every claim and connection. Close the agents first."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"SqlStore({self._database.label!r})"

    def _load(self, id: str) -> Sequence[SessionEvent]:
        if not self._database.exists():
            return []
        with self._database.engine.connect() as connection:
            return tables.read(connection, id)

    def _claim(self, id: str) -> None:
        self._database.prepare()
        self._database.claim(id)

    def _append(self, id: str, events: Sequence[SessionEvent], expected_seq: int) -> None:
        with ExitStack() as stack:
            if not self._database.confirm(id):
                self._claim(id)
                stack.callback(self._database.release, id)
            with self._database.engine.begin() as connection:
                tables.add(connection, id, events, expected_seq)

    async def _in_thread[T](self, function: Callable[..., T], id: str, *args: object) -> T:
        where = f"{self._database.label}, session {id!r:.120}"
        try:
            return await current_loop().to_thread(function, id, *args)
        except SessionError as error:
            raise type(error)(f"{where}: {error}") from None
        except (sa.exc.SQLAlchemyError, OSError) as error:
            raise SessionError(f"{where}: {getattr(error, 'orig', None) or error}") from error


def _database_at(given: str | sa.URL, options: dict[str, Any]) -> Database:
    try:
        url = sa.make_url(given)
        backend = url.get_backend_name()
        if backend not in ("postgresql", "sqlite"):
            raise ValueError(f'it can lock a session in "postgresql" and "sqlite", not in "{backend}"')
        if url.get_dialect().is_async:
            raise ValueError(f'it runs its driver in threads, so name a plain one, not "{url.drivername}"')
        return Postgres(url, options) if backend == "postgresql" else Sqlite(url, options)
    except (sa.exc.ArgumentError, ValueError) as error:
        raise ConfigError(
            f"SqlStore needs a URL such as postgresql://USER@HOST/NAME or sqlite:///FILE: {error}"
        ) from None
    except ImportError as error:
        raise ConfigError(
            f"SqlStore needs the database's driver, such as 'psycopg[binary]': {error}"
        ) from None
