"""Where the batches of the host, or of one agent, come in."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Protocol

from dsh_host.contract.decisions import PolicyPreview
from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.executors import ToolBatchInput, ToolExecutor
from dsh_host.contract.protocols import AgentView
from dsh_host.contract.results import ToolBatchExecutionError, ToolBatchResult, ToolCall
from dsh_host.contract.settings import HostSettings
from dsh_host.contract.storage import ApprovalPending, SessionConflict
from dsh_host.dispatch import pipeline
from dsh_host.dispatch.batch import Batch, check_limit
from dsh_host.dispatch.call import CURRENT_CALL, Call
from dsh_host.dispatch.gate import Gate
from dsh_host.dispatch.lookup import look_up
from dsh_host.loop.base import Loop, Nursery
from dsh_host.loop.signal import Signal
from dsh_host.registry.admission import ToolSet
from dsh_host.registry.registration import Registration
from dsh_host.registry.scope import Scope
from dsh_host.session.log import Session
from dsh_host.values.errors import ClosedError, LimitError


class Secrets(Protocol):
    """The values that the configuration took from the environment."""

    @property
    def has_secrets(self) -> bool: ...
    def scrub(self, text: str) -> str: ...


class Runtime:
    """What every scope of one host shares."""

    def __init__(self, loop: Loop, settings: HostSettings, background: Nursery, secrets: Secrets) -> None:
        self.scrub = secrets.scrub
        self.secrets = secrets
        self.loop = loop
        self.settings = settings
        self.background = background
        self.dispatched = 0
        self.adopt: Callable[[ToolDefinition], Registration] = lru_cache(maxsize=64)(Registration)
        """Checks an executor's own tool, once."""


def enclosing_calls() -> Iterator[Call]:
    """The running calls that the current code is part of, innermost first."""
    call = CURRENT_CALL.get()
    while call is not None:
        if not call.finished:
            yield call
        call = call.batch.outer


class Dispatcher:
    def __init__(
        self, runtime: Runtime, scope: Scope, agent: AgentView | None = None, session: Session | None = None
    ) -> None:
        self.runtime = runtime
        self.scope = scope
        self.agent = agent
        self.session = session
        self.saver = session.saver if session else None
        self.gate = None if agent is None else Gate()
        self.batches: dict[Batch, None] = {}
        self.closed = False

    def require_open(self) -> None:
        if self.closed:
            raise ClosedError(
                "the host is closed" if self.agent is None else f'agent "{self.agent.id}" is closed'
            )

    def blank_batch(self) -> Batch:
        loop, settings = self.runtime.loop, self.runtime.settings
        return Batch(
            self,
            loop,
            settings,
            self.scope,
            self.agent,
            self.session,
            self.saver,
            loop.mark(),
            Signal(),
            {},
            [],
        )

    def new_batch(
        self, signal: Signal | None, tool_set: ToolSet | None, log: tuple[int, int] | None = None
    ) -> Batch:
        """A batch to pass to `execute` at once."""
        if log is not None and self.session is None:
            raise ValueError("log needs a session to write to: use agent.tools.execute")
        batch = self.blank_batch()
        if CURRENT_CALL.get() is not None:
            self._place_among_running_calls(batch)
        if self.closed and batch.parent is None:
            self.require_open()
        if signal is not None:
            batch.follow(signal)
        if tool_set is not None:
            batch.tool_set = tool_set
        if log is not None:
            turn, step = log
            batch.log, batch.is_recorded = (int(turn), int(step)), True
        return batch

    def _place_among_running_calls(self, batch: Batch) -> None:
        enclosing = list(enclosing_calls())
        # Waiting at this agent's gate from inside one of its calls would be waiting for oneself.
        if parent := next((call for call in enclosing if call.batch.dispatcher is self), None):
            own_signal = parent.body_signal if parent.dispatching else None
            batch.nest_in(parent, own_signal or parent.batch.signal)
        if enclosing:
            batch.outer, batch.depth = enclosing[0], enclosing[0].batch.depth + 1

    def check_size(self, calls: Sequence[ToolCall]) -> None:
        if len(calls) > (limit := self.runtime.settings.max_batch_calls):
            raise LimitError(f"a batch of {len(calls)} calls is over the limit of {limit} (max_batch_calls)")

    async def execute(self, batch: Batch, calls: Sequence[ToolCall], limit: int | None) -> ToolBatchResult:
        with batch:
            settings = self.runtime.settings
            if limit is None:
                limit = settings.max_parallel_tool_calls
            else:
                check_limit(limit)
            if len(calls) > 1:
                self.check_size(calls)
            executor = self.scope.selected_executor() if batch.parent is None else None
            if batch.saver is not None:
                return await _stored(executor, batch, calls, limit)
            if executor is None:
                return await batch.run_natively(calls, limit)
            return await _delegate(executor, batch, calls, limit)

    async def preview(self, request: ToolCall, tool_set: ToolSet | None) -> PolicyPreview:
        with self.new_batch(None, tool_set) as batch:
            batch.previewing, batch.is_recorded = True, False
            call = batch.new_call(request)
            look_up(call)
            try:
                await pipeline.prepare(call)
            finally:
                call.end()
            await batch.raise_if_stopped()
        if call.result is not None:
            return PolicyPreview("refuse", call.verdicts, pipeline.redacted(call, call.result).error)
        return PolicyPreview("ask" if batch.would_ask else "allow", call.verdicts)


async def _stored(
    executor: ToolExecutor | None, batch: Batch, calls: Sequence[ToolCall], limit: int
) -> ToolBatchResult:
    """Run a batch whose events must be in the store before its caller hears of it."""
    assert batch.session is not None
    await batch.session.load()
    try:
        outcome = await (
            _delegate(executor, batch, calls, limit) if executor else batch.run_natively(calls, limit)
        )
    except ApprovalPending:
        batch.failure = None  # it is pending only once that is stored
        if await batch.save() and not batch.interrupted:
            raise
    except BaseException:
        await batch.save()
        raise
    else:
        await batch.save()
    await batch.raise_if_stopped()
    return outcome


async def _delegate(
    executor: ToolExecutor, batch: Batch, calls: Sequence[ToolCall], limit: int
) -> ToolBatchResult:
    given = ToolBatchInput(calls, batch.signal, batch, limit, batch.agent, batch.tool_set, batch.log)
    try:
        outcome = await executor.execute(given)
        if not isinstance(outcome, ToolBatchResult) or [r.call_id for r in outcome.results] != [
            c.id for c in calls
        ]:
            raise TypeError(
                f"{type(executor).__name__}.execute must return one result for each call, in order"
            )
    except ToolBatchExecutionError, ApprovalPending, SessionConflict:
        raise
    except Exception as error:
        raise ToolBatchExecutionError(error, batch.result()) from error
    return outcome
