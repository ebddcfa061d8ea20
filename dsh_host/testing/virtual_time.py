"""Either loop, on a clock that skips every wait for a timer.

While a thread, a subprocess or a socket may yet answer, the clock keeps real time instead. Otherwise a
timeout around real work would fire at once.
"""

import asyncio
import selectors
import threading
import time
from collections.abc import Callable, Coroutine
from math import inf
from typing import Any

import attrs
import trio
import trio.testing

from dsh_host.loop.base import LoopName
from dsh_host.testing.threads import DaemonThreads

type LoopFactory = Callable[[], asyncio.AbstractEventLoop]

LOOPS: tuple[LoopName, ...] = ("trio", "asyncio")
_LOOK_AGAIN_SECONDS = 0.05  # a thread can end without waking the loop


class VirtualTime:
    def __init__(self) -> None:
        self._elapsed = 0.0
        self._real_since: float | None = None
        self._older_threads = set(threading.enumerate())
        self.skips = True
        """Turned off for a loop that has been given up on, so that its timers do not spin."""

    def now(self) -> float:
        return self._elapsed + (0 if self._real_since is None else time.monotonic() - self._real_since)

    def wait(self, seconds: float, loop_is_busy: Callable[[], bool]) -> float:
        """How long an idle loop should really wait for a timer that is `seconds` away."""
        self._elapsed = self.now()
        if seconds == inf or not self.skips or self._threads_are_busy() or loop_is_busy():
            self._real_since = time.monotonic()
            return min(seconds, _LOOK_AGAIN_SECONDS)
        self._elapsed, self._real_since = self._elapsed + seconds, None
        return 0

    def _threads_are_busy(self) -> bool:
        return any(map(self._may_answer, threading.enumerate()))

    def _may_answer(self, thread: threading.Thread) -> bool:
        if thread.name == "AnyIO worker thread":  # one pool serves every asyncio loop
            return bool(vars(thread)["queue"].unfinished_tasks)
        in_trios_pool = thread.name.startswith("Trio thread")  # which counts its own jobs
        return not (in_trios_pool or thread in self._older_threads or thread is threading.current_thread())


def trio_tasks() -> list[trio.lowlevel.Task]:
    tasks = [task for task in [trio.lowlevel.current_root_task()] if task]
    for task in tasks:
        tasks.extend(child for nursery in task.child_nurseries for child in nursery.child_tasks)
    return tasks


class _TrioClock(trio.abc.Clock):
    def __init__(self, clock: VirtualTime) -> None:
        self._clock = clock

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        return self._clock.now()

    def deadline_to_sleep_time(self, deadline: float) -> float:
        seconds = deadline - self._clock.now()
        return self._clock.wait(seconds, self._is_busy) if seconds > 0 else 0

    @staticmethod
    def _is_busy() -> bool:
        statistics = trio.lowlevel.current_statistics()
        io = attrs.asdict(statistics.io_statistics)
        return (
            sum(count for name, count in io.items() if name.startswith("tasks_waiting")) > 1  # one is trio's
            or statistics.run_sync_soon_queue_size > 0
            or trio.testing.active_thread_count() > 0
            or any(
                frame.f_code.co_name == "wait_all_tasks_blocked"
                for task in trio_tasks()
                for frame, _ in task.iter_await_frames()
            )
        )


class _Selector(selectors.DefaultSelector):
    def __init__(self, clock: VirtualTime) -> None:
        super().__init__()
        self._clock = clock
        self.jobs: set[asyncio.Future[Any]] = set()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout != 0:
            timeout = self._clock.wait(inf if timeout is None else timeout, self._is_busy)
        return super().select(timeout)

    def _is_busy(self) -> bool:
        return len(self.get_map()) > 1 or bool(self.jobs or super().select(0))  # one socket is asyncio's


class _AsyncioLoop(asyncio.SelectorEventLoop):
    def __init__(self, clock: VirtualTime) -> None:
        self._clock, selector = clock, _Selector(clock)
        self._jobs = selector.jobs
        super().__init__(selector)

    def time(self) -> float:
        return self._clock.now()

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        job = super().run_in_executor(executor or DaemonThreads(), func, *args)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job


def run_on[T](
    clock: VirtualTime, function: Callable[[], Coroutine[Any, Any, T]], loop: LoopName | LoopFactory
) -> T:
    if loop == "trio":
        return trio.run(function, clock=_TrioClock(clock))
    if loop == "asyncio":
        return asyncio.run(function(), loop_factory=lambda: _AsyncioLoop(clock))
    if not callable(loop):
        raise ValueError(
            f'a loop is "trio", "asyncio" or a function that makes an asyncio loop, not {loop!r}'
        )
    return asyncio.run(function(), loop_factory=loop)


def run[T](function: Callable[[], Coroutine[Any, Any, T]], loop: LoopName | LoopFactory = "trio") -> T:
    """Run `function()` on virtual time. A factory's loop, such as uvloop's, keeps real time."""
    return run_on(VirtualTime(), function, loop)
