"""The state of one call, which each stage of the pipeline works on."""

from collections.abc import Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any

import attrs

from dsh_host.contract.decisions import Verdict
from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.protocols import AgentView
from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.contract.subjects import Subject
from dsh_host.dispatch.gate import Gate
from dsh_host.dispatch.redaction import Redaction
from dsh_host.loop.base import Event
from dsh_host.loop.signal import Signal
from dsh_host.registry.policy import Policy, Rules
from dsh_host.registry.registration import Registration
from dsh_host.values.content import UserMessage
from dsh_host.values.frozen import NO_ITEMS, JsonValue

if TYPE_CHECKING:
    from dsh_host.dispatch.batch import Batch


@attrs.define(eq=False, repr=False)
class CallState:
    batch: Batch
    request: ToolCall
    id: str
    name: str
    agent: AgentView | None

    # Set when the call is looked up.
    registration: Registration | None = None
    definition: ToolDefinition | None = None
    unregistered: bool = False
    """The executor supplied the definition."""
    refusal: BaseException | None = None
    """Why the call fails before policy."""
    arguments: JsonValue = None
    sent: JsonValue = None
    """The arguments before any repair."""
    text: str | None = None
    parallel: bool = False
    looked_up_in: object = None

    # Set when it starts.
    policy: Policy = attrs.field(init=False)
    context: Context = attrs.field(init=False)
    redaction: Redaction | None = None
    logged_at: int | None = None
    logged_data: JsonValue = None

    # Set on the way.
    result: ToolExecutionResult | None = None
    reviewed: bool = True
    """Whether the result goes on to `project_content` and post-execute."""
    fault: BaseException | None = None
    """A listener's or a redactor's fault, which fails the call even if an outer listener catches it."""
    verdicts: Sequence[Verdict] = NO_ITEMS
    guards_met: Rules = ()
    dispatching: bool = False
    invoked: bool = False
    body_signal: Signal | None = None
    body_result: ToolExecutionResult | None = None
    deferred: Sequence[UserMessage] = NO_ITEMS
    concluded: bool = False
    is_postponed: bool = False
    holds_gate: bool = False
    committed: bool = False
    answered: Event | None = None
    finished: bool = False
    work_in_flight: int = 0
    """Bodies and nested batches that are running."""
    work_done: Event | None = None
    settled: Event | None = None
    nested_gate: Gate | None = None
    nested_count: int = 0
    nested_stop: Signal | None = None
    _view: ToolExecution | None = None
    _token: object = None
    _subjects: Sequence[Subject] | None = None

    def awaits_log_listeners(self) -> bool:
        return bool(
            self.logged_at is not None and self.batch.log is None and self.policy.tools_ptc_dispatch_log
        )

    async def wait_until_finished(self) -> None:
        if not self.finished:
            self.settled = self.settled or self.batch.loop.event()
            await self.settled.wait()

    def note(self, stage: Any, plugin: str | None, outcome: str, rule: str | None = None) -> None:
        scrub = self.batch.dispatcher.runtime.scrub
        self.verdicts = [*self.verdicts, Verdict(stage, plugin, outcome, rule and scrub(rule))]

    def defer(self, messages: Sequence[UserMessage]) -> None:
        # A body may pass on a nested call's context, which has already arrived by itself.
        self.deferred = list({each.id: each for each in (*self.deferred, *messages)}.values())

    def end_work(self) -> None:
        self.work_in_flight -= 1
        if self.work_done is not None and not self.work_in_flight:
            self.work_done.set()
