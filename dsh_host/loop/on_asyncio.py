"""The loop's parts on asyncio: anyio's, which have trio's meaning."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from math import inf
from typing import Any

import anyio
import anyio.from_thread
import anyio.lowlevel
import anyio.to_thread

from dsh_host.loop.base import CancelScope, Event, Loop, Nursery

type _Mark = tuple[asyncio.Task[Any] | None, int]


class AsyncioLoop(Loop):
    name = "asyncio"
    Cancelled = asyncio.CancelledError

    def __init__(self) -> None:
        super().__init__()
        self._native = asyncio.get_running_loop()
        self._token = anyio.lowlevel.current_token()
        # anyio's functions look the backend up on each use, which costs more than most of them do.
        self._backend = self._token.backend_class

    def nursery(self) -> AbstractAsyncContextManager[Nursery]:
        return self._backend.create_task_group()

    def cancel_scope(self, *, shield: bool = False) -> CancelScope:
        return self._backend.create_cancel_scope(shield=shield)

    def event(self) -> Event:
        return asyncio.Event()

    def sleep(self, seconds: float) -> Awaitable[None]:
        return asyncio.sleep(seconds)

    def to_thread[T](self, function: Callable[..., T], *args: Any, abandon: bool = False) -> Awaitable[T]:
        return anyio.to_thread.run_sync(
            function, *args, abandon_on_cancel=abandon, limiter=anyio.CapacityLimiter(1)
        )

    def from_thread[T](self, function: Callable[..., Coroutine[Any, Any, T]], *args: Any) -> T:
        return asyncio.run_coroutine_threadsafe(function(*args), self._native).result()

    def _in_task(self) -> bool:
        return asyncio.current_task(self._native) is not None

    def _post(self, callback: Callable[[], object]) -> None:
        async def in_task() -> None:  # outside one, anyio cannot tell which loop is running
            callback()

        with suppress(RuntimeError):  # the loop has closed
            self._native.call_soon_threadsafe(lambda: self._native.create_task(in_task(), eager_start=True))

    def mark(self) -> _Mark:
        # A task that is cleaning up after an earlier cancellation may still call tools.
        task = asyncio.current_task()
        # One that is yet to be delivered, as after Ctrl-C, is not earlier; no public API tells them apart.
        return task, task.cancelling() - task._must_cancel if task else 0  # type: ignore[attr-defined]

    def is_cancelled(self, mark: _Mark) -> bool:
        task = asyncio.current_task()
        if task and task.cancelling() > (mark[1] if task is mark[0] else 0):
            return True
        return self._backend.current_effective_deadline() == -inf

    async def raise_cancelled(self) -> None:
        await self._backend.checkpoint_if_cancelled()
        raise asyncio.CancelledError

    async def shielded[T](self, function: Callable[[], Awaitable[T]], on_cancel: Callable[[], object]) -> T:
        # Task.cancel() pierces any shield, so the work needs a task that nobody else holds.
        async def work() -> T:
            return await function()

        finished = asyncio.Event()
        task = self._native.create_task(work(), eager_start=True)
        if not task.done():
            task.add_done_callback(lambda _: finished.set())
            try:
                await finished.wait()
            except asyncio.CancelledError:
                on_cancel()
                await self.wait_out(finished)
                raise
        return task.result()
