"""Refusing a call before anyone is asked about it, and charging for it only when it runs."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

import anyio

from dsh_host import (
    Allow,
    Ask,
    Deny,
    Next,
    NextExecute,
    PluginContext,
    PreToolDecision,
    ToolErrorInfo,
    ToolExecution,
    ToolExecutionFailure,
    ToolExecutionResult,
    ToolFailure,
    did_you_mean,
    hookimpl,
)
from dsh_host_limits.ledger import Ledger
from dsh_host_limits.meters import OVER_BUDGET, OVER_CAP, OVER_RATE, Spending, Window, calls
from dsh_host_limits.settings import Limit, LimitsSettings
from dsh_host_limits.slots import Queue


async def set_up(context: PluginContext) -> None:
    settings = context.settings(LimitsSettings)
    keys: dict[Limit, str] = {
        limit: f"{kind}[{index}]"
        for kind in ("budgets", "rates", "caps")
        for index, limit in enumerate(getattr(settings, kind))
    }
    if keys:
        context.on_ready(partial(_report_unknown_tools, context, keys))
        await context.use(Limiter(Ledger(context, settings), keys))


def _report_unknown_tools(context: PluginContext, keys: dict[Limit, str]) -> None:
    known = {tool.name for tool in context.tools.definitions()}
    known |= {each.name for each in context.tools.describe().schemas}
    for limit, key in keys.items():
        for pattern in limit.tools:
            if pattern != "*" and not any(fnmatchcase(name, pattern) for name in known):
                hint = did_you_mean(pattern, sorted(known)) or "it applies if one is added later"
                context.report(f'"{pattern}" in plugins.{context.name}.{key} names no known tool: {hint}')


class Limiter:
    def __init__(self, ledger: Ledger, keys: dict[Limit, str]) -> None:
        self._ledger = ledger
        self._keys = keys
        self._queue = Queue()

    @hookimpl
    async def tools_pre_execute(
        self, execution: ToolExecution, call_next: Next[PreToolDecision]
    ) -> PreToolDecision:
        decision = await call_next()
        if isinstance(decision, (Allow, Ask)):
            budgets, rates = self._ledger.budgets(execution), self._ledger.rates(execution)
            for limit, why, info in _objections(budgets, rates):
                return Deny(f'tool "{execution.name}" {why}', info, rule=self._keys[limit])
        return decision

    @hookimpl
    async def tools_execute(self, execution: ToolExecution, call_next: NextExecute) -> ToolExecutionResult:
        """Other calls may have gone by since pre-execute, so look again, and charge before any wait."""
        budgets = self._ledger.budgets(execution)
        for _, why, info in _objections(budgets, ()):
            return _refusal(execution, why, info)
        charge = _Charge(budgets)
        try:
            if not (caps := self._ledger.caps(execution)):
                return await self._at_its_rate(execution, call_next, charge)
            with self._queue.claim(caps) as claim:
                full = await self._queue.acquire(claim, execution.signal)
                if full is None or execution.signal.aborted:
                    return await self._at_its_rate(execution, call_next, charge)
                why = f"is over its limit of {calls(full.calls)} at once: retry when others have finished"
                return _refusal(execution, why, OVER_CAP)
        finally:
            if not charge.stands:
                charge.refund()

    async def _at_its_rate(
        self, execution: ToolExecution, call_next: NextExecute, charge: _Charge
    ) -> ToolExecutionResult:
        if not execution.signal.aborted and (rates := self._ledger.rates(execution)):
            for _, why, info in _objections((), rates):
                return _refusal(execution, why, info)
            if delay := charge.book(rates):
                with anyio.move_on_after(delay):
                    await execution.signal.wait()
        charge.stands = True
        result = await call_next()  # if the signal has fired, this gives the abort and starts no body
        charge.stands = not _never_ran(result)
        return result


class _Charge:
    """What one call has taken from its budgets and rate limits."""

    def __init__(self, budgets: Sequence[Spending]) -> None:
        self.stands = False
        self._budgets = budgets
        self._rates: Sequence[Window] = ()
        self._start = 0.0
        for budget in budgets:
            budget.used += 1

    def book(self, rates: Sequence[Window]) -> float:
        """Take the first moment that suits every rate limit. Returns the seconds until then."""
        now = anyio.current_time()
        self._rates, self._start = rates, max(rate.opens_at(now) for rate in rates)
        for rate in rates:
            rate.book(self._start)
        return self._start - now

    def refund(self) -> None:
        for budget in self._budgets:
            budget.used -= 1
        for rate in self._rates:
            rate.cancel(self._start)


def _objections(
    budgets: Sequence[Spending], rates: Sequence[Window]
) -> Iterator[tuple[Limit, str, ToolErrorInfo]]:
    for budget in budgets:
        if why := budget.objection():
            yield budget.limit, why, OVER_BUDGET
    if rates:
        now = anyio.current_time()
        # The longest wait first, so that the time to retry is one that will work.
        for rate in sorted(rates, key=lambda each: -each.opens_at(now)):
            if why := rate.objection(now):
                yield rate.limit, why, OVER_RATE


def _refusal(execution: ToolExecution, why: str, info: ToolErrorInfo) -> ToolExecutionFailure:
    return ToolExecutionFailure(ToolFailure(f'tool "{execution.name}" {why}', info))


def _never_ran(result: ToolExecutionResult) -> bool:
    """A refusal by an inner scope is known by identity, since a body may pass on a nested call's code."""
    info = result.error.info if result.error else None
    if info is None:
        return False
    aborted = (info.name, info.code) == ("AbortError", "ABORTED_BEFORE_DISPATCH")
    return aborted or any(info is each for each in (OVER_BUDGET, OVER_RATE, OVER_CAP))
