"""Asks, and their answers."""

import anyio
import pytest

from dsh_host import Answer, Ask, Deny, Signal, TextSubject
from support import bare_host, calls, code, codes, listener, logged, make_tool, on_both_loops, plugin

RISKY = make_tool(needs_approval=True, subjects=lambda args: [TextSubject(args.get("to", ""))])


@pytest.mark.parametrize(
    ("answer", "expected", "text"),
    [
        ("allowed-once", "ok", "{}"),
        ("rejected", "APPROVAL_REJECTED", 'Error: the user rejected tool "t"'),
        (Answer("rejected", message="not now"), "APPROVAL_REJECTED", 'the user rejected tool "t": not now'),
        ("cancelled", "APPROVAL_CANCELLED", 'Error: approval for tool "t" was cancelled'),
        *[
            (unusable, "APPROVAL_UNAVAILABLE", "but no approval channel is available")
            for unusable in ("unavailable", "yes", True, None, OSError(), Answer("allowed-once", by=5))
        ],
    ],
)
async def test_only_an_approval_lets_the_call_run(answer, expected, text):
    async with bare_host(tools=[RISKY], plugins=[plugin(approval_request=listener(answer))]) as host:
        result = await host.agent("a").tools.call("t")
    assert code(result) == expected
    assert result.text.endswith(text)


async def test_an_answer_that_is_none_of_the_outcomes_is_logged(caplog):
    async with bare_host(tools=[RISKY], plugins=[plugin(approval_request=listener("allow"))]) as host:
        await host.agent("a").tools.call("t")
    assert 'plugin "policy" must return an Answer or one of' in caplog.text


async def test_an_ask_with_no_agent_is_denied():
    async with bare_host(tools=[RISKY], plugins=[plugin(approval_request=listener("allowed-once"))]) as host:
        assert "no agent to route it through" in (await host.tools.call("t")).text


async def test_the_log_pairs_the_ask_with_its_answer_and_leaves_out_the_display_reason():
    async def approve(request):
        return Answer("allowed-once", by=f"{request.agent.id} {request.call_id} {request.display_reason}")

    policy = plugin(tools_pre_execute=listener(Ask("why", "shown")), approval_request=approve)
    async with bare_host(tools=[make_tool()], plugins=[policy]) as host:
        agent = host.agent("a")
        await agent.tools.execute(calls("t"))
    asked, decided = (event.data for event in agent.session.events)
    assert asked == {"id": decided["id"], "toolName": "t", "callId": "c0", "reason": "why"}
    assert decided == {"id": asked["id"], "outcome": "allowed-once", "by": "a c0 shown"}


@on_both_loops
async def test_each_answer_binds_to_its_own_call():
    ran = []

    async def approve(request):
        await anyio.sleep(1)
        return "allowed-once" if request.execution.arguments["to"] == "A" else "rejected"

    send = make_tool(
        "t", lambda args, _: ran.append(args["to"]), needs_approval=True, is_concurrency_safe=True
    )
    async with bare_host(tools=[send], plugins=[plugin(approval_request=approve)]) as host:
        batch = await host.agent("a").tools.execute(calls(("t", {"to": "A"}), ("t", {"to": "B"})))
    assert (codes(batch), ran) == (["ok", "APPROVAL_REJECTED"], ["A"])


@pytest.mark.parametrize("answers_late", [False, True])
@on_both_loops
async def test_an_abort_ends_a_pending_approval_and_a_late_answer_is_ignored(answers_late):
    signal = Signal()

    async def approve():
        signal.abort()
        if not answers_late:
            await anyio.sleep_forever()
        return Answer("allowed-once", always=True)

    async with bare_host(tools=[RISKY], plugins=[plugin(approval_request=approve)]) as host:
        agent = host.agent("a")
        assert code(await agent.tools.call("t", signal=signal)) == "ABORTED_BEFORE_DISPATCH"
    assert [event.data.get("outcome") for event in agent.session.events] == [None, "cancelled"]


async def test_the_sessions_latest_policy_overrides_the_configured_one():
    approver = plugin(approval_request=listener("allowed-once"))
    async with bare_host(tools=[RISKY], plugins=[approver], config={"approval": "never"}) as host:
        agent = host.agent("a")
        assert code(await agent.tools.call("t")) == "APPROVAL_REJECTED"
        await agent.session.append("approval/policy", {"policy": "ask"})
        assert code(await agent.tools.call("t")) == "ok"


async def test_always_covers_the_same_subjects_in_the_same_session_and_never_a_guard():
    asked = []

    async def approve(request):
        asked.append((request.agent.id, request.execution.arguments["to"]))
        return Answer("allowed-once", always=True)

    async with bare_host(tools=[RISKY], plugins=[plugin(approval_request=approve)]) as host:
        one, two = host.agent("one"), host.agent("two")
        for agent, to in [(one, "A"), (one, "A"), (one, "B"), (two, "A")]:
            assert code(await agent.tools.call("t", {"to": to})) == "ok"
        host.tools.guard(lambda execution: "frozen")
        assert (await one.tools.call("t", {"to": "A"})).text == "Error: frozen"
    assert asked == [("one", "A"), ("one", "B"), ("two", "A")]
    assert len(logged(one, "approval/decided")) == 4


@pytest.mark.parametrize(
    ("needs_approval", "waived", "decision", "expected"),
    [
        (lambda args: False, False, None, "ok"),
        (lambda args: True, False, None, "APPROVAL_UNAVAILABLE"),
        (lambda args: 1 / 0, True, None, "error"),
        (True, True, None, "ok"),
        (True, "truthy", None, "APPROVAL_UNAVAILABLE"),
        (True, True, Ask(), "APPROVAL_UNAVAILABLE"),
        (True, True, Deny("no"), "error"),
    ],
)
async def test_a_waiver_lifts_only_the_tools_own_need(needs_approval, waived, decision, expected):
    plugins = [plugin(tools_pre_execute=listener(decision))] if decision else []
    async with bare_host(tools=[make_tool(needs_approval=needs_approval)], plugins=plugins) as host:
        host.tools.waive_approval(lambda execution: waived)
        assert code(await host.agent("a").tools.call("t")) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [*[(each, "UNKNOWN_TOOL") for each in ("remove", "replace", "shadow", "restrict")], ("guard", "error")],
)
async def test_what_was_approved_is_what_runs(change, expected):
    ran = []
    definition = make_tool("t", lambda *_: ran.append(1), needs_approval=True)

    async def approve():
        changes[change]()
        return "allowed-once"

    async with bare_host(plugins=[plugin(approval_request=approve)]) as host:
        agent, remove = host.agent("a"), host.tools.register(definition)
        changes = {
            "remove": remove,
            "replace": lambda: (remove(), host.tools.register(definition)),
            "shadow": lambda: agent.tools.register(definition),
            "restrict": lambda: agent.tools.restrict(allow=[]),
            "guard": lambda: host.tools.guard(lambda execution: "frozen"),
        }
        assert (code(await agent.tools.call("t")), ran) == (expected, [])
