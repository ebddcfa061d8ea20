"""Closing that happens once and runs to its end, whoever is cancelled meanwhile."""

import logging
from collections.abc import Awaitable, Callable
from contextvars import Context, copy_context
from typing import TYPE_CHECKING

from dsh_host.dispatch.batch import Batch
from dsh_host.dispatch.call import CURRENT_CALL
from dsh_host.values.errors import describe_exception

if TYPE_CHECKING:
    from dsh_host.host.host import Host

logger = logging.getLogger("dsh_host")


def outside_calls() -> Context:
    """The current context variables, for work that is no part of the call that started it."""
    context = copy_context()
    context.run(CURRENT_CALL.set, None)
    return context


async def wait_for_batch(batch: Batch) -> None:
    if not batch.closed:
        batch.closed_event = batch.closed_event or batch.loop.event()
        await batch.closed_event.wait()


class Closing:
    def __init__(self, host: Host, work: Callable[[], Awaitable[None]]) -> None:
        self._loop = host._runtime.loop
        self._scrub = host._config.scrub
        self._done = self._loop.event()
        self._waiters = 0
        self._error: Exception | None = None
        outside_calls().run(host._runtime.background.start_soon, self._run, work)

    async def _run(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            with self._loop.cancel_scope(shield=True):
                await work()
        except Exception as error:
            self._error = error
            if not self._waiters:
                logger.warning("closing failed: %s", self._scrub(describe_exception(error)))
        finally:
            self._done.set()

    async def wait(self, *, shielded: bool = False) -> None:
        """The first to get here after a failure raises it."""
        self._waiters += 1
        try:
            await (self._loop.wait_out(self._done) if shielded else self._done.wait())
        finally:
            self._waiters -= 1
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
