"""One scenario on one loop: load the plugin, drive it, unload it, and see what is left."""

import asyncio
import inspect
from collections import Counter
from functools import partial
from typing import Any

import anyio
import anyio.lowlevel
import attrs

from dsh_host.host import discovery
from dsh_host.host.host import hosting
from dsh_host.host.plugin import PluginHandle
from dsh_host.host.plugin_info import PluginInfo
from dsh_host.loop.current import current_loop
from dsh_host.testing.conformance.bench import Bench
from dsh_host.testing.conformance.judge import Judge, origin, raised
from dsh_host.testing.conformance.plan import Plan
from dsh_host.testing.conformance.scenarios import Scenario
from dsh_host.testing.virtual_time import trio_tasks
from dsh_host.values.errors import ConfigError, JsonSchemaError, PluginError, innermost

PLUGIN = "the plugin"


def instance_of(plugin: Any) -> object:
    """A class or a function makes a fresh plugin for each host."""
    return plugin() if isinstance(plugin, type | partial) or inspect.isroutine(plugin) else plugin


def info_of(candidate: discovery.Candidate) -> PluginInfo:
    if candidate.problem:
        raise PluginError(f'plugin "{candidate.name}" cannot be checked: {candidate.problem}')
    try:
        info = getattr(
            candidate.entry_point.load() if candidate.entry_point else candidate.plugin, "plugin_info", None
        )
    except Exception, SystemExit:  # loading it fails again, with the host's own words
        info = None
    return info if isinstance(info, PluginInfo) else PluginInfo()


async def run_trial(plan: Plan, scenario: Scenario, judge: Judge) -> bool:
    """Returns whether the plugin loaded. Raises `ConfigError` if what the author gave is of no use."""
    older_tasks = _tasks()
    host = None
    try:
        # Tolerance passes over the config's tables for other plugins.
        async with hosting((), (), plan.config, False, tolerant=True) as host:
            judge.scrub = host._config.scrub
            if not await _load_drive_and_unload(Bench(host, plan, judge), scenario):
                return False
    except Exception as error:
        if host is None or host._crashed_with is None:
            raise
        judge.record("keeps-host-up", PLUGIN, raised(error))
        return True
    judge.record("keeps-host-up", PLUGIN)
    for _ in range(10):  # a task that has been cancelled needs a moment to end
        await anyio.lowlevel.checkpoint()
    left = sorted(name for task, name in _tasks().items() if task not in older_tasks)
    judge.record(
        "leaves-no-task", PLUGIN, f"{left[0]} was still running after it had closed" if left else None
    )
    return True


async def _load_drive_and_unload(bench: Bench, scenario: Scenario) -> bool:
    judge, plugin = bench.judge, instance_of(bench.plan.plugin)
    await bench.furnish()
    for companion in [*map(instance_of, bench.plan.plugins), *_required(bench, plugin)]:
        await _load_companion(bench, companion)
    before = _registered(bench)
    bench.spy_on_newcomers()
    if (handle := await _load(bench, plugin)) is None:
        return False
    await scenario(bench)
    for report in handle.status.reports:
        judge.note(f"the plugin reported: {report}")
    try:
        with judge.running("closing"):
            await handle.aclose()
    except Exception as error:
        judge.record("unloads", PLUGIN, raised(error))
    else:
        left = ", ".join(_registered(bench) - before)
        judge.record("unloads", PLUGIN, f"it left {left}" if left else None)
    return True


def _required(bench: Bench, plugin: object) -> tuple[str, ...]:
    return info_of(discovery.given(plugin, bench.host._installed)).requires


async def _load_companion(bench: Bench, plugin: object) -> None:
    if not (isinstance(plugin, str) and bench.host._has_plugin(plugin)):
        for required in _required(bench, plugin):
            await _load_companion(bench, required)
        await bench.host.use(plugin)


async def _load(bench: Bench, plugin: object) -> PluginHandle | None:
    try:
        with bench.judge.running("host_setup"):
            handle = await bench.host.use(plugin, settings=bench.plan.settings)
    except PluginError as error:
        cause = innermost(error.__context__ or error)
        if type(cause) is ConfigError:  # the settings' fault, not the plugin's
            raise
        rule = "tool-schemas" if isinstance(cause, JsonSchemaError) else "loads"
        bench.judge.record(rule, PLUGIN, f"{error}{origin(cause)}")
        return None
    bench.judge.record("loads", PLUGIN)
    return handle


def _registered(bench: Bench) -> Counter[str]:
    scope = bench.agent._scope
    found = Counter(f'the tool "{name}"' for name in scope.layered)
    for kind, rules in attrs.asdict(scope.policy, recurse=False).items():
        found[f"one of the {kind.replace('_', ' ')}"] = len(rules)
    found["a restriction"] = len(scope._restrictions)
    found["an executor"] = sum(each._executor is not None for each in scope.chain())
    return found


def _tasks() -> dict[object, str]:
    if current_loop().name == "trio":
        return {task: task.name for task in trio_tasks()}
    return {task: getattr(task.get_coro(), "__qualname__", task.get_name()) for task in asyncio.all_tasks()}
