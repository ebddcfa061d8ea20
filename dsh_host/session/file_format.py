"""Reading a session file: a header line, then one event on each line."""

import codecs
import json
import logging
from pathlib import Path
from typing import BinaryIO

import attrs

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import SessionError
from dsh_host.session.codec import FORMAT_VERSION, load_event
from dsh_host.session.shapes import check_shape

logger = logging.getLogger("dsh_host")

_FORMAT = "dsh-host-session"
_HEADER_START = f'{{"format":"{_FORMAT}"'.encode()


@attrs.define
class Contents:
    id: str | None = None
    """None until there is a header."""
    events: list[SessionEvent] = attrs.Factory(list)
    size: int = 0
    """The bytes up to the end of the last whole line."""
    lacks_newline: bool = False


def header(id: str) -> bytes:
    record = {"format": _FORMAT, "version": FORMAT_VERSION, "id": id}
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def read(file: BinaryIO, path: Path, *, report: bool) -> Contents:
    """Raises `SessionError`, with the line, for any damage but a last line that was cut short."""
    contents = Contents()
    for number, line in enumerate(file, 1):
        try:
            _take(line.removeprefix(codecs.BOM_UTF8) if number == 1 else line, contents)
        except ValueError as error:
            if line.endswith(b"\n") or not _may_be_torn(line, contents):
                raise SessionError(f"{path}, line {number}: {error}") from None
            if report:
                logger.warning(
                    "%s, line %d: dropped an unfinished last line of %d bytes", path, number, len(line)
                )
            break
        contents.size += len(line)
        contents.lacks_newline = not line.endswith(b"\n")
    return contents


def _may_be_torn(line: bytes, contents: Contents) -> bool:
    if contents.id is None and not _HEADER_START.startswith(line[: len(_HEADER_START)]):
        return False  # some other file, which must not be written over
    try:
        json.loads(line)
    except ValueError, RecursionError:
        return True
    return False


def _take(line: bytes, contents: Contents) -> None:
    if not line or line.isspace():
        return
    if contents.id is None:
        contents.id = _read_header(line)
        return
    event = load_event(line.decode())
    if event.seq != len(contents.events):
        raise ValueError(f"expected event {len(contents.events)}, not event {event.seq}")
    check_shape(event)
    contents.events.append(event)


def _read_header(line: bytes) -> str:
    try:
        record = json.loads(line.decode())
    except ValueError, RecursionError:
        record = None
    if not (isinstance(record, dict) and record.get("format") == _FORMAT):
        raise ValueError("not a dsh-host session: it does not start with a session's header")
    if (version := record.get("version")) != FORMAT_VERSION:
        raise ValueError(
            f"format version {version!r} is not {FORMAT_VERSION}, which this reads: upgrade dsh-host"
        )
    if not isinstance(id := record.get("id"), str):
        raise ValueError("the header has no id")
    return id
