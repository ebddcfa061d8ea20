"""Closing that happens once and runs to its end, whoever is cancelled meanwhile."""

from collections.abc import Awaitable, Callable

from dsh_host.dispatch.dispatcher import Runtime


class Closing:
    def __init__(self, runtime: Runtime, work: Callable[[], Awaitable[None]]) -> None:
        self._loop = runtime.loop
        self._done = runtime.loop.event()
        self._error: Exception | None = None
        runtime.background.start_soon(self._run, work)

    async def _run(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            with self._loop.cancel_scope(shield=True):
                await work()
        except Exception as error:
            self._error = error
        finally:
            self._done.set()

    async def wait(self, *, shielded: bool = False) -> None:
        """The first to get here after a failure raises it."""
        if shielded:
            await self._loop.wait_out(self._done)
        else:
            await self._done.wait()
        error, self._error = self._error, None
        if error is not None:
            raise error


async def close_all(*steps: Callable[[], Awaitable[object]]) -> None:
    """Take every step in turn, then raise the first failure."""
    errors = []
    for step in steps:
        try:
            await step()
        except Exception as error:
            errors.append(error)
    if errors:
        for later in errors[1:]:
            errors[0].add_note(f"closing also failed with {later!r}")
        raise errors[0]
