"""A plugin's own task, which holds its resources, and its background tasks."""

import contextvars
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from dsh_host.dispatch.call import CURRENT_CALL
from dsh_host.dispatch.dispatcher import Runtime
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
        self._context = contextvars.copy_context()
        self._context.run(CURRENT_CALL.set, None)

    async def begin(self, set_up: Callable[[], Awaitable[None]]) -> None:
        """Run `set_up` in the task that will close its resources, and raise what it raises."""
        loop = self._runtime.loop
        self._ended, scope = loop.event(), loop.cancel_scope(shield=True)
        self._runtime.background.start_soon(self._live, set_up, scope, self._ended)
        try:
            await self._set_up.wait()
        except BaseException:
            scope.cancel()
            raise
        self._raise_error()

    async def _live(self, set_up: Callable[[], Awaitable[None]], scope: CancelScope, ended: Event) -> None:
        loop = self._runtime.loop
        try:
            with scope:
                async with self.resources:
                    try:
                        await self._run_set_up(set_up)
                        await self._ending.wait()
                    finally:
                        await self._stop_tasks()
        except loop.Cancelled:
            raise
        except BaseException as error:
            if self._ending.is_set():
                self._error = innermost(error)
            else:
                self._on_crash(innermost(error))
        finally:
            self._set_up.set()
            ended.set()

    async def _run_set_up(self, set_up: Callable[[], Awaitable[None]]) -> None:
        try:
            await set_up()
        except (Exception, SystemExit) as error:
            self._error = error
        self._set_up.set()

    async def _stop_tasks(self) -> None:
        while self._tasks:
            for scope in self._tasks:
                scope.cancel()
            await self._runtime.loop.wait_out(next(iter(self._tasks.values())))

    def start_soon(self, function: Callable[..., Awaitable[object]], *args: Any) -> None:
        if self._ending.is_set():
            raise ClosedError("start_soon() was used after its plugin had closed")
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
        """Stop the tasks, then close the resources. Raises what closing them raised."""
        self._ending.set()
        if self._ended is not None:
            await self._runtime.loop.wait_out(self._ended)
        self._raise_error()

    def _raise_error(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            raise error
