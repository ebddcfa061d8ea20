"""A step whose request to the model a framework makes."""

from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, Self

import attrs

from dsh_host import sync
from dsh_host.contract.events import LiveEvent
from dsh_host.contract.results import ToolBatchResult, ToolCall
from dsh_host.host.agent import Agent
from dsh_host.host.step import Step
from dsh_host.loop.signal import Signal

type AnyAgent = Agent | sync.Agent
type Watcher = Callable[[LiveEvent], object]


@attrs.frozen
class ShownTool:
    """A tool with a name and a schema that every provider takes."""

    name: str
    description: str
    parameters: dict[str, Any]
    always_safe: bool


class FrameworkStep:
    """What the model is shown for one request, and the way to run the calls in its reply."""

    tools: list[ShownTool]
    system: str
    _step: Step

    def __init__(self, agent: AnyAgent, on_event: Watcher | None) -> None:
        if not isinstance(agent, (Agent, sync.Agent)):
            raise TypeError(f"expected an agent, from host.agent(id), not {type(agent).__name__}")
        self._portal = agent._portal if isinstance(agent, sync.Agent) else None
        self._agent = agent._inner if isinstance(agent, sync.Agent) else agent
        self._on_event = on_event

    async def open(self, model_selection: object, *, new_turn: bool) -> Self:
        """Decide which tools the step admits."""
        await self._on_the_host(partial(self._open, model_selection, new_turn))
        return self

    async def execute(self, calls: Sequence[ToolCall], signal: Signal | None = None) -> ToolBatchResult:
        """Run and log calls that bear the names that the model was shown."""
        return await self._on_the_host(partial(self._execute, calls, signal))

    def _on_the_host[T](self, function: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        loop = self._agent._runtime.loop
        if self._portal is not None:
            if not loop.in_loop_thread():
                return self._portal.run_from_another_loop(function)
        elif loop.name != "asyncio" or not loop.in_loop_thread():
            raise RuntimeError(
                "the agent's host is not on this asyncio loop: open it here with dsh_host.aio.open_host, "
                "or use dsh_host.sync.open_host, which works from anywhere"
            )
        return function()

    async def _open(self, model_selection: object, new_turn: bool) -> None:
        if new_turn:
            self._agent.end_turn()
        # No block can span a framework's request. The tool set outlives this one, as a step's own would not.
        async with self._agent.step("openai-chat", model_selection=model_selection) as step:
            self._step = step
            self.system = step.system
            self.tools = [self._shown(each["function"]) for each in step.tools]
            self._tool_set = copy(step.tool_set)

    def _shown(self, declared: dict[str, Any]) -> ShownTool:
        definition = self._agent.tools.get(self._step._names.from_wire(declared["name"]))
        always_safe = definition is not None and definition.is_concurrency_safe is True
        return ShownTool(declared["name"], declared["description"], declared["parameters"], always_safe)

    @cached_property
    def _position(self) -> tuple[int, int]:
        return self._agent.next_position()

    async def _execute(self, calls: Sequence[ToolCall], signal: Signal | None) -> ToolBatchResult:
        names = self._step._names
        batch = await self._agent.tools.execute(
            [ToolCall(each.id, names.from_wire(each.name), each.arguments) for each in calls],
            signal=signal,
            tool_set=self._tool_set,
            log=self._position,
            on_event=self._on_event,
        )
        if batch.concluded:
            self._agent.end_turn()
        return batch
