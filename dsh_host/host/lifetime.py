"""A plugin's own task, which holds its resources, and its background tasks."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from dsh_host.dispatch.dispatcher import Runtime
from dsh_host.host.closing import outside_calls
from dsh_host.loop.base import CancelScope, Event
from dsh_host.values.errors import ClosedError, innermost


class Lifetime:
    """Every task here is shielded, since running calls may need it while the host is being cancelled."""

    def __init__(self, runtime: Runtime, on_crash: Callable[[BaseException], None]) -> None:
        self._runtime = runtime
        self._on_crash = on_crash
        self.resources = AsyncExitStack()
        self._tasks: dict[CancelScope, Event] = {}
        self._set_up = runtime.loop.event()
        self._ending = runtime.loop.event()
        self._ended: Event | None = None
        self._error: BaseException | None = None
        self._scope = runtime.loop.cancel_scope(shield=True)
        self._set_up_returned = False
        self._context = outside_calls()

    async def begin(self, set_up: Callable[[], Awaitable[None]]) -> None:
        """Run `set_up` in the task that will close its resources, and raise what it raises."""
        self._ended = self._runtime.loop.event()
        self._runtime.background.start_soon(self._live, set_up, self._ended)
        await self._set_up.wait()
        self._raise_error()
        if not self._set_up_returned:
            raise ClosedError("host_setup was cancelled before it had finished")

    async def _live(self, set_up: Callable[[], Awaitable[None]], ended: Event) -> None:
        loop = self._runtime.loop
        try:
            with self._scope:
                async with self.resources:
                    try:
                        await self._run_set_up(set_up)
                        await self._ending.wait()
                    finally:
                        await self._stop_tasks()
        except loop.Cancelled:
            raise
        except BaseException as error:
            if self._ending.is_set() or not self._set_up.is_set():
                self._error = innermost(error)
            else:
                self._on_crash(innermost(error))
        finally:
            self._set_up.set()
            ended.set()

    async def _run_set_up(self, set_up: Callable[[], Awaitable[None]]) -> None:
        try:
            await set_up()
            self._set_up_returned = True
        except (Exception, SystemExit) as error:
            self._error = error
        self._set_up.set()

    async def _stop_tasks(self) -> None:
        while self._tasks:
            for scope in self._tasks:
                scope.cancel()
            await self._runtime.loop.wait_out(next(iter(self._tasks.values())))

    def _require_alive(self, method: str) -> None:
        if self._ending.is_set():
            raise ClosedError(f"{method}() was used after its plugin had closed")

    def on_close(self, callback: Callable[[], object]) -> None:
        self._require_alive("on_close")

        async def call() -> None:
            with self._runtime.loop.cancel_scope(shield=True):  # set-up may have been cancelled
                if inspect.isawaitable(pending := callback()):
                    await pending

        self.resources.push_async_callback(call)

    def start_soon(self, function: Callable[..., Awaitable[object]], *args: Any) -> None:
        self._require_alive("start_soon")
        if not callable(function):
            raise TypeError(
                f"start_soon() takes a function, then its arguments, not a {type(function).__name__}"
            )
        loop = self._runtime.loop
        scope, done = loop.cancel_scope(shield=True), loop.event()

        async def run() -> None:
            try:
                with scope:
                    await function(*args)
            except loop.Cancelled:
                raise
            except BaseException as error:
                self._on_crash(innermost(error))
            finally:
                del self._tasks[scope]
                done.set()

        self._tasks[scope] = done
        # The task outlives whichever call started it, so it must not inherit that call's context.
        self._context.copy().run(self._runtime.background.start_soon, run)

    async def end(self) -> None:
        """Stop set-up and the tasks, then close the resources. Raises what closing them raised."""
        self._ending.set()
        if not self._set_up.is_set():
            self._scope.cancel()
        if self._ended is not None:
            await self._runtime.loop.wait_out(self._ended)
        self._raise_error()

    def _raise_error(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            raise error
