"""`check_plugin`: every scenario, on every loop."""

import asyncio
from functools import cache, partial
from typing import Unpack

from dsh_host.host import discovery
from dsh_host.loop.base import LoopName
from dsh_host.loop.current import current_loop
from dsh_host.testing.conformance.judge import Judge
from dsh_host.testing.conformance.plan import Options, Plan
from dsh_host.testing.conformance.report import ConformanceError, Ledger, Report
from dsh_host.testing.conformance.scenarios import SCENARIOS
from dsh_host.testing.conformance.trial import PLUGIN, info_of, instance_of, run_trial
from dsh_host.testing.conformance.watchdog import Watchdog
from dsh_host.testing.virtual_time import LoopFactory
from dsh_host.values.errors import ConfigError


def check_plugin(plugin: object, *, strict: bool = False, **options: Unpack[Options]) -> Report:
    """Run the conformance suite, and raise `ConformanceError` if a rule fails.

    `plugin` is an entry point's name, a module, an object, or a class or function that makes one. With
    `strict`, a rule that applies and was not exercised fails too. Each trial has a thread and a loop of its
    own, so this works in an async test as well, which it blocks.
    """
    __tracebackhide__ = True
    report = _examine(Plan(plugin=plugin, **options))
    if report.failed or (strict and report.not_exercised):
        raise ConformanceError(report)
    return report


async def acheck_plugin(plugin: object, *, strict: bool = False, **options: Unpack[Options]) -> Report:
    """`check_plugin`, for a test whose own loop must go on: to serve the plugin, for instance."""
    check = partial(check_plugin, plugin, strict=strict, **options)
    loop = current_loop()
    # A job in anyio's pool would hold the suite's clocks to real time.
    return await (loop.to_thread(check) if loop.name == "trio" else asyncio.to_thread(check))


def _examine(plan: Plan) -> Report:
    ledger, needed = Ledger(), list[str | None]()
    installed = cache(discovery.installed)
    names = [discovery.given(plan.plugin, installed).name]

    async def meet() -> bool:
        everyone = [discovery.given(instance_of(each), installed) for each in (plan.plugin, *plan.plugins)]
        names.append(everyone[0].name)
        needed.extend(info_of(each).loop for each in everyone)
        return True

    # An import can hang too.
    first = _label(plan.loops[0])
    if not Watchdog(Judge(ledger, first), "its import", plan.timeout).run(meet, plan.loops[0]):
        return ledger.report(names[-1], [first])
    loops = [loop for loop in plan.loops if all(each in (None, _family(loop)) for each in needed)]
    if not loops:
        raise ConfigError(
            f"none of the loops suits {names[-1]}: it needs {' and '.join(filter(None, needed))}"
        )
    for rule in ("loads", "finishes", "keeps-host-up", "leaves-no-task", "unloads"):
        ledger.expect(rule, PLUGIN)
    for loop in loops:
        _run_scenarios(plan, loop, ledger)
    return ledger.report(names[-1], [_label(loop) for loop in loops])


def _run_scenarios(plan: Plan, loop: LoopName | LoopFactory, ledger: Ledger) -> None:
    for scenario in SCENARIOS:
        judge, doing = Judge(ledger, _label(loop)), scenario.__name__.replace("_", " ")
        if not Watchdog(judge, doing, plan.timeout).run(partial(run_trial, plan, scenario, judge), loop):
            judge.note(f"on {_label(loop)} the run ended early, during {doing}")
            return
    ledger.record("finishes", PLUGIN, _label(loop), None)


def _family(loop: LoopName | LoopFactory) -> LoopName:
    return loop if isinstance(loop, str) else "asyncio"


def _label(loop: LoopName | LoopFactory) -> str:
    return loop if isinstance(loop, str) else loop.__module__.partition(".")[0]
