"""The rolling pool: calls start and commit in order, and only their dispatches overlap.

One task at a time holds the lane, in which calls are prepared and completed. A worker that has prepared a
call gives up the lane and dispatches that call itself, so a batch needs only as many tasks as its pool.
"""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Generator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.results import ToolBatchResult, ToolCall, ToolExecutionResult
from dsh_host.dispatch import pipeline
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.lookup import look_up
from dsh_host.dispatch.lookup import refuse as refuse_call
from dsh_host.loop.base import Event, Nursery
from dsh_host.values.errors import ClosedError, ToolError

if TYPE_CHECKING:
    from dsh_host.dispatch.batch import Batch


class _Answer:
    """The result of a submitted call. Unlike a coroutine, it may be awaited twice, or never."""

    __slots__ = ("_call",)

    def __init__(self, call: Call) -> None:
        self._call = call

    def __await__(self) -> Generator[Any, Any, ToolExecutionResult]:
        call = self._call
        if not call.committed:
            call.answered = call.answered or call.batch.loop.event()
            if not call.batch.halted:
                yield from call.answered.wait().__await__()
        if not call.committed:
            raise call.batch.execution_error()
        assert call.result is not None
        return call.result


class Scheduler:
    def __init__(self, batch: Batch, limit: int, nursery: Nursery) -> None:
        self._batch = batch
        self._gate = batch.shared_gate()
        self._limit = limit
        self._nursery = nursery
        self._queued: deque[Call] = deque()
        self._open: deque[Call] = deque()
        """Started and not yet committed."""
        self._lane_taken = False
        self._commits_stopped = False
        self._worker_on_its_way = False
        self._tasks = 0
        self._log_writes = 0
        self._left_to_log: Call | None = None
        self._idle: Event | None = None
        self._closed = False

    @property
    def batch(self) -> ToolBatchResult:
        return self._batch.result()

    def submit(
        self, call: ToolCall, definition: ToolDefinition | None = None, *, refuse: ToolError | None = None
    ) -> Awaitable[ToolExecutionResult]:
        if self._closed:
            raise ClosedError("submit() was used after its scheduler had closed")
        queued = self._batch.new_call(call, definition)
        if refuse is not None:
            refuse_call(queued, refuse)
        self.enqueue([queued])
        return _Answer(queued)

    def enqueue(self, calls: list[Call]) -> None:
        self._queued.extend(calls)
        self.wake()

    def abort(self, reason: object = None) -> None:
        self._batch.signal.abort(reason)

    def wake(self) -> None:
        """See that some task takes the lane. One that holds it looks again before it lets go."""
        if not (self._worker_on_its_way or self._lane_taken or self._closed):
            self._worker_on_its_way = True
            self._spawn(self._work)

    def _spawn(self, function: Any, *args: object) -> None:
        self._tasks += 1
        self._nursery.start_soon(self._run_task, function, *args)

    async def _run_task(self, function: Any, *args: object) -> None:
        try:
            await function(*args)
        except BaseException as error:
            self._batch.fail(error)
            self._commits_stopped = True
        finally:
            self._tasks -= 1
            if self._batch.failure is not None:
                self._halt()
            if self._idle is not None and self._is_idle():
                self._closed = True
                self._idle.set()

    def _halt(self) -> None:
        self._gate.stop_waiting(self)
        if not self._tasks:
            self._batch.halted = True
            for call in (*self._open, *self._queued):
                if call.answered is not None:
                    call.answered.set()

    def _is_idle(self) -> bool:
        return not self._tasks and (self._batch.failure is not None or not (self._queued or self._open))

    async def _work(self) -> None:
        self._worker_on_its_way, gate = False, self._gate
        while not self._lane_taken:
            self._lane_taken = True
            try:
                call = await self._advance()
            finally:
                self._lane_taken = False
            if call is None:
                if (last := self._left_to_log) is not None:
                    self._left_to_log = None
                    await self._log_nested(last)
                elif self._batch.saver is not None and self._open:
                    await self._batch.save()  # results need not wait for a slow neighbour
                return
            # With a full pool the lane is still needed, to queue for a slot that another batch holds.
            if self._open[0].result is not None or (
                self._queued and call.parallel and (gate.running < self._limit or gate.open > len(self._open))
            ):
                self.wake()
            try:
                await pipeline.dispatch(call)
            finally:
                gate.free_slot()

    async def _advance(self) -> Call | None:
        """Commit what is ready and start what may start, until some call needs dispatching."""
        batch, gate, queued, started = self._batch, self._gate, self._queued, self._open
        while not self._commits_stopped:
            if started and started[0].result is not None:
                await pipeline.complete(started[0])
                self._retire(started.popleft())
                continue
            if not queued or batch.failure is not None or self._log_writes > self._limit:
                return None
            call = queued[0]
            if batch.signal.fired:
                gate.stop_waiting(self)
                if started:
                    return None
                look_up(call)
                started.append(queued.popleft())
                await pipeline.prepare(call)
                continue
            look_up(call)
            if not gate.admits(self, call.parallel, self._limit):
                if gate.waiting or gate.open > len(started):
                    gate.waiting[self] = None
                return None
            gate.enter(call.parallel)
            call.holds_gate = True
            if gate.waiting:
                gate.stop_waiting(self)
            started.append(queued.popleft())
            runs = False
            try:
                runs = await pipeline.prepare(call) and batch.failure is None
            finally:
                if not runs:
                    gate.free_slot()
            if runs:
                return call
        return None

    def _retire(self, call: Call) -> None:
        if call.holds_gate:
            self._gate.leave()
        if not call.awaits_log_listeners():
            call.end()
            return
        self._log_writes += 1
        if self._open or self._queued:  # they need not wait for slow listeners
            self._spawn(self._log_nested, call)
        else:  # this worker is about to leave the lane, with nothing else to do
            self._left_to_log = call

    async def _log_nested(self, call: Call) -> None:
        try:
            await pipeline.log_nested(call)
        finally:
            call.end()
            self._log_writes -= 1
        if self._queued:
            self.wake()

    def when_idle(self) -> Event:
        if self._idle is None:
            self._idle = self._batch.loop.event()
            if self._is_idle():
                self._closed = True
                self._idle.set()
        return self._idle

    def abandon(self) -> None:
        """After a failure, free what the uncommitted calls hold."""
        self._gate.stop_waiting(self)
        for call in self._open:
            if call.holds_gate:
                self._gate.leave()
            call.end()


@asynccontextmanager
async def scheduling(batch: Batch, limit: int) -> AsyncIterator[Scheduler]:
    """Leaving waits for every call. An exception from the block aborts them first."""
    loop = batch.loop
    async with loop.tasks() as nursery:
        scheduler = Scheduler(batch, limit, nursery)
        batch.begin_scheduling(nursery.cancel_scope)
        withdraw = batch.signal.on_abort(lambda: loop.call(scheduler.wake))
        try:
            yield scheduler
            await scheduler.when_idle().wait()
        except BaseException as error:
            if not batch.note_interruption(error):
                scheduler.abort(error)
                raise
        finally:
            try:
                await loop.wait_out(scheduler.when_idle())
            finally:
                withdraw()
                scheduler.abandon()
    await batch.raise_if_stopped()
