"""The tables, and the statements that are the same in every database."""

import json
from collections.abc import Sequence

import sqlalchemy as sa

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import SessionConflict, SessionError
from dsh_host.session.codec import FORMAT_VERSION, check_version, dump_event, load_event
from dsh_host.session.names import name_of
from dsh_host.session.shapes import Checker

_METADATA = sa.MetaData()
_SCHEMA = sa.Table("dsh_host_schema", _METADATA, sa.Column("version", sa.Integer, nullable=False))
_SESSIONS = sa.Table(
    "dsh_host_sessions",
    _METADATA,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("length", sa.BigInteger, nullable=False),
)
_EVENTS = sa.Table(
    "dsh_host_events",
    _METADATA,
    sa.Column("session", sa.ForeignKey(_SESSIONS.c.name, ondelete="CASCADE"), primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    # Text, since JSON columns refuse NUL and lone surrogates, and would not keep the checksum's bytes.
    sa.Column("event", sa.Text, nullable=False),
)
_LENGTHEN = (
    _SESSIONS.update()
    .where(_SESSIONS.c.name == sa.bindparam("which"), _SESSIONS.c.length == sa.bindparam("before"))
    .values(length=sa.bindparam("after"))
)


def exist(connection: sa.Connection) -> bool:
    """Whether the tables have been made. Raises `SessionError` if they are of another version."""
    if not sa.inspect(connection).has_table(_SCHEMA.name):
        return False
    check_version(connection.scalar(sa.select(sa.func.max(_SCHEMA.c.version))))
    return True


def create(connection: sa.Connection) -> None:
    _METADATA.create_all(connection)
    connection.execute(_SCHEMA.insert(), {"version": FORMAT_VERSION})


def read(connection: sa.Connection, id: str) -> list[SessionEvent]:
    if not exist(connection):
        return []
    name, checker, events = name_of(id), Checker(), list[SessionEvent]()
    length = _length(connection, name)
    # Whatever a writer commits meanwhile is left out.
    rows = sa.select(_EVENTS.c.event).where(_EVENTS.c.session == name, _EVENTS.c.seq < length)
    try:
        for text in connection.scalars(rows.order_by(_EVENTS.c.seq)).all():
            checker.take(event := load_event(text))
            events.append(event)
        if len(events) != length:
            raise SessionError(f"it is missing, and the session should have {length}")
    except SessionError as error:
        raise SessionError(f"event {len(events)}: {error}") from None
    return events


def add(connection: sa.Connection, id: str, events: Sequence[SessionEvent], expected_seq: int) -> None:
    """Add to a session in the caller's transaction. Of two that race, the database lets one through."""
    name, after = name_of(id), expected_seq + len(events)
    if not events:
        fits = _length(connection, name) == expected_seq
    elif expected_seq:
        change = {"which": name, "before": expected_seq, "after": after}
        fits = connection.execute(_LENGTHEN, change).rowcount == 1
    else:
        fits = _begin(connection, name, id, after)
    if not fits:
        raise SessionConflict(f"it does not have {expected_seq} events, as expected: open it again")
    if events:
        rows = [{"session": name, "seq": each.seq, "event": dump_event(each)} for each in events]
        connection.execute(_EVENTS.insert(), rows)


def _begin(connection: sa.Connection, name: str, id: str, length: int) -> bool:
    try:
        connection.execute(_SESSIONS.insert(), {"name": name, "id": json.dumps(id), "length": length})
    except sa.exc.IntegrityError:
        return False
    return True


def _length(connection: sa.Connection, name: str) -> int:
    return connection.scalar(sa.select(_SESSIONS.c.length).where(_SESSIONS.c.name == name)) or 0
