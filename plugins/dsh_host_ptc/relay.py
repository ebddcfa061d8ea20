"""Carries a program's calls from its thread to the scheduler, and their results back."""

from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio
import anyio.lowlevel

from dsh_host import ToolCall, ToolExecutionResult, ToolScheduler
from dsh_host_ptc.exchange import Calls


def _from_any_thread(function: Callable[[Calls], None]) -> Callable[[Calls], None]:
    """`anyio.from_thread.run_sync`, less its wait for the loop's reply, which would double a call's hops."""
    loop: Any = anyio.lowlevel.current_token().native_token
    if hasattr(loop, "run_sync_soon"):
        return partial(loop.run_sync_soon, function)

    async def in_task(calls: Calls) -> None:  # anyio does not recognize asyncio in a plain callback
        function(calls)

    return partial(
        loop.call_soon_threadsafe, lambda calls: loop.create_task(in_task(calls), eager_start=True)
    )


class Relay:
    def __init__(self, scheduler: ToolScheduler, outer_id: str) -> None:
        self._scheduler = scheduler
        self._outer_id = outer_id
        self._submitted = 0
        self._answers: deque[Awaitable[ToolExecutionResult]] = deque()
        self._news = anyio.Event()
        self._closed = False
        self.send: Callable[[Calls], None] = _from_any_thread(self._submit)

    def _submit(self, calls: Calls) -> None:
        if self._closed:
            return
        for name, arguments in calls:
            self._submitted += 1
            call = ToolCall(f"{self._outer_id}:ptc:{self._submitted}", name, arguments)
            self._answers.append(self._scheduler.submit(call))
        self._news.set()

    async def forward(self, deliver: Callable[[ToolExecutionResult], None]) -> None:
        """Pass on each result, in the order in which the scheduler commits them, until `close`."""
        while not self._closed:
            if self._answers:
                deliver(await self._answers.popleft())
            else:
                self._news = anyio.Event()
                await self._news.wait()

    def close(self) -> None:
        """Interrupt the calls that are running, and start no more."""
        self._closed = True
        self._scheduler.abort("run_code settled")
        self._news.set()
