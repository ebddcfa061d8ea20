"""Keeping stdout for the result, and everything else tidy on stderr."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO, cast
lazy import traceback

from dsh_host.cli.errors import complain
from dsh_host.cli.escaping import visible
from dsh_host.values.errors import describe_exception

# Where text is redacted, a record carries its traceback in its message.
_TRACEBACK = re.compile(r"\n(?=\W*(?:Exception Group )?Traceback \(most recent call last\))")


class _StrayOutput:
    """Stands in for `sys.stdout`. It finds `sys.stderr` anew each time, as the live view replaces that."""

    def write(self, text: str) -> int:
        with suppress(OSError):
            sys.stderr.write(visible(text, keep="\n\t"))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """The only way to stdout. What anything else writes there, a child process included, goes to stderr."""
    out = original = sys.stdout
    if original is sys.__stdout__:
        # Never undone, since a plugin's thread or exit handler can print after the command has ended.
        out = open(os.dup(1), "w", encoding=out.encoding, errors="backslashreplace")  # noqa: SIM115
        os.dup2(2, 1)
    try:
        with redirect_stdout(cast("TextIO", _StrayOutput())):
            yield out
    finally:
        if out is not original:
            with suppress(OSError):  # each write was flushed, so this has been reported
                out.close()


class LogLines(logging.Handler):
    """One line on stderr for each record, with its traceback only if `verbose`."""

    def __init__(self, verbose: bool, scrub: Callable[[str], str]) -> None:
        super().__init__()
        self._verbose = verbose
        self._scrub = scrub

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message, *traces = _TRACEBACK.split(record.getMessage(), maxsplit=1)
        except Exception:
            message, traces = str(record.msg), []
        if record.exc_info and (error := record.exc_info[1]):
            message = f"{message}: {describe_exception(error)}"
            traces += traceback.format_exception(error) if self._verbose else ()
        trace = "".join(traces) if self._verbose else ""
        complain(self._scrub(f"{record.levelname.lower()}: {message}"), self._scrub(trace))

    @contextmanager
    def installed(self) -> Iterator[None]:
        logging.root.addHandler(self)
        try:
            yield
        finally:
            logging.root.removeHandler(self)
