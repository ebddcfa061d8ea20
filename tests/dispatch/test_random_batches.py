"""Random batches with badly behaved tools and listeners, against the host's promises.

A `World` holds the plan, the tools, the policy and the checks, and knows nothing of how its batches are
run. A driver opens a host and runs them. Set DSH_HOST_SEEDS for a longer run.
"""

import asyncio
import logging
import os
import random
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import anyio
import anyio.lowlevel
import anyio.to_thread
import pytest

from dsh_host import (
    Accept,
    Allow,
    Ask,
    Block,
    Cancel,
    Deny,
    Signal,
    Text,
    ToolCall,
    ToolError,
    ToolExecutionSuccess,
    ToolModelInput,
    open_host,
    tool,
)
from support import LOOPS, act, code, logged, make_tool, plugin, unless_it_hangs

SEEDS = int(os.environ.get("DSH_HOST_SEEDS", "60"))

# For each stage: what lets a call succeed, and what does not.
BEHAVIOURS = {
    "request": (["valid"], ["unknown", "invalid"]),
    "pre": (["pass", "swallow", "ask"], ["deny", "cancel", "raise", "junk", "rejected", "approver-raises"]),
    "guard": (["pass"], ["deny", "raise", "junk"]),
    "wrap": (["pass", "retry", "cached"], ["raise", "junk", "abort", "raise-after"]),
    "body": (["return", "swallow", "slow-clean-up"], ["raise", "exit", "group", "nan"]),
    "post": (["pass", "swallow", "replace"], ["block", "raise", "junk"]),
}


@dataclass(eq=False)
class Plan:
    """What one call will do, and what has become of it."""

    key: str
    run: Run
    pool: object
    tool: str
    safe: bool
    does: dict
    delays: dict
    earlier: list
    children: list = field(default_factory=list)
    cut_short: bool = False
    body_runs: int = 0
    results: list = field(default_factory=list)

    def request(self):
        name = "missing" if self.does["request"] == "unknown" else self.tool
        safe = [] if self.does["request"] == "invalid" else self.safe
        return ToolCall(self.key, name, {"key": self.key, "safe": safe})

    def fails_at(self, *stages):
        return any(self.does[stage] in BEHAVIOURS[stage][1] for stage in stages)


@dataclass(eq=False)
class Run:
    """One batch."""

    number: int
    agent: str | None
    start: int
    stop: str | None
    stop_delays: list
    signal: Signal | None = None
    plans: list = field(default_factory=list)
    observed: list = field(default_factory=list)
    ended: bool = False
    returned: object = None


class PassThrough:
    def describe(self, tools):
        return ToolModelInput([])

    async def execute(self, input):
        return await input.pipeline.run(input.calls, input.max_parallel_tool_calls)


class World:
    def __init__(self, seed, *, virtual_time=True):
        self.random = rng = random.Random(seed)
        self.virtual_time = virtual_time
        self.limit = rng.randint(1, 4)
        self.config = {"max_parallel_tool_calls": self.limit}
        self.faults = []
        self.plans = {}
        self.running, self.open = defaultdict(list), defaultdict(list)
        self.fickle, self.banned = None, set()
        self.hooks = [hook for hook in ("pre", "guard", "wrap", "post", "log") if rng.random() < 0.75]
        self.autoload = ["timeout"] if virtual_time and rng.random() < 0.7 else False
        self.runs = [self._plan_run(number) for number in range(rng.randint(1, 4))]

    # The plan.

    def _plan_run(self, number):
        rng = self.random
        stop = rng.choice([None, None, None, "signal", "cancel", "cancel", "both"])
        delays = [rng.randint(0, 12), *rng.choices([0, 0, 1], k=rng.randint(0, 3))]
        run = Run(number, rng.choice(["a", "a", "a", "b", None]), rng.randint(0, 6), stop, delays)
        if stop in ("signal", "both") or rng.random() < 0.3:
            run.signal = Signal()
        for index in range(rng.choice([0, 1, 1, 1, 2, 4, 8])):
            run.plans.append(self._plan_call(f"{number}.{index}", run, run.agent or run, run.plans[:], 0))
        return run

    def _plan_call(self, key, run, pool, earlier, depth):
        rng = self.random
        does = {
            stage: rng.choice(bad if rng.random() < 0.1 else good)
            if stage in ("request", "body", *self.hooks)
            else good[0]
            for stage, (good, bad) in BEHAVIOURS.items()
        }
        delays = {stage: rng.choice([0, 0, 0, 1, 2]) for stage in ("pre", "ask", "wrap", "post", "log")}
        delays["body"] = rng.randint(0, 5)
        name = rng.choice(["raw", "raw", "bare", "bare", "timed", "fickle", "plain"])
        plan = self.plans[key] = Plan(key, run, pool, name, rng.random() < 0.7, does, delays, earlier)
        if depth < 2 and name != "bare" and does["wrap"] != "retry" and rng.random() < 0.3:
            count = rng.randint(1, 4)
            plan.children = [self._plan_call(f"{key}.{n}", run, plan, [], depth + 1) for n in range(count)]
        return plan

    async def pause(self, ticks):
        if self.virtual_time and ticks:
            await anyio.sleep(ticks)
        for _ in range(self.random.randint(0, 2) + (0 if self.virtual_time else ticks)):
            await anyio.lowlevel.checkpoint()

    # Checks made on the way. They cannot raise, since the host would make a result of that.

    def expect(self, holds, plan, promise):
        if not holds:
            self.faults.append(f"{promise}: {plan.key} {plan.tool} {plan.does}")

    @contextmanager
    def working_on(self, execution):
        plan = self.plans[execution.arguments["key"]]
        self.expect(not plan.run.ended, plan, "started after its batch returned")
        try:
            yield plan
        finally:
            self.expect(not plan.run.ended, plan, "still running after its batch returned")

    def enter(self, plan, group):
        self.expect(all(plan.safe and other.safe for other in group), plan, "overlapped an exclusive call")
        behind = [other for other in plan.earlier if not (other.safe and plan.safe)]
        self.expect(all(other.results for other in behind), plan, "passed a barrier")
        group.append(plan)

    @contextmanager
    def in_body(self, key):
        plan = self.plans[key]
        pool = self.running[plan.pool]
        self.expect(not plan.fails_at("request", "pre", "guard"), plan, "a refused body ran")
        self.expect(not plan.cut_short, plan, "ran though its listener was cut short")
        if plan.tool != "plain":  # a thread starts a little after the last check
            self.expect(key not in self.banned, plan, "ran though a new guard refused it")
        self.enter(plan, pool)
        self.expect(len(pool) <= self.limit, plan, "over the pool's limit")
        plan.body_runs += 1
        try:
            yield plan
        finally:
            pool.remove(plan)
            self.expect(not (plan.results or plan.run.ended), plan, "the body outlived its result")

    # Tools.

    def define(self, name, execute, **fields):
        schema = {"type": "object", "properties": {"safe": {"type": "boolean"}}}
        return make_tool(name, execute, parameters=schema, is_concurrency_safe=lambda a: a["safe"], **fields)

    def tools(self):
        @tool(concurrency_safe=lambda args: args["safe"])
        async def bare(key: str, safe: bool) -> object:
            """A body that cannot read its signal."""
            return await self.body({"key": key}, None)

        timed = self.define("timed", self.body, timeout_ms=3000)
        return [bare, timed, self.define("raw", self.body), self.define("plain", self.plain_body)]

    async def body(self, args, context):
        with self.in_body(args["key"]) as plan:
            try:
                if plan.children:
                    async with anyio.create_task_group() as group:
                        for child in plan.children[1:]:
                            group.start_soon(self.nest, context, child)
                        await self.nest(context, plan.children[0])
                await self.pause(plan.delays["body"])
            except anyio.get_cancelled_exc_class():
                if plan.does["body"] == "slow-clean-up":
                    with anyio.CancelScope(shield=True):
                        await self.pause(2)
                if plan.does["body"] != "swallow":
                    raise
            return self.outcome(plan)

    async def nest(self, context, child):
        result = await context.call(child.request().name, child.request().arguments)
        self.expect(child.results == [result], child, "the nested result was not the one observed")

    def plain_body(self, args, context):
        with self.in_body(args["key"]) as plan:
            for child in plan.children:
                context.call_sync(child.request().name, child.request().arguments)
            return self.outcome(plan)

    def outcome(self, plan):
        faults = {
            "raise": KeyError("x"),
            "exit": SystemExit(1),
            "group": ExceptionGroup("", [ValueError("x")]),
            "nan": float("nan"),
        }
        return act(faults.get(plan.does["body"], plan.key))

    # Policy.

    def plugin(self):
        hooks = {
            "pre": {"tools_pre_execute": self.pre, "approval_request": self.approve},
            "wrap": {"tools_execute": self.wrap},
            "post": {"tools_post_execute": self.post},
            "log": {"tools_ptc_dispatch_log": self.log},
        }
        chosen = {name: hook for stage in self.hooks for name, hook in hooks.get(stage, {}).items()}
        return plugin(host_setup=self.set_up, tools_result=self.observe, **chosen)

    async def dawdle(self, plan, stage):
        try:
            await self.pause(plan.delays[stage])
        except anyio.get_cancelled_exc_class():
            plan.cut_short = True
            if plan.does[stage] != "swallow":
                raise

    def set_up(self, context):
        self.registry = context.tools
        if "guard" in self.hooks:
            context.tools.guard(self.guard)
        if self.random.random() < 0.25:
            context.tools.set_executor(PassThrough())
        self.replace_fickle()

    async def pre(self, execution, call_next):
        with self.working_on(execution) as plan:
            self.enter(plan, self.open[plan.pool])
            await self.dawdle(plan, "pre")
            if plan.does["pre"] in ("ask", "rejected", "approver-raises"):
                return Ask()
            answers = {"deny": Deny("no"), "cancel": Cancel(), "raise": OSError(), "junk": Allow}
            return act(answers.get(plan.does["pre"])) or await call_next()

    async def approve(self, request):
        with self.working_on(request.execution) as plan:
            await self.pause(plan.delays["ask"])
            return act({"ask": "allowed-once", "rejected": "rejected"}.get(plan.does["pre"], OSError()))

    def guard(self, execution):
        with self.working_on(execution) as plan:
            return act({"deny": "", "raise": OSError(), "junk": False}.get(plan.does["guard"]))

    async def wrap(self, execution, call_next):
        with self.working_on(execution) as plan:
            await self.dawdle(plan, "wrap")
            does, signal = plan.does["wrap"], Signal()
            answers = {"cached": ToolExecutionSuccess(plan.key), "raise": OSError(), "junk": "ok"}
            if does in answers:
                return act(answers[does])
            if does == "abort":
                signal.abort()
            if does == "retry":
                await call_next()
            result = await call_next(signal=signal) if does == "abort" else await call_next()
            return act(ToolError("late") if does == "raise-after" else result)

    async def post(self, execution, call_next):
        with self.working_on(execution) as plan:
            await self.dawdle(plan, "post")
            answers = {"replace": Accept([Text("new")]), "block": Block([]), "raise": OSError(), "junk": 1}
            return act(answers.get(plan.does["post"])) or await call_next()

    async def log(self, dispatch, call_next):
        with self.working_on(dispatch.execution) as plan:
            await self.pause(plan.delays["log"])
            return await call_next()

    def observe(self, execution, result):
        with self.working_on(execution) as plan:
            plan.results.append(result)
            if execution.parent is None:
                plan.run.observed.append(plan)
            if plan in self.open[plan.pool]:
                self.open[plan.pool].remove(plan)
            if plan.delays["post"] == 2:
                raise OSError

    def replace_fickle(self):
        async def execute(args, context):
            self.expect(self.fickle is dispose, self.plans[args["key"]], "a removed tool ran")
            return await self.body(args, context)

        if self.fickle:
            self.fickle()
        self.fickle = dispose = self.registry.register(self.define("fickle", execute))

    def change_registry(self):
        if self.plans and self.random.random() < 0.5:
            key = self.random.choice(list(self.plans))
            self.registry.guard(lambda execution: "banned" if execution.arguments["key"] == key else None)
            self.banned.add(key)
        else:
            self.replace_fickle()

    # For a driver.

    def arguments(self, run):
        """The keywords for `tools.execute`."""
        log = (1, run.number) if run.agent else None
        return {"calls": [plan.request() for plan in run.plans], "signal": run.signal, "log": log}

    def check(self, agents):
        assert self.faults == []
        for run in self.runs:
            assert run.observed == run.plans
            if run.returned is not None:
                returned = [(each.call_id, each.result) for each in run.returned.results]
                assert returned == [(plan.key, plan.results[0]) for plan in run.plans]
            if run.agent:
                self._check_log(run, agents[run.agent])
            for plan in run.plans:
                self._check_outcome(plan)
        assert all(len(plan.results) <= 1 for plan in self.plans.values())
        for agent in agents.values():
            started, ended = logged(agent, "tool/ptc-dispatch-start"), logged(agent, "tool/ptc-dispatch")
            assert sorted(each["subCallId"] for each in started) == sorted(e["subCallId"] for e in ended)
            assert all(self.plans[each["arguments"]["key"]].results for each in started)

    def _check_log(self, run, agent):
        asked = [each["callId"] for each in logged(agent, "tool/call") if each["step"] == run.number]
        assert asked == [plan.key for plan in run.plans]
        messages = [each["message"] for each in logged(agent, "tool/result") if each["step"] == run.number]
        answered = [(each["toolCallId"], each["isError"]) for each in messages]
        assert answered == [(plan.key, plan.results[0].is_error) for plan in run.plans]

    def _check_outcome(self, plan):
        (result,) = plan.results
        stages = [stage for stage in BEHAVIOURS if stage != "body" or plan.does["wrap"] != "cached"]
        assert plan.body_runs <= (2 if plan.does["wrap"] == "retry" else 1)
        assert not (
            plan.body_runs and code(result) == "ABORTED_BEFORE_DISPATCH" and plan.does["wrap"] != "abort"
        )
        if plan.fails_at(*stages) or plan.cut_short or (plan.does["pre"] == "ask" and not plan.run.agent):
            assert result.is_error, plan
        elif not (plan.run.stop or plan.tool in ("timed", "fickle") or plan.key in self.banned):
            assert (code(result), getattr(result, "value", None)) == ("ok", plan.key), result


async def cancel_by_scope(world, run, execute):
    async def cancel():
        await world.pause(run.stop_delays[0])
        scope.cancel()

    async with anyio.create_task_group() as group:
        with anyio.CancelScope() as scope:
            group.start_soon(cancel)
            await execute()
    assert scope.cancelled_caught or run.returned is not None


async def cancel_natively(world, run, execute):
    task, asked = asyncio.create_task(execute(), eager_start=True), False
    for delay in run.stop_delays:
        await world.pause(delay)
        asked |= task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() == asked, "the caller's cancellation was lost"
    if not asked:
        task.result()


async def drive(world, cancel):
    async def execute(run):
        try:
            run.returned = await (agents[run.agent] if run.agent else host).tools.execute(
                **world.arguments(run)
            )
        finally:
            run.ended = True

    async def abort(run):
        await world.pause(run.start + run.stop_delays[0])
        if run.number % 2:
            await anyio.to_thread.run_sync(run.signal.abort)
        run.signal.abort()

    async def launch(run):
        await world.pause(run.start)
        if run.stop in ("cancel", "both"):
            await cancel(world, run, partial(execute, run))
        else:
            await execute(run)

    settings = {"plugins": [world.plugin()], "config": world.config, "autoload": world.autoload}
    async with open_host(tools=world.tools(), **settings) as host:
        agents = {id: host.agent(id) for id in "ab"}
        async with anyio.create_task_group() as group:
            for run in world.runs:
                group.start_soon(launch, run)
                if run.stop in ("signal", "both"):
                    group.start_soon(abort, run)
            for _ in range(world.random.randint(0, 4)):
                await world.pause(world.random.randint(0, 4))
                world.change_registry()
        await world.pause(20)  # time for anything left behind to show itself
        world.check(agents)


DRIVERS = {
    "trio": lambda seed: LOOPS["trio"](partial(drive, World(seed), cancel_by_scope)),
    "asyncio-scope": lambda seed: LOOPS["asyncio"](partial(drive, World(seed), cancel_by_scope)),
    "asyncio-task": lambda seed: LOOPS["asyncio"](partial(drive, World(seed), cancel_natively)),
    "asyncio-stock-loop": lambda seed: asyncio.run(drive(World(seed, virtual_time=False), cancel_natively)),
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_call_gets_one_result_in_order_and_no_refused_body_runs(driver, caplog):
    caplog.set_level(logging.CRITICAL, "dsh_host")
    for seed in range(SEEDS):
        try:
            unless_it_hangs(DRIVERS[driver], seed)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    assert caplog.messages == []
