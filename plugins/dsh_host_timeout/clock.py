"""One task that keeps every deadline, since a task for each call would cost more than the call."""

from collections.abc import Callable
from math import inf

import anyio

from dsh_host import PluginContext

type Alarm = Callable[[], None]


class Clock:
    def __init__(self, context: PluginContext) -> None:
        self._alarms: dict[float, dict[Alarm, float]] = {}
        """By delay, so that each group is in order of time."""
        self._sleep = anyio.CancelScope()
        context.start_soon(self._keep_time)

    def set(self, delay: float, alarm: Alarm) -> None:
        due = self._alarms.setdefault(delay, {})[alarm] = anyio.current_time() + delay
        if due < self._sleep.deadline:
            self._sleep.deadline = due

    def clear(self, delay: float, alarm: Alarm) -> None:
        group = self._alarms.get(delay, {})
        if group.pop(alarm, None) is not None and not group:
            del self._alarms[delay]
            if not self._alarms:
                self._sleep.deadline = inf

    async def _keep_time(self) -> None:
        while True:
            with self._sleep:
                await anyio.sleep_forever()
            self._sleep = anyio.CancelScope()
            for delay in list(self._alarms):
                self._ring_those_due(delay)

    def _ring_those_due(self, delay: float) -> None:
        while group := self._alarms.get(delay):
            alarm, due = next(iter(group.items()))
            if due > anyio.current_time():
                self._sleep.deadline = min(due, self._sleep.deadline)
                return
            self.clear(delay, alarm)
            alarm()
