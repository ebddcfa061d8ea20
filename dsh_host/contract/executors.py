"""Executors decide what a model is shown and how its calls are run."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import attrs

from dsh_host.contract.definitions import ToolDefinition, ToolSchema
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.protocols import AgentView
from dsh_host.contract.results import ToolBatchResult, ToolCall, ToolExecutionResult
from dsh_host.loop.signal import Signal
from dsh_host.values.errors import ToolError


@attrs.frozen
class ToolPromptSection:
    """Part of `step.system`: text, or a function of the step's definitions. Lower `order` comes first."""

    name: str
    order: float
    text: str | Callable[[Sequence[ToolDefinition]], str]


@attrs.frozen
class ToolModelInput:
    """The tools to declare to the model. `known_names` defaults to every name in the scope."""

    schemas: Sequence[ToolSchema]
    known_names: Sequence[str] | None = None


class ResolvedToolSet(Protocol):
    """The tools that one step admits."""

    def view(self, agent: AgentView | None) -> Mapping[str, ToolDefinition]:
        """The admitted tools that are still visible. Empty for another agent, and after `dispose`."""

    def dispose(self) -> None:
        """End the admission."""


class ToolScheduler(Protocol):
    """Runs calls in the order submitted, with the pool, the barriers, policy and the log."""

    def submit(
        self, call: ToolCall, definition: ToolDefinition | None = None, *, refuse: ToolError | None = None
    ) -> Awaitable[ToolExecutionResult]:
        """Queue a call. Awaiting the answer is optional.

        `definition` is a tool of the executor's own, which is in no registry. With `refuse`, the call
        fails with that error before policy.
        """

    def abort(self, reason: object = None) -> None:
        """Interrupt this scheduler's running calls and start no more."""

    @property
    def batch(self) -> ToolBatchResult:
        """What has been committed: after the `async with` block, every call."""


class ToolPipeline(Protocol):
    """The only way to a tool's body."""

    def open_scheduler(
        self, limit: int, parent: ToolExecution | None = None
    ) -> AbstractAsyncContextManager[ToolScheduler]:
        """A scheduler with a pool of `limit`. Leaving it waits for every call.

        With `parent`, its calls are nested in that running call.
        """

    def run(self, calls: Sequence[ToolCall], limit: int) -> Awaitable[ToolBatchResult]:
        """Submit `calls` to a new scheduler and wait for them."""

    def definitions(self) -> Sequence[ToolDefinition]:
        """The tools that this batch may call."""


@attrs.frozen
class ToolBatchInput:
    """A batch, as its executor gets it. `max_parallel_tool_calls` is the caller's, else the host's."""

    calls: Sequence[ToolCall]
    signal: Signal
    pipeline: ToolPipeline
    max_parallel_tool_calls: int
    agent: AgentView | None = None
    tool_set: ResolvedToolSet | None = None
    log: tuple[int, int] | None = None


class ToolExecutor(Protocol):
    """An executor may also have `sections`, a list of `ToolPromptSection`."""

    def describe(self, tools: Sequence[ToolDefinition], /) -> ToolModelInput:
        """What to declare to the model, given the step's tools."""

    async def execute(self, input: ToolBatchInput, /) -> ToolBatchResult:
        """Return one result for each call, in order, once nothing is running."""
