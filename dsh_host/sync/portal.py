"""An event loop in a background thread, and the way into it from every other."""

import sys
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio

from dsh_host.loop.base import Loop, LoopName, Nursery
from dsh_host.loop.current import current_loop
from dsh_host.loop.signal import Signal
from dsh_host.sync.job import Job, Latch
from dsh_host.values.errors import ClosedError


class Portal:
    loop: Loop
    nursery: Nursery
    closed = False
    crashed_with: BaseException | None = None
    _given_up_on: BaseException | None = None
    """A second Ctrl-C, on its way out. The blocks that it leaves wait for nothing."""

    def __init__(self, loop: LoopName) -> None:
        self.jobs: dict[Job[Any], None] = {}
        self._closing = Signal()
        self._ready = Latch()
        self._thread = threading.Thread(
            target=partial(anyio.run, self._serve, backend=loop), name="dsh-host", daemon=True
        )

    async def _serve(self) -> None:
        self.loop = current_loop()
        async with self.loop.tasks() as self.nursery:
            self._ready.set()
            await self._closing.wait()
            self.closed = True
            self.cancel_all()

    def start(self) -> None:
        self._thread.start()
        self._ready.wait()

    def close(self) -> None:
        self._closing.abort()

    def join(self) -> None:
        if not self._has_given_up() and self._thread.is_alive():
            self._thread.join()

    def cancel_all(self) -> None:
        for job in self.jobs.copy():
            job.cancel()

    def refusal(self) -> BaseException:
        return self.crashed_with or ClosedError("the host is closed")

    # Ways in.

    def run[T](self, function: Callable[[], Awaitable[T]]) -> T:
        """Await `function()` on the loop. Ctrl-C cancels it, and is raised once it has ended."""
        job = Job(self, function)
        self.submit(job, until=job.done)
        return job.result()

    async def run_from_another_loop[T](self, function: Callable[[], Awaitable[T]]) -> T:
        """`run`, for a caller that must not block. Its cancellation takes the place of Ctrl-C."""
        self.require_other_thread()
        loop = current_loop()
        finished = loop.event()
        job = Job(self, function, on_done=partial(loop.call, finished.set))
        self._post(job)
        await loop.shielded(finished.wait, job.cancel)
        return job.result()

    def call[T](self, function: Callable[[], T]) -> T:
        """Call a plain function where nothing else is changing the host."""
        if self.loop.in_loop_thread() or (self.closed and self.crashed_with is None):
            return function()

        async def call() -> T:
            return function()

        return self.run(call)

    def clean_up(self, function: Callable[[], Awaitable[object]]) -> None:
        """`run`, for what a host that is ending does itself."""
        if self._has_given_up() or self.closed or self.crashed_with is not None:
            return
        job = Job(self, function)
        self.submit(job, until=job.done)
        if job.error is not None:
            raise job.error

    # Waiting.

    def submit(self, job: Job[Any], *, until: Latch) -> None:
        self.require_other_thread()
        self.wait(job, partial(self._post, job), until, job.cancel)

    def _post(self, job: Job[Any]) -> None:
        # In this order, either closing finds the job or the job finds the portal closed.
        self.jobs[job] = None
        if self.closed or self.crashed_with is not None:
            self.jobs.pop(job, None)
            raise self.refusal()
        self.loop.call(job.start)

    def wait(
        self, job: Job[Any], begin: Callable[[], object], until: Latch, interrupt: Callable[[], object]
    ) -> None:
        try:
            begin()
            until.wait()
        except BaseException:  # Ctrl-C, or what another signal's handler raised
            self.drain(job, interrupt)
            raise

    def drain(self, job: Job[Any], interrupt: Callable[[], object]) -> None:
        """Interrupt a job and wait for it. A second Ctrl-C can come as soon as it is interrupted."""
        try:
            interrupt()
            if job in self.jobs and not self._has_given_up():
                job.done.wait()
        except BaseException as second:
            self._given_up_on = second
            raise

    def _has_given_up(self) -> bool:
        return self._given_up_on is not None and self._given_up_on is sys.exception()

    def require_other_thread(self) -> None:
        if not self._thread.is_alive() and not self.closed:
            raise RuntimeError("the host's thread does not survive a fork: open a host in each process")
        if not self.closed and self.loop.in_loop_thread():
            raise RuntimeError(
                "dsh_host.sync cannot wait in the host's own loop thread, where async tools, listeners and "
                "guards run: use `await context.call(...)` there, or make the tool a plain `def`"
            )
