"""Ctrl-C and SIGTERM."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
lazy import asyncio

from dsh_host.cli.errors import BY_SIGNAL, complain
from dsh_host.loop.signal import Signal


class Interrupts:
    """The first one aborts `signal`. A Ctrl-C after that ends the process, even if the loop is blocked."""

    def __init__(self) -> None:
        self.signal = Signal()
        self.status: int | None = None
        """The exit status that the first one calls for."""

    @contextmanager
    def caught(self) -> Iterator[None]:
        before = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _handle(self, number: int, frame: object) -> None:
        if self.status is None:
            self.status = BY_SIGNAL + number
            # A handler may break into the loop's own code, whereas a thread's abort is queued for it.
            threading.Thread(target=self._abort, args=[signal.Signals(number).name]).start()
        elif number == signal.SIGINT:  # supervisors often send SIGTERM twice: to the process and its group
            os._exit(BY_SIGNAL + number)

    def _abort(self, name: str) -> None:
        complain(f"stopping on {name}{'; press Ctrl-C again to exit at once' * (name == 'SIGINT')}")
        self.signal.abort(f"interrupted by {name}")


def keep_asyncio_awake() -> None:
    """Handlers wait for the main thread, and asyncio sleeps through a signal that another thread took."""
    asyncio.get_running_loop().call_later(0.1, keep_asyncio_awake)
