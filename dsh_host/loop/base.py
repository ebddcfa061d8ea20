"""What an event loop must provide, and the waits that are built on it once for both."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from types import TracebackType
from typing import Any, ClassVar, Literal, Protocol, Self
lazy from concurrent.futures import Future

from dsh_host.values.errors import innermost

type LoopName = Literal["trio", "asyncio"]


class CancelScope(Protocol):
    @property
    def cancelled_caught(self) -> bool: ...
    def cancel(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None, /
    ) -> bool: ...


class Nursery(Protocol):
    @property
    def cancel_scope(self) -> CancelScope: ...
    def start_soon(self, function: Callable[..., Coroutine[Any, Any, Any]], /, *args: Any) -> object: ...


class Event(Protocol):
    def set(self) -> None: ...
    def is_set(self) -> bool: ...
    async def wait(self) -> object: ...


class Loop(ABC):
    """One running event loop. Build it inside that loop."""

    name: ClassVar[LoopName]
    Cancelled: ClassVar[type[BaseException]]

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    @abstractmethod
    def nursery(self) -> AbstractAsyncContextManager[Nursery]: ...

    @abstractmethod
    def cancel_scope(self, *, shield: bool = False) -> CancelScope: ...

    @abstractmethod
    def event(self) -> Event: ...

    @abstractmethod
    def sleep(self, seconds: float) -> Awaitable[None]: ...

    @abstractmethod
    def to_thread[T](self, function: Callable[..., T], *args: Any, abandon: bool = False) -> Awaitable[T]:
        """Run `function` in a thread at once: no limiter can make it wait for another."""

    @abstractmethod
    def from_thread[T](self, function: Callable[..., Coroutine[Any, Any, T]], *args: Any) -> T:
        """From another thread, run `function` on this loop and wait for it."""

    @abstractmethod
    def _in_task(self) -> bool: ...

    @abstractmethod
    def _post(self, callback: Callable[[], object]) -> None: ...

    @abstractmethod
    def mark(self) -> Any:
        """Note the current task's state, for `is_cancelled` to compare with."""

    @abstractmethod
    def is_cancelled(self, mark: Any) -> bool:
        """Whether the current task has been cancelled, even if something swallowed the exception."""

    @abstractmethod
    async def raise_cancelled(self) -> None:
        """Raise the cancellation that `is_cancelled` reported."""

    @abstractmethod
    async def shielded[T](self, function: Callable[[], Awaitable[T]], on_cancel: Callable[[], object]) -> T:
        """Await `function()` to its end. A cancellation calls `on_cancel`, and is raised afterwards."""

    def tasks(self) -> Tasks:
        return Tasks(self)

    def in_loop_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def call(self, callback: Callable[[], object]) -> None:
        """Run `callback` on the loop: now if this is one of its tasks, else soon."""
        if self.in_loop_thread() and self._in_task():
            callback()
        else:
            self._post(callback)

    def interrupts(self, error: BaseException, mark: Any) -> bool:
        """Whether `error` is the caller being stopped, as opposed to a fault in the code that raised it."""
        if isinstance(error, BaseExceptionGroup):
            return any(self.interrupts(member, mark) for member in error.exceptions)
        if isinstance(error, self.Cancelled):
            return self.is_cancelled(mark)
        return isinstance(error, (KeyboardInterrupt, GeneratorExit))

    async def shielded_thread(self, function: Callable[[], object], on_cancel: Callable[[], object]) -> None:
        """As `shielded`, for a function that needs a thread and raises nothing. It takes no second task."""
        job: Future[object] = Future()

        def run() -> None:
            if job.set_running_or_notify_cancel():
                job.set_result(function())

        try:
            await self.to_thread(run, abandon=True)
        except self.Cancelled, KeyboardInterrupt:
            on_cancel()
            if not job.cancel():
                ended = self.event()
                job.add_done_callback(lambda _: self.call(ended.set))
                await self.wait_out(ended)
            raise

    async def wait_out(self, event: Event) -> None:
        """Wait for `event` whatever happens. An interruption meanwhile is raised afterwards."""
        interruption = None
        while not event.is_set():
            try:
                with self.cancel_scope(shield=True):
                    await event.wait()
            except (self.Cancelled, KeyboardInterrupt) as error:  # asyncio's Task.cancel() pierces a shield
                interruption = error
        if interruption is not None:
            raise interruption


class Tasks:
    """A nursery that an exception from its block leaves as itself, cancelling no child on the way."""

    __slots__ = ("_loop", "_manager")

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._manager = loop.nursery()

    def __aenter__(self) -> Awaitable[Nursery]:
        return self._manager.__aenter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            await self._manager.__aexit__(None, None, None)
        except (BaseExceptionGroup, self._loop.Cancelled) as group:
            cause = innermost(group)
        else:
            return
        if error is None or not isinstance(cause, self._loop.Cancelled):
            raise cause
