"""The pool, the barriers, nested calls and the log."""

from functools import partial

import anyio
import pytest

from dsh_host import (
    Text,
    ToolBatchExecutionError,
    ToolCall,
    ToolError,
    ToolOutput,
    to_json,
)
from dsh_host.session.log import Session
from support import answering, bare_host, calls, code, codes, logged, make_tool, note, on_both_loops, plugin


async def nap(args, context):
    """Sleep, and return when that began."""
    began = anyio.current_time()
    await anyio.sleep(args.get("for", 1))
    return began


NAPS = [make_tool("safe", nap, is_concurrency_safe=True), make_tool("alone", nap)]


def naps(plan):
    """Calls from text such as "safe:3 alone:1"."""
    return calls(*[(name, {"for": int(time)}) for name, time in (each.split(":") for each in plan.split())])


async def start_times(*batches, limit=2):
    """Run each `(tools, plan, delay)` at once. Gives the time at which each body began."""
    origin, times = anyio.current_time(), [None] * len(batches)

    async def run(index, tools, plan, delay):
        await anyio.sleep(delay)
        batch = await tools.execute(naps(plan), max_parallel_tool_calls=limit)
        times[index] = [round(each.result.value - origin) for each in batch.results]

    async with anyio.create_task_group() as group:
        for index, batch in enumerate(batches):
            group.start_soon(run, index, *batch)
    return times


@pytest.mark.parametrize(
    ("plan", "limit", "expected"),
    [
        ("", 2, []),
        ("safe:9 safe:1 safe:1 safe:1", 2, [0, 0, 1, 2]),
        ("safe:1 safe:1", 1, [0, 1]),
        ("safe:3 safe:1 alone:2 safe:1 safe:1", 5, [0, 0, 3, 5, 5]),
        ("safe:1 " * 11, None, [0] * 10 + [1]),
    ],
)
@on_both_loops
async def test_the_pool_rolls_and_an_exclusive_call_is_a_barrier(plan, limit, expected):
    async with bare_host(tools=NAPS) as host:
        assert await start_times((host.tools, plan, 0), limit=limit) == [expected]


@pytest.mark.parametrize(
    ("plans", "expected"),
    [
        (["safe:5 safe:3", "safe:1"], [[0, 0], [3]]),
        (["alone:5", "safe:1", "alone:1"], [[0], [5], [6]]),
        (["safe:5", "alone:1", "safe:1"], [[0], [5], [6]]),
        (["safe:3", "safe:9 safe:1"], [[0], [1, 3]]),
    ],
)
@on_both_loops
async def test_an_agents_batches_share_its_pool_and_barriers_first_come_first_served(plans, expected):
    async with bare_host(tools=NAPS) as host:
        tools = host.agent("a").tools
        assert await start_times(*[(tools, plan, delay) for delay, plan in enumerate(plans)]) == expected


@on_both_loops
async def test_other_agents_and_batches_with_no_agent_never_wait():
    async with bare_host(tools=NAPS) as host:
        owners = [host.agent("a"), host.agent("b"), host, host]
        assert await start_times(*[(each.tools, "alone:5", 0) for each in owners]) == [[0]] * 4


@pytest.mark.parametrize("classifier", [lambda args: 1, lambda args: 1 / 0, None])
@on_both_loops
async def test_only_exactly_true_makes_a_call_parallel(classifier):
    async with bare_host(tools=[make_tool("t", nap, is_concurrency_safe=classifier)]) as host:
        assert await start_times((host.tools, "t:1 t:1", 0)) == [[0, 1]]


@on_both_loops
async def test_results_commit_in_the_models_order_and_listeners_share_one_lane():
    seen = []

    async def slow(execution, call_next):
        seen.append(execution.call_id)
        await anyio.sleep(2)
        seen.append(execution.call_id)
        return await call_next()

    tools = [*NAPS, make_tool("raises", answering(OSError()), is_concurrency_safe=True)]
    async with bare_host(
        tools=tools, plugins=[plugin(tools_pre_execute=slow, tools_post_execute=slow)]
    ) as host:
        batch = await host.tools.execute(naps("safe:3 raises:0 safe:0"))
    assert codes(batch) == ["ok", "error", "ok"]
    assert seen[::2] == seen[1::2] == ["c0", "c1", "c2"] * 2


async def test_a_call_is_looked_up_just_before_it_starts():
    async def install(args, context):
        host.tools.register(make_tool("new"))

    async with bare_host(tools=[make_tool("install", install)]) as host:
        assert codes(await host.tools.execute(calls("new", "install", "new"))) == ["UNKNOWN_TOOL", "ok", "ok"]


@pytest.mark.parametrize("limit", [0, -1, 1.5, True, "2"])
async def test_a_bad_limit_is_refused_up_front(limit):
    async with bare_host() as host:
        with pytest.raises(ValueError, match="must be a positive integer"):
            await host.tools.execute([], max_parallel_tool_calls=limit)


async def test_a_conclusion_stops_nothing_and_ids_may_repeat():
    async def finish(args, context):
        context.defer_context(note(args["note"]))
        context.conclude_turn()

    async with bare_host(tools=[make_tool("t", finish)]) as host:
        batch = await host.tools.execute([ToolCall("same", "t", {"note": text}) for text in "ab"])
    assert (codes(batch), batch.concluded) == (["ok", "ok"], True)
    assert batch.additional_contexts == [note("a"), note("b")]


async def test_the_log_holds_content_meta_and_error_but_never_the_value():
    output = ToolOutput({}, lambda *_: [Text("shown")], lambda *_: {"m": 1})
    tools = [
        make_tool("t", answering("value"), output=output),
        make_tool("no", answering(ToolError("x", "X"))),
    ]
    async with bare_host(tools=tools) as host:
        agent = host.agent("a")
        await agent.tools.call("t")
        await agent.tools.execute(calls(("t", "{ }"), "no"), log=(2, 3))
    call, result, _, failed = to_json(agent.session.events)
    assert call["data"] == {"turn": 2, "step": 3, "callId": "c0", "name": "t", "arguments": "{ }"}
    message = {
        "id": result["data"]["message"]["id"],
        "role": "tool",
        "source": {"kind": "tool", "callId": "c0"},
        "toolCallId": "c0",
        "content": [{"type": "text", "text": "shown"}],
        "isError": False,
    }
    assert result == {
        "type": "tool/result",
        "seq": 1,
        "time": result["time"],
        "data": {"turn": 2, "step": 3, "message": message, "meta": {"m": 1}},
        "surfaceOp": "append",
        "sourceEventSeqs": [0],
    }
    assert (failed["data"]["error"], failed["sourceEventSeqs"]) == ({"name": "ToolError", "code": "X"}, [2])


@pytest.mark.parametrize(
    ("plan", "failing_seq", "committed", "elapsed"),
    [("alone:1", 0, 0, 0), ("alone:1", 1, 0, 1), ("safe:1 safe:2 safe:5 alone:9", 4, 1, 5)],
)
@on_both_loops
async def test_a_failed_log_write_drains_the_batch_and_invents_no_result(
    plan, failing_seq, committed, elapsed, monkeypatch
):
    record = Session.record

    def failing(self, *args, **keywords):
        if len(self.events) == failing_seq:
            raise OSError("disk full")
        return record(self, *args, **keywords)

    monkeypatch.setattr(Session, "record", failing)
    async with bare_host(tools=NAPS) as host:
        agent, began = host.agent("a"), anyio.current_time()
        with pytest.raises(ToolBatchExecutionError) as caught:
            await agent.tools.execute(naps(plan), log=(1, 1))
        assert anyio.current_time() - began == elapsed
        assert (str(caught.value.cause), codes(caught.value.partial)) == ("disk full", ["ok"] * committed)
        assert code(await agent.tools.call("alone")) == "ok"


@pytest.mark.parametrize("route", ["context", "thread", "agent"])
@on_both_loops
async def test_a_nested_call_meets_policy_is_logged_and_passes_on_its_context(route):
    seen = []

    async def inner(args, context):
        context.defer_context(note("inner"))
        context.conclude_turn()

    async def outer(args, context):
        call = context.call if route == "context" else context.agent.tools.call
        return [code(await call(name)) for name in ("inner", "denied")]

    def plain(args, context):
        return [code(context.call_sync(name)) for name in ("inner", "denied")]

    tools = [make_tool("outer", plain if route == "thread" else outer), make_tool("inner", inner)]
    async with bare_host(tools=[*tools, make_tool("denied")], config={"max_parallel_tool_calls": 1}) as host:
        host.tools.guard(lambda execution: seen.append(execution) or {"denied": "no"}.get(execution.name))
        agent = host.agent("a")
        batch = await agent.tools.execute(calls("outer"))
    assert batch.results[0].result.value == ["ok", "error"]
    assert (batch.additional_contexts, batch.concluded) == ([note("inner")], True)
    assert [(each.parent, each.root_call_id) for each in seen[1:]] == [(seen[0].token, "c0")] * 2
    events = [
        (each["parentCallId"], each["name"], each["isError"]) for each in logged(agent, "tool/ptc-dispatch")
    ]
    assert events == [("c0", "inner", False), ("c0", "denied", True)]


@on_both_loops
async def test_a_safe_tool_cannot_call_an_exclusive_one():
    async def outer(args, context):
        return (await context.call("alone")).text

    async with bare_host(tools=[*NAPS, make_tool("t", outer, is_concurrency_safe=True)]) as host:
        assert 'safe tool "t" cannot call exclusive tool "alone"' in (await host.tools.call("t")).value


@on_both_loops
async def test_a_nested_call_left_in_another_task_ends_before_its_parent_does():
    ended = []

    async def outer(args, context):
        group.start_soon(partial(context.call, "alone", {"for": 99}))
        await anyio.sleep(1)

    observer = plugin(tools_result=lambda execution, result: ended.append((execution.name, code(result))))
    async with (
        bare_host(tools=[*NAPS, make_tool("t", outer)], plugins=[observer]) as host,
        anyio.create_task_group() as group,
    ):
        await host.tools.call("t")
        assert ended == [("alone", "ABORTED"), ("t", "ok")]


@on_both_loops
async def test_a_call_from_a_task_that_outlives_its_body_never_crosses_a_barrier():
    ended = []

    async def later():
        await anyio.sleep(1)
        await agent.tools.call("safe", {"for": 9})

    async def spawn(args, context):
        group.start_soon(later)

    tools = [*NAPS, make_tool("spawn", spawn, is_concurrency_safe=True)]
    observer = plugin(tools_result=lambda execution, result: ended.append((execution.name, code(result))))
    async with bare_host(tools=tools, plugins=[observer]) as host, anyio.create_task_group() as group:
        agent = host.agent("a")
        await agent.tools.execute(naps("safe:3 spawn:0 alone:2"))
    assert ended == [("safe", "ok"), ("safe", "ABORTED"), ("spawn", "ok"), ("alone", "ok")]
