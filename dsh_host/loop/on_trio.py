"""The loop's parts on trio."""

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from math import inf
from typing import Any

import trio
from trio.lowlevel import checkpoint_if_cancelled

from dsh_host.loop.base import CancelScope, Event, Loop, Nursery


class TrioLoop(Loop):
    name = "trio"
    Cancelled = trio.Cancelled

    def __init__(self) -> None:
        super().__init__()
        self._token = trio.lowlevel.current_trio_token()

    def nursery(self) -> AbstractAsyncContextManager[Nursery]:
        return trio.open_nursery()

    def cancel_scope(self, *, shield: bool = False) -> CancelScope:
        return trio.CancelScope(shield=shield)

    def event(self) -> Event:
        return trio.Event()

    def sleep(self, seconds: float) -> Awaitable[None]:
        return trio.sleep(seconds)

    def to_thread[T](self, function: Callable[..., T], *args: Any, abandon: bool = False) -> Awaitable[T]:
        return trio.to_thread.run_sync(
            function, *args, abandon_on_cancel=abandon, limiter=trio.CapacityLimiter(1)
        )

    def from_thread[T](self, function: Callable[..., Coroutine[Any, Any, T]], *args: Any) -> T:
        return trio.from_thread.run(function, *args, trio_token=self._token)

    def _in_task(self) -> bool:
        return trio.lowlevel.in_trio_task()

    def _post(self, callback: Callable[[], object]) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(callback)

    def mark(self) -> None:
        return None

    def is_cancelled(self, mark: None) -> bool:
        # The deadline takes a walk through every scope; this yields only if it has something to raise.
        for _ in checkpoint_if_cancelled().__await__():
            return trio.current_effective_deadline() == -inf
        return False

    async def raise_cancelled(self) -> None:
        await checkpoint_if_cancelled()

    async def shielded[T](self, function: Callable[[], Awaitable[T]], on_cancel: Callable[[], object]) -> T:
        # The work stays in this task, and so starts in order; a child stands in the way of cancellation.
        finished = trio.Event()

        async def watch() -> None:
            try:
                await finished.wait()
            except trio.Cancelled:
                on_cancel()
                raise

        async with self.tasks() as nursery:
            nursery.start_soon(watch)
            try:
                with trio.CancelScope(shield=True):
                    answer = await function()
            finally:
                finished.set()
        return answer
