"""Which limits a call falls under, and whose count it goes on."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dsh_host import AgentView, PluginContext, ToolExecution
from dsh_host_limits.meters import Spending, Window
from dsh_host_limits.settings import Budget, Cap, Limit, LimitsSettings, Rate
from dsh_host_limits.slots import Slots

type _Meters = dict[Limit, Any]


class Ledger:
    def __init__(self, context: PluginContext, settings: LimitsSettings) -> None:
        self._settings = settings
        self._top = context.agent
        self._meters = context.state(dict[Limit, Any])

    def budgets(self, execution: ToolExecution) -> list[Spending]:
        found = []
        for limit, owner, meters in self._covering(self._settings.budgets, execution):
            if limit not in meters or meters[limit].expired:
                meters[limit] = Spending(limit, owner)
            found.append(meters[limit])
        return found

    def rates(self, execution: ToolExecution) -> list[Window]:
        return self._lasting(self._settings.rates, Window, execution)

    def caps(self, execution: ToolExecution) -> list[Slots]:
        return self._lasting(self._settings.caps, Slots, execution)

    def _lasting[L: (Rate, Cap), M](
        self, limits: Sequence[L], make: Callable[[L], M], execution: ToolExecution
    ) -> list[M]:
        return [
            meters.get(limit) or meters.setdefault(limit, make(limit))
            for limit, _, meters in self._covering(limits, execution)
        ]

    def _covering[L: (Budget, Rate, Cap)](
        self, limits: Sequence[L], execution: ToolExecution
    ) -> Iterator[tuple[L, AgentView | None, _Meters]]:
        for limit in limits:
            if limit.covers_tool(execution.name):
                owner = self._eldest(limit, execution.agent)
                if owner is not None or not limit.agents:
                    yield limit, owner, self._meters.of(None if limit.per == "host" else owner)

    def _eldest(self, limit: Limit, agent: AgentView | None) -> AgentView | None:
        """The highest ancestor under this limit keeps the count, so starting a child gains nothing."""
        eldest = None
        while agent is not None:
            if limit.covers_agent(agent.id):
                eldest = agent
            agent = None if agent is self._top else agent.parent
        return eldest
