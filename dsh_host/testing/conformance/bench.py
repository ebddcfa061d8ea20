"""One host with the plugin in it, and the ways in which scenarios call it."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import attrs

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.executors import ResolvedToolSet
from dsh_host.contract.hookspecs import NextExecute
from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.dispatch.hooks import SPECS
from dsh_host.dispatch.stragglers import STRAGGLER_SECONDS
from dsh_host.host.agent import Agent
from dsh_host.host.host import Host
from dsh_host.loop.signal import Signal
from dsh_host.registry.registration import Registration
from dsh_host.registry.scope import Disposer
from dsh_host.testing.conformance.batches import EXECUTOR, EXECUTOR_RULES, judged_batch
from dsh_host.testing.conformance.guards import spy_on_guard, spy_on_rule
from dsh_host.testing.conformance.judge import Judge
from dsh_host.testing.conformance.listeners import Stopwatch, spy_on_listener
from dsh_host.testing.conformance.plan import Plan
from dsh_host.testing.conformance.probes import Probes
from dsh_host.testing.conformance.tools import valid_arguments
from dsh_host.testing.intercept import Contribution, Function, intercept
from dsh_host.testing.scripted import CallLike, as_calls
from dsh_host.values.errors import ToolActivationError


class Bench:
    def __init__(self, host: Host, plan: Plan, judge: Judge) -> None:
        self.host, self.plan, self.judge = host, plan, judge
        self.agent = host.agent("conformance", deps=plan.deps)
        self.probes = Probes(self._watch_body)
        self.tools: dict[str, ToolDefinition] = {}
        """The plugin's tools, and its executor's."""
        self.has_executor = False
        self._loop = host._runtime.loop
        self._numbers = itertools.count(1)
        self._bystanders: set[str | None] = set()

    async def furnish(self) -> None:
        """Add the suite's tools and listeners, and the author's tools."""
        for tool in [*self.probes.tools(), *self.plan.tools]:
            self.host.tools.register(tool)
        await self.host.use(self.probes)
        self.host.tools.guard(self.probes.guard)

    def spy_on_newcomers(self) -> None:
        """From now on, all that is added by a plugin not yet loaded is under test."""
        self._bystanders = {each.name for top in self.host._plugins._arrived for each in top._family()}
        intercept(self.host, self._spy, innermost=self.probes.name)
        scope = self.host._scope
        register, set_executor = scope.register, scope.set_executor

        def spied_register(registration: Registration) -> Disposer:
            if registration.plugin not in self._bystanders:
                name = self._adopt(registration.definition)
                if registration.when is not None:
                    when = Contribution(registration.plugin, "when", f"{name}.when", registration.when)
                    registration.when = spy_on_rule(when, self.judge)
            return register(registration)

        def spied_set_executor(executor: Any) -> Disposer:
            self.has_executor = True
            self.judge.expect(EXECUTOR, *EXECUTOR_RULES)
            return set_executor(executor)

        vars(scope).update(register=spied_register, set_executor=spied_set_executor)

    @property
    def has_background_tasks(self) -> bool:
        return any(each._lifetime._tasks for top in self.host._plugins._arrived for each in top._family())

    def _spy(self, part: Contribution) -> Function:
        if part.plugin in self._bystanders:
            return part.function
        if part.kind in SPECS:
            return spy_on_listener(part, self.judge, self._loop)
        return (spy_on_guard if part.kind == "guard" else spy_on_rule)(part, self.judge)

    def _adopt(self, tool: ToolDefinition) -> str:
        self.tools[tool.name] = tool
        self.judge.expect(tool.name, "tool-schemas", "tool-output")
        return tool.name

    async def _watch_body(self, execution: ToolExecution, call_next: NextExecute) -> ToolExecutionResult:
        name, tool = execution.name, execution.definition
        if self.has_executor and tool is not None and name not in self.agent._scope.layered:
            self._adopt(tool)
        if name not in self.tools or execution.signal.aborted:
            return await call_next()
        watch = Stopwatch(execution.signal, self._loop)
        try:
            with self.judge.running(name):
                result = await call_next()
        finally:
            watch.stop(self.judge, name, STRAGGLER_SECONDS, execution)
        if result.error is None:
            self.judge.record("tool-output", name)
        elif result.error.info and result.error.info.code == "INVALID_TOOL_OUTPUT":
            self.judge.record("tool-output", name, result.error.message, execution)
        elif result.error.raised and not issubclass(result.error.raised, OSError):
            self.judge.record("tool-output", name, f"it raised {result.error.message}", execution)
        return result

    @contextmanager
    def inner(self, **script: object) -> Iterator[None]:
        """Have the innermost listeners follow this script."""
        self.probes.script = script
        try:
            yield
        finally:
            self.probes.script = {}

    def expressed(self, calls: Sequence[CallLike]) -> list[ToolCall]:
        """Calls to the probes, as the executor takes them."""
        batch = as_calls(calls, f"probe{next(self._numbers)}_")
        return as_calls(self.plan.express(batch), f"{batch[0].id}_as") if self.plan.express else batch

    async def probe(self, *calls: CallLike, **options: Any) -> list[ToolExecutionResult]:
        """Run calls to the probes as one batch."""
        return await self.execute(self.expressed(calls), **options)

    async def execute(
        self,
        calls: Sequence[ToolCall],
        *,
        agentless: bool = False,
        signal: Signal | None = None,
        limit: int | None = None,
    ) -> list[ToolExecutionResult]:
        """Run one batch. If the executor breaks it, there are no results."""
        owner = self.host if agentless else self.agent
        calls = [attrs.evolve(call, id=f"{call.id}_{next(self._numbers)}") for call in calls]
        tool_set = await self._admitting(owner, [call.name for call in calls])
        pending = owner.tools.execute(
            calls,
            signal=signal,
            max_parallel_tool_calls=limit,
            tool_set=tool_set,
            log=None if agentless else (1, next(self._numbers)),
        )
        if self.has_executor:
            batch = await judged_batch(
                pending, calls, None if agentless else self.agent, self.probes, self.judge
            )
        else:
            batch = await pending
        return [each.result for each in batch.results] if batch else []

    async def supplied(self, **options: Any) -> list[ToolExecutionResult]:
        """Run the author's calls, one batch each."""
        return [result for call in self.plan.calls for result in await self.execute([call], **options)]

    async def generated(self, *, agentless: bool = False) -> None:
        """Put generated calls to policy. A preview runs no body, and passes through no executor."""
        owner = self.host if agentless else self.agent
        for tool in [*self.tools.values(), *self.plan.tools]:
            tool_set = await self._admitting(owner, [tool.name])
            for arguments in valid_arguments(tool, self.plan.seed):
                await owner.tools.preview(tool.name, arguments, tool_set=tool_set)

    async def _admitting(self, owner: Host | Agent, names: Sequence[str]) -> ResolvedToolSet | None:
        """Only a conditional tool needs a step's tool set, which might hide the probes."""
        with suppress(ToolActivationError):  # the spy on the condition has the fault
            if any(owner.tools.get(name) and not owner.tools.executable(name) for name in names):
                return await owner.tools.resolve(self.plan.model_selection)
        return None
