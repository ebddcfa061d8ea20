"""Reading a session file: a header line, then one event on each line."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import SessionError
from dsh_host.session.codec import FORMAT_VERSION, check_version, load_event
from dsh_host.session.shapes import Checker

_FORMAT = "dsh-host-session"
_HEADER_START = f'{{"format":"{_FORMAT}"'.encode()
_PART_OF_A_TOKEN = re.compile(r"[\w.+\\-]{0,6}\s*")


def header(id: str) -> bytes:
    record = {"format": _FORMAT, "version": FORMAT_VERSION, "id": id}
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


class Reader:
    """One pass over a file. Its attributes describe what it has passed."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        self.has_header = False
        self.size = 0
        """The bytes up to the end of the last whole line."""
        self.lacks_newline = False
        self.torn: str | None = None
        """What to say about a last line that was cut short."""

    def __iter__(self) -> Iterator[SessionEvent]:
        """Raises `SessionError`, with the line, for any damage but a torn last line."""
        checker = Checker()
        for number, line in enumerate(self._file, 1):
            content = line.removeprefix(codecs.BOM_UTF8) if number == 1 else line
            try:
                if event := self._event_in(content):
                    checker.take(event)
                    yield event
            except SessionError as error:
                if content.endswith(b"\n") or not self._is_cut_short(content):
                    # An editor adds a newline to a torn line, but may also have broken a whole one.
                    maybe_torn = self._is_cut_short(content.rstrip()) and not self._file.read().strip()
                    advice = ". If a crash cut this last line short, delete it" if maybe_torn else ""
                    raise SessionError(f"{self._path}, line {number}: {error}{advice}") from None
                self.torn = (
                    f"{self._path}, line {number}: dropped an unfinished last line of {len(line)} bytes"
                )
                return
            self.size += len(line)
            self.lacks_newline = not line.endswith(b"\n")

    def _event_in(self, line: bytes) -> SessionEvent | None:
        if not line or line.isspace():
            return None
        if not self.has_header:
            _check_header(line)
            self.has_header = True
            return None
        try:
            return load_event(line.rstrip().decode())
        except UnicodeDecodeError as error:
            raise SessionError(f"not UTF-8 at byte {error.start + 1}") from None

    def _is_cut_short(self, line: bytes) -> bool:
        """Whether it is the start of a line of JSON. One with a slip in it was whole, and may be a marker."""
        if not (self.has_header or _HEADER_START.startswith(line[: len(_HEADER_START)])):
            return False  # some other file, which must not be written over
        if b"\0" in line:  # after a power cut, a file can be longer than what reached the disk
            return True
        try:
            json.JSONDecoder(parse_int=str).raw_decode(line.decode(errors="replace").lstrip())
        except json.JSONDecodeError as error:
            return error.msg.startswith("Unterminated") or bool(
                _PART_OF_A_TOKEN.fullmatch(error.doc, error.pos)
            )
        except RecursionError:
            pass
        return False


def _check_header(line: bytes) -> None:
    try:
        record = json.loads(line.decode())
    except ValueError, RecursionError:
        record = None
    if not (isinstance(record, dict) and record.get("format") == _FORMAT):
        raise SessionError("not a dsh-host session: it does not start with a session's header, in UTF-8")
    check_version(record.get("version"))
    if not isinstance(record.get("id"), str):
        raise SessionError("the header has no id")
