"""Runs a trial in a thread of its own, so that no plugin can hang the suite."""

import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import Any

import anyio

from dsh_host.loop.base import LoopName
from dsh_host.loop.current import current_loop
from dsh_host.testing.conformance.judge import Judge
from dsh_host.testing.conformance.trial import PLUGIN
from dsh_host.testing.threads import DaemonThreads
from dsh_host.testing.virtual_time import LoopFactory, VirtualTime, run_on
from dsh_host.values.errors import innermost

_FOREVER_SECONDS = 7 * 24 * 3600  # of virtual time, which a deadlock reaches at once
_CLEAN_UP_SECONDS = 1
_IN_TRIAL = ContextVar("dsh_host.in_trial", default=False)


class Watchdog:
    def __init__(self, judge: Judge, doing: str, timeout: float) -> None:
        self._judge, self._doing, self._timeout = judge, doing, timeout
        self._cancel: Callable[[], object] = lambda: None
        self._hung: Future[None] = Future()
        self._giving_up = threading.Lock()

    def run(self, trial: Callable[[], Coroutine[Any, Any, bool]], loop: LoopName | LoopFactory) -> bool:
        """What `trial` returns or raises, or False if it hangs."""
        clock = VirtualTime()

        def work() -> bool:
            _IN_TRIAL.set(True)
            return run_on(clock, lambda: self._cancellable(trial), loop)

        def outside_trials(record: logging.LogRecord) -> bool:
            return not _IN_TRIAL.get()

        # The host logs each fault that the suite provokes on purpose.
        logging.getLogger("dsh_host").addFilter(outside_trials)
        try:
            outcome = DaemonThreads().submit(work)
            wait([outcome, self._hung], self._timeout, "FIRST_COMPLETED")  # type: ignore[arg-type]
            if outcome.done() and not self._hung.done():
                if error := outcome.exception():
                    raise innermost(error)
                return outcome.result()
            self._give_up(f"it had not finished after {self._timeout:g} s")
            wait([outcome], _CLEAN_UP_SECONDS)
            return False
        finally:
            clock.skips = False
            self._cancel()
            logging.getLogger("dsh_host").removeFilter(outside_trials)

    async def _cancellable(self, trial: Callable[[], Coroutine[Any, Any, bool]]) -> bool:
        async def notice_deadlock() -> None:
            await anyio.sleep(_FOREVER_SECONDS)
            self._give_up("it waited for something that never came")

        loop, finished = current_loop(), False
        async with anyio.create_task_group() as tasks:
            self._cancel = lambda: loop.call(tasks.cancel_scope.cancel)
            tasks.start_soon(notice_deadlock)
            finished = await trial()
            self._cancel = lambda: None
            tasks.cancel_scope.cancel()
        return finished

    def _give_up(self, happened: str) -> None:
        if self._giving_up.acquire(blocking=False):
            where = [PLUGIN, *self._judge.active][-1]
            self._judge.record("finishes", where, f"{happened}, during {self._doing}")
            self._judge.closed = True
            self._hung.set_result(None)
            self._cancel()
