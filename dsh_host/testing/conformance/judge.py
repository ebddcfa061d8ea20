"""Where the spies of one scenario report."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dsh_host.contract.executions import ToolExecution
from dsh_host.testing.conformance.report import Ledger
from dsh_host.values.errors import describe_exception, innermost

_NOT_THE_AUTHORS = sys.stdlib_module_names | {"dsh_host", "anyio", "trio"}


class Judge:
    def __init__(self, ledger: Ledger, loop: str) -> None:
        self.ledger = ledger
        self._loop = loop
        self.scrub: Callable[[str], str] = str
        """Takes the config's secrets out of a message."""
        self.active: list[str] = []
        """The plugin's code that is running, the innermost last: the suspects, if the run hangs."""
        self.closed = False
        """Set on a hang: what happens while the run is torn down proves nothing."""

    def expect(self, where: str, *rules: str) -> None:
        for rule in rules:
            self.ledger.expect(rule, where)

    def record(
        self, rule: str, where: str, fault: str | None = None, on: ToolExecution | None = None
    ) -> None:
        """The rule was exercised, and with no `fault` it held."""
        if fault and on is not None:
            fault += f", on a call to {on.name} with {brief(on.arguments)}"
        if not self.closed:
            self.ledger.record(rule, where, self._loop, fault and self.scrub(fault))

    def note(self, text: str) -> None:
        self.ledger.notes[self.scrub(text)] = None

    @contextmanager
    def running(self, where: str) -> Iterator[None]:
        self.active.append(where)
        try:
            yield
        finally:
            self.active.remove(where)


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 160 else f"{text[:160]}..."


def origin(error: BaseException) -> str:
    """The last line outside the host, the loops and the standard library that `error` passed through."""
    places = [
        f" at {frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(innermost(error).__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_AUTHORS
    ]
    return places[-1] if places else ""


def raised(error: BaseException) -> str:
    return f"it raised {describe_exception(error)}{origin(error)}"
