"""One piece of work for the host's loop, and the wait for it in another thread."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from contextvars import copy_context
from typing import TYPE_CHECKING

import sniffio

from dsh_host.loop.base import CancelScope
from dsh_host.loop.signal import Signal

if TYPE_CHECKING:
    from dsh_host.sync.portal import Portal


class Latch:
    """An event that Ctrl-C cannot leave half set, as it can a `threading.Event`."""

    def __init__(self) -> None:
        self.is_set = False
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        if not self.is_set:
            self.is_set = True
            self._lock.release()

    def wait(self) -> None:
        with self._lock:
            pass


class Job[T]:
    """Runs `function` in a task of its own, with the context variables of the thread that made the job."""

    value: T
    error: BaseException | None = None
    returned = False
    _scope: CancelScope | None = None

    def __init__(
        self,
        portal: Portal,
        function: Callable[[], Awaitable[T]],
        on_done: Callable[[], object] = lambda: None,
    ) -> None:
        self._portal = portal
        self._on_done = on_done
        self._function = function
        self._context = copy_context()
        # The caller may be inside a loop of another kind, which it has named here.
        self._context.run(sniffio.current_async_library_cvar.set, None)
        self.done = Latch()

    # In the waiting thread.

    def result(self) -> T:
        if self.returned:
            return self.value
        raise self.error or self._portal.refusal()

    def cancel(self) -> None:
        if not self.done.is_set:
            self._portal.loop.call(self._cancel)

    # On the loop.

    def start(self) -> None:
        if not self.done.is_set:
            self._scope = self._portal.loop.cancel_scope()
            self._context.run(self._portal.nursery.start_soon, self._run, self._scope)

    async def _run(self, scope: CancelScope) -> None:
        try:
            with scope:
                self.value = await self._function()
                self.returned = True
        except BaseException as error:
            self.error = error
        self._finish()

    def _cancel(self) -> None:
        if self._scope is None:
            self._finish()
        else:
            self._scope.cancel()

    def _finish(self) -> None:
        self._portal.jobs.pop(self, None)
        self.done.set()
        self._on_done()


class Block[T](Job[None]):
    """A job that holds an async context manager open, since one task must both enter and leave it."""

    held: T

    def __init__(self, portal: Portal, manager: AbstractAsyncContextManager[T]) -> None:
        super().__init__(portal, self._hold)
        self._manager = manager
        self._entered = Latch()
        self._is_open = False
        self._leave = Signal()

    def enter(self) -> T:
        self._portal.submit(self, until=self._entered)
        if not self._is_open:
            self.result()
        return self.held

    def leave_soon(self) -> None:
        self._leave.abort()

    def leave(self, error: BaseException | None, interrupt: Callable[[], object]) -> None:
        """`error` is what ended the caller's block. If that is Ctrl-C, or on one now, call `interrupt`."""
        self._portal.require_other_thread()
        if isinstance(error, KeyboardInterrupt):
            self._portal.drain(self, interrupt)
        else:
            self._portal.wait(self, self.leave_soon, self.done, interrupt)
        failure, self.error = self.error, None
        if failure is not None:
            raise failure

    async def _hold(self) -> None:
        async with self._manager as self.held:
            self._is_open = True
            self._entered.set()
            await self._leave.wait()

    def _finish(self) -> None:
        super()._finish()
        self._entered.set()
