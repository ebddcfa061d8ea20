"""Stored sessions through a real host: what is stored when, recovery, and deferred approval."""

import errno
import json
from contextlib import nullcontext

import anyio
import pytest

from dsh_host import (
    Answer,
    ApprovalPending,
    Deny,
    JsonlStore,
    SessionConflict,
    SessionError,
    ToolBatchExecutionError,
    ToolModelInput,
    dump_event,
    load_event,
    open_host,
)
from support import bare_host, codes, listener, make_tool, note, on_both_loops, plugin


class MemoryStore:
    """The least that a store can be. `refuse(events)` may raise."""

    def __init__(self, events=(), refuse=lambda events: None):
        self.events, self.refuse, self.writes = list(events), refuse, []

    async def load(self, id):
        return self.events[:]

    async def append(self, id, events, *, expected_seq):
        await anyio.sleep(0.001)
        if expected_seq != len(self.events):
            raise SessionConflict("stale")
        self.refuse(events)
        self.events += events
        if events:
            self.writes.append([event.type for event in events])


def reply(*names, **arguments):
    uses = [
        {"type": "tool_use", "id": f"c{n}", "name": name, "input": arguments} for n, name in enumerate(names)
    ]
    return {"role": "assistant", "content": uses}


def texts(messages):
    return [block.get("content", block.get("text")) for block in messages[-1]["content"]]


def world(ran, approver="deferred", **options):
    async def body(args, context):
        ran.append(context.call_id)
        if context.name == "slow":
            await anyio.sleep(1)
            context.defer_context(note("noted"))
        return context.call_id

    tools = [
        make_tool("safe", body, is_concurrency_safe=True),
        make_tool("slow", body, is_concurrency_safe=True),
        make_tool("write", body),
        make_tool("ask", body, needs_approval=True, is_concurrency_safe=True),
    ]
    return bare_host(tools=tools, plugins=[plugin(approval_request=listener(approver))], **options)


async def take_step(agent, turn):
    async with agent.step("anthropic") as step:
        return await step.run(turn)


async def defer(store, turn, ran, prepare=lambda host: None):
    async with world(ran) as host, host.agent("a", session=store) as agent:
        prepare(host)
        with pytest.raises(ApprovalPending) as pending:
            await take_step(agent, turn)
    return pending.value.requests


@on_both_loops
async def test_one_call_takes_two_writes_and_its_marker_comes_before_its_body():
    store, seen = MemoryStore(), []

    async def body(args, context):
        seen.extend(event.type for event in store.events)

    async with bare_host(tools=[make_tool("t", body)]) as host, host.agent("a", session=store) as agent:
        await take_step(agent, reply("t"))
        assert store.writes == [["step/reply", "tool/call", "tool/dispatch"], ["tool/result"]]
    assert seen == store.writes[0]


@on_both_loops
async def test_a_safe_batch_shares_its_writes():
    store = MemoryStore()
    async with world([]) as host, host.agent("a", session=store) as agent:
        await take_step(agent, reply(*["safe"] * 100))
    assert len(store.writes) <= 12


@on_both_loops
async def test_a_streamed_result_is_stored_before_it_is_shown():
    store, stored = MemoryStore(), []
    async with (
        world([]) as host,
        host.agent("a", session=store) as agent,
        agent.step("anthropic") as step,
        step.stream(reply("safe", "slow")) as events,
    ):
        async for event in events:
            if type(event).__name__ == "CallFinished":
                stored += [sum(each.type == "tool/result" for each in store.events)]
    assert stored == [1, 2]


@on_both_loops
async def test_a_crash_after_any_event_leaves_one_truthful_result_for_each_call():
    whole, turn = MemoryStore(), reply("safe", "slow", "write", "safe")
    async with world([]) as host, host.agent("a", session=whole) as agent:
        await take_step(agent, turn)
    for kept in range(1, len(whole.events)):
        store, ran = MemoryStore(whole.events[:kept]), []
        marked = {each.data["callId"] for each in store.events if each.type == "tool/dispatch"}
        done = {each.data["message"]["toolCallId"] for each in store.events if each.type == "tool/result"}
        async with world(ran) as host, host.agent("a", session=store) as agent:
            assert not store.writes
            messages = await agent.resume()
            assert await agent.resume() == []
        assert not ran
        assert messages[0] == turn
        for id, text in zip(["c0", "c1", "c2", "c3"], texts(messages), strict=False):
            assert (id if id in done else "is unknown" if id in marked else "had no effect") in text
        for kind in ("tool/call", "tool/result"):
            assert sum(each.type == kind for each in store.events) == 4


async def test_the_next_step_recovers_and_numbering_goes_on(autojump_clock):
    whole = MemoryStore()
    async with world([]) as host, host.agent("a", session=whole) as agent:
        await take_step(agent, reply("write"))
    store = MemoryStore(whole.events[:-1])
    async with world([]) as host, host.agent("a", session=store) as agent:
        async with agent.step("anthropic") as step:
            assert "is unknown" in texts(step.recovered)[0]
            await step.run(reply("write"))
        assert [each.data["step"] for each in agent.session.of_type("tool/result")] == [1, 2]
        assert [len(each.result_messages) for each in agent.history()] == [1, 1]


@on_both_loops
async def test_a_deferred_call_waits_for_another_host_while_earlier_ones_drain():
    store, ran, turn = MemoryStore(), [], reply("slow", "ask", "safe", "ask", n=1)
    (request,) = await defer(store, turn, ran)
    assert (request.id, request.tool_name, request.arguments, ran) == ("c1", "ask", {"n": 1}, ["c0"])
    async with world(ran) as host, host.agent("a", session=store) as agent:
        assert agent.pending == [request]
        for attempt in (agent.resume, lambda: take_step(agent, turn)):
            with pytest.raises(ApprovalPending, match="c1"):
                await attempt()
        with pytest.raises(ApprovalPending, match="c3"):
            await agent.resume({"c1": "allowed-once"})
        with pytest.raises(SessionError, match='"c1" is not waiting'):
            await agent.resume({"c1": "allowed-once"})
        messages = await agent.resume({"c3": Answer("rejected", message="not today")})
        assert agent.pending == []
    assert sorted(ran) == ["c0", "c1", "c2"]
    assert texts(messages) == ["c0", "c1", "c2", 'Error: the user rejected tool "ask": not today', "noted"]
    assert sum(each.type == "tool/call" for each in store.events) == 4


async def test_deferral_needs_no_store():
    ran = []
    async with world(ran) as host, host.agent("a", keep_events=1) as agent:
        with pytest.raises(ApprovalPending):
            await take_step(agent, reply("safe", "safe", "ask"))
        assert texts(await agent.resume({"c2": "allowed-once"})) == ["c0", "c1", "c2"]


async def test_a_refusal_stands_even_for_a_call_that_would_not_ask(autojump_clock):
    store, ran = MemoryStore(), []
    await defer(store, reply("ask", "write"), ran)
    async with world(ran) as host, host.agent("a", session=store) as agent:
        await agent.resume({"c0": "allowed-once", "c1": "rejected"})
    assert ran == ["c0"]


@pytest.mark.parametrize("refuser", ["guard", "listener"])
async def test_policy_runs_again_on_resume(refuser, autojump_clock):
    store, ran = MemoryStore(), []
    await defer(store, reply("ask"), ran)
    async with world(ran) as host, host.agent("a", session=store) as agent:
        if refuser == "guard":
            host.tools.guard(lambda execution: "frozen")
        else:
            await host.use(plugin("freeze", tools_pre_execute=listener(Deny("frozen"))))
        assert texts(await agent.resume({"c0": "allowed-once"})) == ["Error: frozen"]
    assert not ran


async def test_a_tool_that_the_step_did_not_admit_is_not_reached_by_resuming(autojump_clock):
    store, ran = MemoryStore(), []
    await defer(
        store,
        reply("ask", "late"),
        ran,
        lambda host: host.tools.register(make_tool("late"), when=lambda _: False),
    )
    async with world(ran) as host, host.agent("a", session=store) as agent:
        host.tools.register(make_tool("late"))
        assert "unknown tool" in texts(await agent.resume({"c0": "allowed-once"}))[1]


@on_both_loops
async def test_two_hosts_that_resume_together_run_the_call_once():
    store, ran, outcomes = MemoryStore(), [], []
    await defer(store, reply("ask"), ran)

    async def resume():
        async with world(ran) as host, host.agent("a", session=store) as agent:
            try:
                outcomes.append(texts(await agent.resume({"c0": "allowed-once"})))
            except SessionConflict:
                outcomes.append("conflict")

    async with anyio.create_task_group() as both:
        both.start_soon(resume)
        both.start_soon(resume)
    assert ran == ["c0"]
    assert sorted(outcomes, key=str) == [["c0"], "conflict"]


async def test_redacted_arguments_are_never_run_from_the_log(tmp_path):
    store, ran = JsonlStore(tmp_path), []
    hide = lambda host: host.tools.redact(lambda text: text.replace("hunter2", "***"))  # noqa: E731
    await defer(store, reply("ask", "write", key="hunter2"), ran, hide)
    assert "hunter2" not in store.path_of("a").read_text()
    async with world(ran) as host, host.agent("a", session=store) as agent:
        assert all("were redacted" in text for text in texts(await agent.resume({"c0": "allowed-once"})))
    assert not ran


async def test_deferred_means_unavailable_outside_a_step_and_for_a_nested_call():
    async def outer(args, context):
        return (await context.call("ask")).error.info.code

    async with world([]) as host, host.agent("a") as agent:
        host.tools.register(make_tool("outer", outer))
        assert (await agent.tools.call("ask")).error.info.code == "APPROVAL_UNAVAILABLE"
        assert texts(await take_step(agent, reply("outer"))) == ["APPROVAL_UNAVAILABLE"]


async def test_deferral_passes_through_a_third_party_executor(autojump_clock):
    class OneByOne:
        def describe(self, tools):
            return ToolModelInput([])

        async def execute(self, input):
            async with input.pipeline.open_scheduler(1) as scheduler:
                for call in input.calls:
                    await scheduler.submit(call)
            return scheduler.batch

    store, ran = MemoryStore(), []
    await defer(store, reply("write", "ask", "write"), ran, lambda host: host.tools.set_executor(OneByOne()))
    async with world(ran) as host, host.agent("a", session=store) as agent:
        host.tools.set_executor(OneByOne())
        assert texts(await agent.resume({"c1": "allowed-once"})) == ["c0", "c1", "c2"]


async def test_nothing_resumes_under_another_root(tmp_path):
    store, other = JsonlStore(tmp_path / "log"), tmp_path / "other"
    other.mkdir()

    def rooted(root):
        return open_host(
            tools=[make_tool("ask", needs_approval=True)],
            plugins=[plugin(approval_request=listener("deferred"))],
            config={"plugins": {"fs": {"root": root}}},
            autoload=["fs"],
        )

    async with rooted(tmp_path) as host, host.agent("a", session=store) as agent:
        with pytest.raises(ApprovalPending):
            await take_step(agent, reply("ask"))
    before = store.path_of("a").read_bytes()
    async with rooted(other) as host, host.agent("a", session=store) as agent:
        with pytest.raises(SessionError, match=f"began with fs root {tmp_path}, and now it is {other}"):
            await agent.resume({"c0": "allowed-once"})
    assert store.path_of("a").read_bytes() == before


@on_both_loops
async def test_a_full_disk_stops_new_calls_and_keeps_the_results_that_exist():
    ran, full = [], [True]

    def refuse(events):
        if ran and full:
            raise OSError(errno.ENOSPC, "No space left on device")

    store = MemoryStore(refuse=refuse)
    config = {"max_parallel_tool_calls": 2}
    async with world(ran, config=config) as host, host.agent("a", session=store) as agent:
        async with agent.step("anthropic") as step:
            with pytest.raises(ToolBatchExecutionError) as failed:
                await step.run(reply("slow", "safe", "safe", "write"))
        assert failed.value.cause.errno == errno.ENOSPC
        assert codes(step.batch) == ["ok", "ok", "TOOL_NOT_STARTED", "TOOL_NOT_STARTED"]
        full.clear()
    assert sorted(ran) == ["c0", "c1"]
    assert store.events == list(agent.session.events)


@on_both_loops
async def test_a_cancelled_step_stores_every_result_first():
    store = MemoryStore()
    async with world([]) as host, host.agent("a", session=store) as agent:
        with anyio.move_on_after(0.5) as scope:
            await take_step(agent, reply("slow", "write"))
        assert scope.cancelled_caught
        stored = [each.data["error"]["code"] for each in store.events if each.type == "tool/result"]
    assert stored == ["ABORTED", "ABORTED_BEFORE_DISPATCH"]


async def test_a_file_has_one_writer_and_any_number_of_readers(tmp_path):
    async with world([]) as first, first.agent("a", session=JsonlStore(tmp_path)) as writer:
        await take_step(writer, reply("write"))
        async with world([]) as second, second.agent("a", session=JsonlStore(tmp_path)) as reader:
            assert reader.session.events == writer.session.events
            with pytest.raises(SessionConflict):
                await reader.resume()
        await take_step(writer, reply("write"))
    header, *events = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert (header["version"], len(events)) == (1, 8)


async def test_keep_events_bounds_the_memory_of_a_long_session():
    async with world([]) as host, host.agent("a", keep_events=10) as agent:
        await agent.session.append("approval/policy", {"policy": "never"})
        for _ in range(50):
            await take_step(agent, reply("safe"))
        await agent.session.append("test/done", {})
        assert len(agent.session.events) <= 20
        assert len(agent.session.of_type("tool/result")) <= 20
        assert agent.session.events[-1].seq == 101
        assert agent.session.of_type("approval/policy")


@pytest.mark.parametrize("keep", range(1, 12))
async def test_history_has_the_steps_that_keep_events_left_whole(keep):
    store = MemoryStore()
    async with world([]) as host, host.agent("a", session=store, keep_events=keep) as agent:
        turns = []
        for number in range(5):
            turns.append(await take_step(agent, reply("safe", "safe", n=number)))
            whole = sum(each.type == "step/reply" for each in agent.session.events)
            history = [each.turn_messages + each.result_messages for each in agent.history()]
            assert history == turns[len(turns) - whole :]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda events: events[:2] + events[3:5], "at event 2: expected event 2, not event 3"),
        (lambda events: events[::-1], "at event 0"),
        (lambda events: list(map(dump_event, events)), "must return a list of events"),
    ],
)
async def test_what_any_store_loads_is_checked(spoil, complaint):
    store = MemoryStore()
    async with world([]) as host:
        async with host.agent("a", session=store) as agent:
            await take_step(agent, reply("write", "write"))
        with pytest.raises(SessionError, match=complaint):
            await host.agent("a", session=MemoryStore(spoil(store.events))).resume()


async def test_mistakes_with_a_session_are_named_and_leave_nothing_behind():
    store, half = MemoryStore(), MemoryStore()
    half.claim = half.load
    async with world([]) as host:
        for wrong, complaint in [(JsonlStore, "not the class JsonlStore"), (half, "needs release")]:
            with pytest.raises(TypeError, match=complaint):
                host.agent("a", session=wrong)
        async with host.agent("a", session=store) as agent:
            with pytest.raises(TypeError, match="must map call ids"):
                await agent.resume(["c0"])
            for data in ("never", {"policy": "allow"}):
                with pytest.raises(ValueError, match="takes"):
                    await agent.session.append("approval/policy", data)
            with pytest.raises(ValueError, match="only the host"):
                await agent.session.append("approval/noted", {})
    assert store.events == []


async def test_a_logged_refusal_has_no_null_members():
    async with world([]) as host, host.agent("a") as agent:
        with pytest.raises(ApprovalPending):
            await take_step(agent, reply("ask", "write"))
        await agent.resume({"c0": "allowed-once", "c1": "rejected"})
        assert agent.session.of_type("step/resumed")[0].data["refused"] == {"c1": {"outcome": "rejected"}}


@pytest.mark.parametrize("own_id", [{}, {"id": "given"}])
async def test_only_a_call_with_no_id_of_its_own_goes_by_the_one_in_the_log(own_id):
    store, ran = MemoryStore(), []
    async with world(ran) as host:
        async with host.agent("a", session=store) as agent, agent.step("gemini") as step:
            with pytest.raises(ApprovalPending):
                await step.run({"role": "model", "parts": [{"functionCall": {"name": "ask", **own_id}}]})
            id = agent.pending[0].id
        texts = [dump_event(each).rpartition(',"crc"')[0] + "}" for each in store.events]
        for start in ('"calls":[{"id":', '"callId":'):
            texts = [text.replace(f'{start}"{id}"', f'{start}"other"') for text in texts]
        async with host.agent("a", session=MemoryStore(map(load_event, texts))) as agent:
            with pytest.raises(SessionError, match="does not match") if own_id else nullcontext():
                await agent.resume({"other": "allowed-once"})
    assert ran == ([] if own_id else ["other"])
