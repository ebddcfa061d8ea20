"""A plugin's state for each agent."""

from collections.abc import Callable
from typing import Any

from dsh_host.contract.protocols import AgentView


class AgentState[T]:
    def __init__(self, factory: Callable[[], T]) -> None:
        self._factory = factory
        self._by_agent: dict[Any, T] = {}

    def of(self, agent: AgentView | None) -> T:
        """This agent's state. Calls with no agent share one."""
        try:
            return self._by_agent[agent]
        except KeyError:
            state = self._factory()
        holder: Any = agent
        if agent is None or not holder._released:
            self._by_agent[agent] = state
            if agent is not None:
                holder._states.append(self)
        return state

    def forget(self, agent: AgentView) -> None:
        self._by_agent.pop(agent, None)

    def clear(self) -> None:
        for agent in filter(None, self._by_agent):
            agent._states.remove(self)
        self._by_agent.clear()
