"""One run of calls in order: what they share, and what has come of them. Executors see it as the pipeline."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from contextvars import Context, copy_context
from typing import TYPE_CHECKING

import attrs

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.events import LiveEvent
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.protocols import AgentView
from dsh_host.contract.results import (
    ToolBatchExecutionError,
    ToolBatchResult,
    ToolCall,
    ToolCallResult,
    ToolExecutionResult,
)
from dsh_host.contract.settings import HostSettings
from dsh_host.contract.storage import ApprovalPending, SessionConflict
from dsh_host.dispatch import pipeline
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.gate import Gate
from dsh_host.dispatch.lookup import look_up, refuse
from dsh_host.dispatch.scheduler import Scheduler, scheduling
from dsh_host.dispatch.step_state import StepState
from dsh_host.loop.base import CancelScope, Event, Loop
from dsh_host.loop.signal import Signal
from dsh_host.registry.admission import ToolSet, executable_view
from dsh_host.registry.scope import Scope
from dsh_host.session.log import Session
from dsh_host.values.content import Image, UserMessage
from dsh_host.values.errors import ClosedError
from dsh_host.values.frozen import NO_ITEMS, FrozenDict, ReadOnlyList
from dsh_host.values.quick import quick

if TYPE_CHECKING:
    from dsh_host.dispatch.dispatcher import Dispatcher
    from dsh_host.session.saving import Saver

_call_result, _batch_result = quick(ToolCallResult), quick(ToolBatchResult)


def check_limit(limit: object) -> None:
    if type(limit) is not int or limit < 1:
        raise ValueError("maxParallelToolCalls must be a positive integer")


@attrs.define(eq=False, repr=False)
class Batch:
    """Get one from its dispatcher. As a context manager, it lets `aclose` wait for it."""

    dispatcher: Dispatcher
    loop: Loop
    settings: HostSettings
    scope: Scope
    agent: AgentView | None
    session: Session | None
    saver: Saver | None
    mark: object
    signal: Signal
    running: dict[Call, None]
    _results: list[ToolCallResult]

    tool_set: ToolSet | None = None
    log: tuple[int, int] | None = None
    watcher: Callable[[LiveEvent], None] | None = None
    shown_name: Callable[[str], str] = str
    """A tool's name as the model knows it."""
    parent: Call | None = None
    outer: Call | None = None
    """The running call, of any agent, that this batch was started from."""
    depth: int = 0
    is_recorded: bool = False
    abortable: bool = False
    """Whether anything but the caller's cancellation can fire the signal."""
    forwards_images: bool = False
    previewing: bool = False
    would_ask: bool = False
    context: Context | None = None
    interrupted: bool = False
    failure: BaseException | None = None
    closed: bool = False
    closed_event: Event | None = None
    origin: Batch | None = None
    """The batch whose executor opened this one."""
    step: StepState | None = None
    halted: bool = False
    """It has failed, and nothing is left running that could still commit."""
    _interruption: BaseException | None = None
    _workers: CancelScope | None = None
    _links: tuple[Callable[[], object], ...] = ()
    _contexts: Sequence[UserMessage] = NO_ITEMS
    _concluded: bool = False

    def follow(self, signal: Signal) -> None:
        self.abortable = True
        self._links += (self.signal.follow(signal),)

    def nest_in(self, parent: Call, signal: Signal) -> None:
        self.parent = self.outer = parent
        self.depth = parent.batch.depth + 1
        self.tool_set, self.watcher = parent.batch.tool_set, parent.batch.watcher
        self.is_recorded = self.session is not None or self.watcher is not None
        parent.nested_stop = parent.nested_stop or Signal()
        self.follow(signal)
        self.follow(parent.nested_stop)

    def __enter__(self) -> Batch:
        self.dispatcher.batches[self] = None
        if self.parent is not None:
            self.parent.work_in_flight += 1
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self.closed = True
        del self.dispatcher.batches[self]
        for unlink in self._links:
            unlink()
        if self.parent is not None:
            self.parent.end_work()
        if self.closed_event is not None:
            self.closed_event.set()

    # What an executor can do.

    def definitions(self) -> Sequence[ToolDefinition]:
        return executable_view(self.scope, self.tool_set).definitions

    async def run(self, calls: Sequence[ToolCall], limit: int) -> ToolBatchResult:
        async with self.open_scheduler(limit) as scheduler:
            for call in calls:
                scheduler.submit(call)
        return scheduler.batch

    @asynccontextmanager
    async def open_scheduler(
        self, limit: int, parent: ToolExecution | None = None
    ) -> AsyncIterator[Scheduler]:
        check_limit(limit)
        if self.closed:
            raise ClosedError("open_scheduler() was used after its batch had ended")
        lane = self.dispatcher.blank_batch()
        if parent is None:
            lane.origin, lane.outer, lane.depth = self, self.outer, self.depth
            lane.tool_set, lane.log, lane.watcher = self.tool_set, self.log, self.watcher
            lane.is_recorded, lane.shown_name = self.is_recorded, self.shown_name
            lane.step = self.step
            lane.follow(self.signal)
        else:
            call = parent._call
            if not (isinstance(call, Call) and call.dispatching):
                raise ClosedError("the parent of a scheduler must be a call whose body is running")
            lane.nest_in(call, parent.signal)
            lane.forwards_images = True
        with lane:
            async with scheduling(lane, limit) as scheduler:
                yield scheduler

    # The native executor.

    async def run_natively(self, calls: Sequence[ToolCall], limit: int) -> ToolBatchResult:
        gate = self.dispatcher.gate if self.parent is None else self.shared_gate()
        if len(calls) != 1 or (gate is not None and (gate.open or gate.waiting)):
            async with scheduling(self, limit) as scheduler:
                scheduler.enqueue([self.new_call(request) for request in calls])
            return self.result()
        # With nothing to overlap or wait for, the caller's own task can take the call through.
        call = self.new_call(calls[0])
        look_up(call)
        if gate is not None:
            gate.enter(call.parallel)
        try:
            try:
                if await pipeline.prepare(call):
                    await pipeline.dispatch(call)
            finally:
                if gate is not None:
                    gate.free_slot()
            if call.result is not None:
                await pipeline.complete(call)
                if call.logged_at is not None and call.awaits_log_listeners():
                    await pipeline.log_nested(call)
        except Exception as error:
            self.fail(error)
        finally:
            if gate is not None:
                gate.leave()
            call.end()
        if self.notice_cancellation() or self.failure is not None:  # the body may have swallowed it
            await self.raise_if_stopped()
        return self.result()

    async def call_within(self, parent: Call, request: ToolCall, signal: Signal) -> ToolExecutionResult:
        nested = self.dispatcher.blank_batch()
        nested.nest_in(parent, signal)
        with nested:
            outcome = await nested.run_natively([request], self.settings.max_parallel_tool_calls)
        return outcome.results[0].result

    # For the scheduler and the pipeline.

    def shared_gate(self) -> Gate:
        if self.parent is None:
            return self.dispatcher.gate or Gate()
        self.parent.nested_gate = self.parent.nested_gate or Gate()
        return self.parent.nested_gate

    def new_call(self, request: ToolCall, definition: ToolDefinition | None = None) -> Call:
        if not (
            isinstance(request, ToolCall) and isinstance(request.id, str) and isinstance(request.name, str)
        ):
            raise TypeError("each call must be a ToolCall whose id and name are strings")
        call = Call(self, request, request.id, request.name, self.agent)
        if definition is not None:
            registered = self.scope.layered.get(request.name)
            if registered is None or registered.definition is not definition:
                call.registration, call.unregistered = self.dispatcher.runtime.adopt(definition), True
        if (step := self.step) is not None:
            step.calls[request.id] = call
            call.logged_at = step.logged_at.get(request.id)
            if request.id in step.refusals:
                refuse(call, step.refusals[request.id])
        return call

    def begin_scheduling(self, workers: CancelScope) -> None:
        # A worker may be started from any task, so calls take their context variables from here.
        self._workers, self.context = workers, copy_context()

    def commit(self, call: Call, result: ToolExecutionResult) -> None:
        call.committed = True
        if call.answered is not None:
            call.answered.set()
        outcome = _call_result(call.id, result)
        batch: Batch | None = self
        while batch is not None:
            batch._results.append(outcome)
            if result.additional_contexts:
                batch._contexts = ReadOnlyList([*batch._contexts, *result.additional_contexts])
            if result.concludes_turn:
                batch._concluded = True
            batch = batch.origin
        if (parent := self.parent) is not None:
            # A program cannot look at an image, so the model is shown it.
            if self.forwards_images and not result.is_error and any(type(b) is Image for b in result.content):
                parent.defer([UserMessage(result.content, FrozenDict(kind="ptc-mode"))])
            if result.additional_contexts:
                parent.defer(result.additional_contexts)
            parent.concluded |= result.concludes_turn

    def result(self) -> ToolBatchResult:
        return _batch_result(ReadOnlyList(self._results), self._contexts, self._concluded)

    async def save(self) -> bool:
        """Store the events so far. If that fails, so does the batch, and nothing more may start."""
        try:
            if self.saver is not None:
                await self.saver.flush()
        except Exception as error:
            self.fail(error)
            return False
        except BaseException as error:
            self.interrupt(error)
        return True

    def note_interruption(self, error: BaseException) -> bool:
        """If `error` is the caller being stopped, keep it until every call has its result."""
        if isinstance(error, GeneratorExit):
            raise error
        if self.loop.interrupts(error, self.mark):
            self.interrupt(error)
            return True
        return False

    def notice_cancellation(self) -> bool:
        if not self.interrupted and self.loop.is_cancelled(self.mark):
            self.interrupt(None)
        return self.interrupted

    def interrupt(self, error: BaseException | None) -> None:
        if not self.interrupted:
            self.interrupted, self._interruption = True, error
            self.signal.abort("the caller was cancelled")
            if self._workers is not None:
                self._workers.cancel()

    def fail(self, error: BaseException) -> None:
        if self.failure is None:
            self.failure = error

    def execution_error(self) -> Exception:
        assert self.failure is not None
        if isinstance(self.failure, (ApprovalPending, SessionConflict)):
            return self.failure
        return ToolBatchExecutionError(self.failure, self.result())

    async def raise_if_stopped(self) -> None:
        if self._interruption is not None:
            raise self._interruption
        if self.interrupted:
            await self.loop.raise_cancelled()
        if self.failure is not None:
            raise self.execution_error()
