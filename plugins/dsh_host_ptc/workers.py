"""The interpreter's processes. Everything here blocks, and any thread may call it."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from pydantic_monty import Monty, MontySession

from dsh_host import Signal
from dsh_host_ptc.reaper import KILL, Reaper

UNLIMITED_ROUND_TRIPS = 2**31 - 1
"""The deadline bounds them."""


class Workers:
    """Starts nothing until it is first used. Monty gives its workers an empty environment."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._pool: Monty | None = None
        self._busy: set[int] = set()

    def pool(self) -> Monty:
        with self._lock:
            if self._pool is None:
                pool = self._resources.enter_context(Monty(min_processes=0, max_processes=self._size))
                self._pool, self._reaper = pool, Reaper()
                self._resources.callback(self._reaper.close)
            return self._pool

    @contextmanager
    def busy(self, session: MontySession, stop: Signal) -> Iterator[None]:
        """Within this block the session's process dies if `stop` fires, or if the host does."""
        pid = session.worker_pid
        assert pid is not None
        with self._lock:
            self._reaper.note_busy([*self._busy, pid])
            self._busy.add(pid)
        withdraw = stop.on_abort(partial(self._kill, pid))
        try:
            yield
        finally:
            withdraw()
            with self._lock:
                self._busy.discard(pid)
                self._reaper.note_busy(self._busy)

    def _kill(self, pid: int) -> None:
        # Monty has no other way to interrupt a worker.
        with self._lock, suppress(ProcessLookupError):
            if pid in self._busy:
                os.kill(pid, KILL)

    def close(self) -> None:
        self._resources.close()
