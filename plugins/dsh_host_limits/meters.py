"""What has been used of a budget or a rate limit, and the words for running out."""

import math
from bisect import bisect_right, insort
from contextlib import suppress

from dsh_host import AgentView, ToolErrorInfo
from dsh_host_limits.settings import Budget, Rate

OVER_BUDGET = ToolErrorInfo("CallLimitError", "BUDGET_EXHAUSTED")
OVER_RATE = ToolErrorInfo("CallLimitError", "RATE_LIMITED")
OVER_CAP = ToolErrorInfo("CallLimitError", "CONCURRENCY_LIMITED")


def calls(count: int) -> str:
    return "1 call" if count == 1 else f"{count} calls"


class Spending:
    """The calls charged to one budget. A new turn gets a new one, so a late refund goes to its own turn."""

    def __init__(self, limit: Budget, owner: AgentView | None) -> None:
        self.limit = limit
        self.used = 0
        self._owner = owner if limit.per == "turn" else None
        self._turn = self._owner.turn if self._owner else None

    @property
    def expired(self) -> bool:
        return self._owner is not None and self._owner.turn != self._turn

    def objection(self) -> str | None:
        if self.used < self.limit.calls:
            return None
        period = " in this turn" if self._owner else ""
        return f"is over its budget of {calls(self.limit.calls)}{period}: do not call it again{period}"


class Window:
    """When the recent calls under one rate limit started, and when the waiting ones will."""

    def __init__(self, limit: Rate) -> None:
        self.limit = limit
        self._seconds = limit.window_ms / 1000
        self._starts: list[float] = []

    def opens_at(self, now: float) -> float:
        del self._starts[: bisect_right(self._starts, now - self._seconds)]
        if len(self._starts) < self.limit.calls:
            return now
        return self._starts[-self.limit.calls] + self._seconds

    def book(self, start: float) -> None:
        insort(self._starts, start)

    def cancel(self, start: float) -> None:
        with suppress(ValueError):  # it has left the window
            self._starts.remove(start)

    def objection(self, now: float) -> str | None:
        wait_ms = round((self.opens_at(now) - now) * 1000, 3)
        if wait_ms <= self.limit.max_wait_ms:
            return None
        rate = f"{calls(self.limit.calls)} in {self._seconds:.15g} s"
        return f"is over its rate limit of {rate}: retry in {math.ceil(wait_ms / 100) / 10:.15g} s"
