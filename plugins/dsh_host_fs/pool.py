"""The search processes. `re` holds the GIL, so a thread could neither be stopped nor use another core."""

import os
import selectors
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

from dsh_host import AbortError, Signal, ToolError
from dsh_host_fs.engine import channel
from dsh_host_fs.engine.wildcards import PatternError

type Task = tuple[str, tuple[Any, ...]]

_START = "import sys; sys.path.append(sys.argv[1]); from engine.worker import serve; serve(int(sys.argv[2]))"
_POLL_SECONDS = 0.02


class Worker:
    def __init__(self) -> None:
        options = ["-I", "-S", "-Wignore", f"-Xutf8={sys.flags.utf8_mode}"]
        self._process = subprocess.Popen(
            [sys.executable, *options, "-c", _START, os.path.dirname(__file__), str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            process_group=0,  # Ctrl-C is for the host to handle
        )
        self.tasks = cast("IO[bytes]", self._process.stdin)
        self.answers = cast("IO[bytes]", self._process.stdout)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


class Pool:
    """Starts processes when they are needed, and keeps up to `size` of them for later searches."""

    def __init__(self, size: int, timeout_ms: int) -> None:
        self._size = size
        self._timeout_ms = timeout_ms
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._lent = 0

    @contextmanager
    def crew(self, signal: Signal) -> Iterator[Crew]:
        """The processes for one search."""
        crew = Crew(self, signal, self._timeout_ms)
        try:
            yield crew
        finally:
            crew.disband()

    def lend(self, *, needed: bool) -> Worker | None:
        """A process if one is spare. A search always gets its first, so a slow one holds up no other."""
        with self._lock:
            if not needed and self._lent >= self._size:
                return None
            while self._idle and not self._idle[-1].alive:
                self._idle.pop().kill()
            worker = self._idle.pop() if self._idle else Worker()
            self._lent += 1
            return worker

    def take_back(self, worker: Worker, *, reusable: bool) -> None:
        with self._lock:
            self._lent -= 1
            if reusable and len(self._idle) < self._size:
                self._idle.append(worker)
                return
        worker.kill()

    def close(self) -> None:
        with self._lock:
            self._size = 0
            while self._idle:
                self._idle.pop().kill()


class Crew:
    """Runs one search's tasks until its signal fires or its time is up."""

    def __init__(self, pool: Pool, signal: Signal, timeout_ms: int) -> None:
        self._pool = pool
        self._signal = signal
        self._timeout_ms = timeout_ms
        self._deadline = time.monotonic() + timeout_ms / 1000
        self._busy = selectors.DefaultSelector()

    def run(self, tasks: deque[Task]) -> Iterator[tuple[int, Any]]:
        """Start tasks in order, and yield each one's number and result as it ends.

        Between results, the caller may add tasks or drop those that have not started.
        """
        started = 0
        busy = self._busy.get_map()
        while tasks or busy:
            self._check()
            try:
                while tasks and (worker := self._pool.lend(needed=not busy)):
                    self._busy.register(worker.answers, selectors.EVENT_READ, (worker, started))
                    channel.send(worker.tasks, tasks.popleft())
                    started += 1
                finished = [self._collect(*key.data) for key, _ in self._busy.select(_POLL_SECONDS)]
            except (EOFError, OSError) as error:
                raise ToolError(f"the search process failed ({error})", "SEARCH_FAILED") from error
            yield from finished

    def disband(self) -> None:
        with self._busy:
            for key in self._busy.get_map().values():
                self._pool.take_back(key.data[0], reusable=False)

    def _collect(self, worker: Worker, number: int) -> tuple[int, Any]:
        result, problem = channel.receive(worker.answers)
        self._busy.unregister(worker.answers)
        self._pool.take_back(worker, reusable=True)
        if problem is not None:
            raise PatternError(problem)
        return number, result

    def _check(self) -> None:
        if self._signal.aborted:
            raise AbortError
        if time.monotonic() > self._deadline:
            raise ToolError(
                f"the search was stopped after {self._timeout_ms} ms (search_timeout_ms); "
                "use a simpler pattern or a narrower path",
                "SEARCH_TIMEOUT",
            )
