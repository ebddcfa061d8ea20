"""The host's side of the cluster. All of it runs on the asyncio loop that the Dask client has to itself."""

import asyncio
import logging
import pickle
from collections.abc import Coroutine
from typing import Any
from uuid import uuid4

import attrs
from distributed import Client

from dsh_host import AbortError, ToolRunContext
from dsh_host_dask.errors import ToolNotStartedError, ToolOutcomeUnknownError, summary
from dsh_host_dask.messages import Job, Outcome
from dsh_host_dask.raised import Raised
from dsh_host_dask.tickets import LOST, PROGRESS, Tickets, topic_of
from dsh_host_dask.worker import run_job

logger = logging.getLogger("dsh_host.dask")


class UnreachableError(Exception):
    """The scheduler does not answer, or cannot serve this host."""


@attrs.define
class _Flight:
    context: ToolRunContext
    ended: asyncio.Future[Outcome | None] = attrs.Factory(asyncio.Future)

    def end(self, outcome: Outcome | None = None) -> None:
        if not self.ended.done():
            self.ended.set_result(outcome)


class Connection:
    def __init__(self, address: str, timeout_ms: float) -> None:
        self._address = address
        self._timeout = timeout_ms / 1000
        self._client: Any = None
        self._connecting = asyncio.Lock()
        self._flights: dict[str, _Flight] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        """Raises `UnreachableError`."""
        await self._reach(None)

    async def _reach(self, key: str | None) -> Any:
        """A connected client, which holds a ticket for `key`. A scheduler that has restarted is met anew."""
        try:
            async with asyncio.timeout(self._timeout):
                client = self._client
                if key and await _issue(client, key):
                    return client
                async with self._connecting:
                    if self._client is client:  # else another call has just done it
                        await self._connect()
                    client = self._client
                if key and not await _issue(client, key):
                    raise ConnectionError("it issued no ticket")
                return client
        except TimeoutError as error:
            raise UnreachableError(
                f"no answer in {self._timeout * 1000:g} ms (scheduler_timeout_ms)"
            ) from error
        except Exception as error:
            raise UnreachableError(summary(error)) from error

    async def close(self) -> None:
        self._drop_client()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=self._timeout)

    async def run(self, job: Job, context: ToolRunContext) -> Outcome:
        key = f"{job.name}-{uuid4().hex}"
        try:
            client = await self._reach(key)
        except UnreachableError as error:
            logger.warning("cannot use the Dask scheduler: %s", error)
            raise ToolNotStartedError("the Dask scheduler cannot be reached") from error
        if context.signal.aborted:
            await self._stop(client, key, context)
            raise _aborted_early()
        future = client.submit(run_job, job, key, topic_of(client.id), key=key, retries=0)
        flight = self._flights[key] = _Flight(context)
        # Dask fetches several results in one request, and cancelling the wait for one would fail them all.
        self._start(_collect(future, flight))
        try:
            return await self._follow(client, key, flight)
        finally:
            flight.end()
            del self._flights[key]
            future.release()

    async def _follow(self, client: Any, key: str, flight: _Flight) -> Outcome:
        context, loop, woken = flight.context, asyncio.get_running_loop(), asyncio.Event()
        flight.ended.add_done_callback(lambda _: woken.set())
        withdraw = context.signal.on_abort(lambda: loop.call_soon_threadsafe(woken.set))
        try:
            await woken.wait()
        finally:
            withdraw()
        if not flight.ended.done():
            match await self._stop(client, key, context):
                case True:
                    raise _aborted_early()
                case None if not flight.ended.done():
                    raise ToolOutcomeUnknownError
        outcome = await flight.ended
        if outcome is None and await self._stop(client, key, context):
            raise ToolNotStartedError("the Dask cluster could not run it")
        # A worker that loses the scheduler stops the body itself, and what that returns may be partial.
        if outcome is None or (outcome.signalled and not context.signal.aborted):
            raise ToolOutcomeUnknownError
        return outcome

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _drop_client(self) -> None:
        for flight in self._flights.values():
            flight.end()
        if self._client is not None and self._client.status != "closed":
            self._start(self._client.close())  # apart, because it swallows a timeout's cancellation

    async def _connect(self) -> None:
        self._drop_client()
        client: Any = Client(  # type: ignore[no-untyped-call]
            self._address, asynchronous=True, set_as_default=False, timeout=2 * self._timeout
        )
        try:
            await client
            client.subscribe_topic(topic_of(client.id), self._hear)
            await client.register_plugin(Tickets())
        finally:
            self._client = client  # even half connected, it must be closed

    async def _stop(self, client: Any, key: str, context: ToolRunContext) -> bool | None:
        """Whether the body certainly never started. None if the scheduler does not say."""
        if client.status != "running":
            return None
        reason = context.signal.reason
        portable = Raised.of(reason) if isinstance(reason, BaseException) else reason and str(reason)
        try:
            async with asyncio.timeout(self._timeout):
                unstarted: bool | None = await client.scheduler.dsh_host_stop(
                    key=key, reason=pickle.dumps(portable)
                )
        except Exception as error:
            logger.warning("cannot stop task %r: %s", key, summary(error))
            return None
        return unstarted

    def _hear(self, event: tuple[float, dict[str, Any]]) -> None:
        _, news = event
        if (flight := self._flights.get(news["key"])) is None:
            return
        if news["action"] == LOST:
            flight.end()
        elif news["action"] == PROGRESS:
            message, done, total = pickle.loads(news["report"])
            flight.context.progress(message, done=done, total=total)


async def _issue(client: Any, key: str) -> bool:
    if client is None or client.status != "running":
        return False
    return await client.scheduler.dsh_host_issue(key=key, client=client.id) is True


async def _collect(future: Any, flight: _Flight) -> None:
    try:
        flight.end(await future)
    except Exception as error:
        if not flight.ended.done():
            logger.warning("task %r failed: %s", future.key, summary(error))
    finally:
        flight.end()


def _aborted_early() -> AbortError:
    return AbortError("tool call aborted before dispatch", "ABORTED_BEFORE_DISPATCH")
