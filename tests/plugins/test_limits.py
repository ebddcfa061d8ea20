import gc
import weakref

import anyio
import pytest

from dsh_host import ConfigError, Signal, ToolError, ToolHints, Verdict, open_host
from dsh_host_limits import Budget, LimitsSettings
from dsh_host_limits.meters import Spending
from support import calls, code, codes, make_tool, on_both_loops, plugin


class Work:
    """Tools that take `seconds`, and a record of when each body started."""

    def __init__(self):
        self.starts, self.running, self.peak = [], 0, 0
        self.epoch = anyio.current_time()

    async def body(self, args, context):
        self.starts.append(round(anyio.current_time() - self.epoch, 3))
        self.running += 1
        self.peak = max(self.peak, self.running)
        try:
            await anyio.sleep(args.get("seconds", 0))
        finally:
            self.running -= 1

    def hosting(self, *tools, plugins=(), tables=None, **limits):
        own = [safe("a", self.body), safe("b", self.body), safe("timed", self.body, timeout_ms=1500)]
        config = {"plugins": {"limits": limits} | (tables or {})}
        autoload = ["limits", "retry", "timeout"]
        return open_host(tools=[*own, *tools], plugins=plugins, config=config, autoload=autoload)


def safe(name, body, **fields):
    return make_tool(name, body, is_concurrency_safe=True, **fields)


def slow(name="a", count=1):
    return [(name, {"seconds": 1})] * count


async def in_turn(scope, *names):
    return [code(await scope.tools.call(name)) for name in names]


async def at_once(scopes, name="a"):
    found = []

    async def call(scope):
        found.append(code(await scope.tools.call(name, {"seconds": 1})))

    async with anyio.create_task_group() as group:
        for scope in scopes:
            group.start_soon(call, scope)
    return sorted(found)


@on_both_loops
async def test_a_budget_is_shared_by_its_tools_and_kept_for_each_agent():
    async with Work().hosting(budgets=[{"tools": ["a", "tim*"], "calls": 2}]) as host:
        agent = host.agent("one")
        assert await in_turn(agent, "a", "timed", "a", "b") == ["ok", "ok", "BUDGET_EXHAUSTED", "ok"]
        assert await in_turn(host.agent("two"), "a") == ["ok"]
        preview = await agent.tools.preview("a")
    assert preview.verdicts == [Verdict("pre-execute", "limits", "deny", "budgets[0]")]
    assert preview.error.message == 'tool "a" is over its budget of 2 calls: do not call it again'


@on_both_loops
async def test_calls_that_were_all_approved_cannot_overshoot_a_host_wide_budget():
    async def approval_request():
        await anyio.sleep(1)
        return "allowed-once"

    work = Work()
    risky, approver = safe("risky", work.body, needs_approval=True), plugin(approval_request=approval_request)
    async with work.hosting(risky, plugins=[approver], budgets=[{"calls": 2, "per": "host"}]) as host:
        found = await at_once([host.agent(str(n)) for n in range(5)], "risky")
    assert (found, len(work.starts)) == (["BUDGET_EXHAUSTED"] * 3 + ["ok"] * 2, 2)


@on_both_loops
async def test_a_refused_call_costs_nothing_and_nobody_is_asked_once_the_budget_is_spent():
    answers = ["allowed-once", "allowed-once", "rejected"]

    async def approval_request():
        return answers.pop()

    work = Work()
    risky, approver = safe("risky", work.body, needs_approval=True), plugin(approval_request=approval_request)
    async with work.hosting(risky, plugins=[approver], budgets=[{"calls": 1}]) as host:
        agent = host.agent("a")
        host.tools.guard(lambda execution: "no" if execution.name == "b" else None)
        await agent.tools.preview("a")
        found = await in_turn(agent, "b", "nope", "risky", "risky", "risky")
    assert found == ["error", "UNKNOWN_TOOL", "APPROVAL_REJECTED", "ok", "BUDGET_EXHAUSTED"]
    assert answers == ["allowed-once"]


@on_both_loops
async def test_a_body_that_fails_is_charged_whatever_its_code():
    async def fail(args, context):
        raise ToolError("upstream says no", "RATE_LIMITED")

    async with Work().hosting(safe("fail", fail), budgets=[{"calls": 1}]) as host:
        assert await in_turn(host, "fail", "fail") == ["RATE_LIMITED", "BUDGET_EXHAUSTED"]


@on_both_loops
async def test_a_child_spends_its_parents_budget():
    async with Work().hosting(budgets=[{"calls": 2, "agents": ["worker-*"]}]) as host:
        lead = host.agent("lead")
        worker, other = host.agent("worker-1", parent=lead), host.agent("worker-2", parent=lead)
        for name in ("helper", "worker-3"):
            async with host.agent(name, parent=worker) as child:
                assert await in_turn(child, "a") == ["ok"]
        assert await in_turn(worker, "a") == ["BUDGET_EXHAUSTED"]
        assert await in_turn(other, "a", "a") + await in_turn(lead, "a", "a", "a") == ["ok"] * 5
        assert await in_turn(host, "a", "a", "a") == ["ok"] * 3


@on_both_loops
async def test_a_budget_per_turn_starts_again():
    reply = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "a", "input": {}}]}
    found = []
    async with Work().hosting(budgets=[{"calls": 1, "per": "turn"}]) as host:
        agent = host.agent("a")
        for ends_turn in (False, True, False):
            async with agent.step("anthropic") as step:
                await step.run(reply)
            found += codes(step.batch)
            if ends_turn:
                agent.end_turn()
    assert found == ["ok", "BUDGET_EXHAUSTED", "ok"]


@on_both_loops
async def test_limits_on_one_agent_bind_its_family_and_their_refusals_cost_the_host_nothing():
    async with Work().hosting(budgets=[{"calls": 3, "per": "host"}]) as host:
        lead = host.agent("lead")
        agent = host.agent("a", parent=lead)
        await agent.use("limits", settings={"caps": [{"calls": 1, "max_wait_ms": 0}]})
        assert await at_once([agent, host.agent("child", parent=agent)]) == ["CONCURRENCY_LIMITED", "ok"]
        assert await at_once([lead, lead]) == ["ok", "ok"]


@on_both_loops
async def test_an_agents_counts_go_with_it():
    def meters():
        gc.collect()
        return sum(isinstance(each, Spending) and each.limit is budget for each in gc.get_objects())

    budget = Budget(calls=1, per="turn")
    async with open_host(tools=[make_tool()], autoload=False) as host:
        await host.use("limits", settings=LimitsSettings(budgets=[budget]))
        async with host.agent("a") as agent:
            assert (await in_turn(agent, "t"), meters()) == (["ok"], 1)
        gone = weakref.ref(agent)
        del agent
        await anyio.sleep(1)
        assert (meters(), gone()) == (0, None)


@on_both_loops
async def test_a_rate_limit_waits_a_bounded_time_and_then_says_when_to_retry():
    work = Work()
    rate = {"calls": 2, "window_ms": 10_000, "max_wait_ms": 15_000}
    async with work.hosting(rates=[rate], budgets=[{"calls": 5}]) as host:
        batch = await host.tools.execute(calls(*"aaaaa"))
        assert codes(batch) == ["ok"] * 4 + ["RATE_LIMITED"]
        assert batch.results[4].result.text.endswith("rate limit of 2 calls in 10 s: retry in 20 s")
        await anyio.sleep(10)
        assert await in_turn(host, "a") == ["ok"]
    assert work.starts == [0, 0, 10, 10, 20]


@on_both_loops
async def test_a_wait_under_one_rate_limit_does_not_hold_up_other_tools():
    work = Work()
    rates = [{"calls": 3, "window_ms": 1000}, {"tools": ["a"], "calls": 1, "window_ms": 5000}]
    async with work.hosting(rates=rates) as host:
        assert codes(await host.tools.execute(calls(*"aab"))) == ["ok"] * 3
    assert work.starts == [0, 0, 5]


@on_both_loops
async def test_a_cap_queues_calls_in_order_across_agents():
    work = Work()
    async with work.hosting(caps=[{"calls": 2, "per": "host"}]) as host:
        assert await at_once([host.agent(str(n)) for n in range(5)]) == ["ok"] * 5
        order = [("a", {"seconds": seconds}) for seconds in (4, 1, 2, 0)]
        await host.tools.execute(calls(*order))
    assert (work.starts, work.peak) == ([0, 0, 1, 1, 2, 3, 3, 4, 6], 2)


@on_both_loops
async def test_a_rate_limit_holds_for_calls_that_a_cap_releases_together():
    work = Work()
    async with work.hosting(
        caps=[{"calls": 2}], rates=[{"tools": ["b"], "calls": 1, "window_ms": 500}]
    ) as host:
        await host.tools.execute(calls(*slow("a", 2), "b", "b"))
    assert work.starts == [0, 0, 1, 1.5]


@on_both_loops
async def test_a_cap_gives_up_after_its_longest_wait():
    async with Work().hosting(caps=[{"calls": 1, "max_wait_ms": 1500}], budgets=[{"calls": 3}]) as host:
        assert codes(await host.tools.execute(calls(*slow("a", 3)))) == ["ok", "ok", "CONCURRENCY_LIMITED"]
        assert await in_turn(host, "a", "a") == ["ok", "BUDGET_EXHAUSTED"]


WAITS = pytest.mark.parametrize(
    "limit", [{"caps": [{"calls": 1}]}, {"rates": [{"calls": 1, "window_ms": 1000}]}], ids=["cap", "rate"]
)


@WAITS
@on_both_loops
async def test_waiting_is_no_part_of_the_tools_timeout(limit):
    work = Work()
    async with work.hosting(**limit) as host:
        assert codes(await host.tools.execute(calls(*slow("timed", 3)))) == ["ok"] * 3
    assert work.starts == [0, 1, 2]


@WAITS
@pytest.mark.parametrize("by_signal", [True, False])
@on_both_loops
async def test_a_wait_that_is_cut_short_stops_at_once_and_costs_nothing(limit, by_signal):
    work, signal = Work(), Signal()

    async def abort():
        await anyio.sleep(0.25)
        signal.abort()

    async with work.hosting(budgets=[{"calls": 2}], **limit) as host, anyio.create_task_group() as group:
        group.start_soon(host.tools.execute, calls(*slow()))
        await anyio.sleep(0.25)
        if by_signal:
            group.start_soon(abort)
            assert code(await host.tools.call("a", signal=signal)) == "ABORTED_BEFORE_DISPATCH"
        else:
            with anyio.move_on_after(0.25):
                await host.tools.call("a")
        assert anyio.current_time() - work.epoch == pytest.approx(0.5)
        assert await in_turn(host, "a") == ["ok"]
    assert work.starts == [0, 1]


@pytest.mark.parametrize("route", ["nested", "child"])
@pytest.mark.parametrize("cap", [1, 2])
@on_both_loops
async def test_inner_calls_borrow_their_parents_slot_and_stay_under_the_cap(route, cap):
    async def fan_out(args, context):
        scope = context.agent if route == "nested" else host.agent("child", parent=context.agent)
        return codes(await scope.tools.execute(calls(*slow("a", 4))))

    work = Work()
    async with work.hosting(safe("fan_out", fan_out), caps=[{"calls": cap}]) as host:
        agent = host.agent("a")
        assert (await agent.tools.call("fan_out")).value == ["ok"] * 4
        await agent.tools.execute(calls(*slow("a", 3)))
    assert work.starts == ([0, 1, 2, 3, 4, 5, 6] if cap == 1 else [0, 0, 1, 1, 2, 2, 3])


async def test_a_plain_body_can_nest_calls_under_a_cap_of_one():
    def recurse(args, context):
        return context.call_sync("recurse", {"n": args["n"] - 1}).value + 1 if args["n"] else 0

    async with Work().hosting(safe("recurse", recurse), caps=[{"calls": 1, "max_wait_ms": 0}]) as host:
        assert (await host.tools.call("recurse", {"n": 3})).value == 3


@on_both_loops
async def test_each_attempt_of_a_retry_keeps_to_the_rate():
    work = Work()

    async def flaky(args, context):
        await work.body(args, context)
        raise ToolError("again", "TRANSIENT")

    tools = [safe("flaky", flaky, hints=ToolHints(idempotent=True))]
    async with work.hosting(*tools, tables={"retry": {}}, rates=[{"calls": 1, "window_ms": 5000}]) as host:
        await host.tools.call("flaky")
    assert work.starts == [0, 5, 10]


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"budget": []}, 'did you mean "budgets"'),
        ({"rates": [{"calls": 1}]}, "window_ms"),
        ({"caps": [{"calls": 0}]}, "calls"),
        ({"caps": [{"calls": 1, "tools": []}]}, "tools"),
        ({"caps": [{"calls": 1, "per": "turn"}]}, "per"),
    ],
)
async def test_a_bad_setting_stops_start_up(limits, words):
    with pytest.raises(ConfigError, match=words):
        async with Work().hosting(**limits):
            pass


async def test_a_limit_on_no_known_tool_is_reported_and_no_limits_means_no_listener():
    async with Work().hosting(caps=[{"calls": 1, "tools": ["a", "timde"]}]) as host:
        (report,) = [report for each in host.plugins for report in each.reports]
        assert report == '"timde" in plugins.limits.caps[0] names no known tool: did you mean "timed"?'
    async with Work().hosting() as host:
        assert [each.hooks for each in host.plugins if each.name == "limits"] == [["host_setup"]]
