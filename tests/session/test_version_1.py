"""Every release must open and resume version-1.jsonl, which is never changed.

Real runs wrote it: `python -m session.test_version_1 NEW_FILE`, from `tests`, repeats them.
"""

import os
import sys
from pathlib import Path

import pytest
import trio

from dsh_host import (
    Answer,
    ApprovalPending,
    GenericCallView,
    GenericResultView,
    Image,
    JsonlStore,
    Text,
    ToolOutput,
)
from dsh_host.session.shapes import HOST_EVENTS
from support import bare_host, calls, make_tool, note, plugin

FIXTURE = Path(__file__).with_name("version-1.jsonl")
ODD = {"big": 2**70, "text": "é \ud800"}


def world(ran):
    async def body(args, context):
        ran.append((context.name, args))
        match context.name:
            case "nest":
                return (await context.call("echo", {"n": 1})).value
            case "finish":
                context.defer_context(note("remember this"))
                context.conclude_turn()
            case "crash":
                os._exit(0)
        return args

    async def approve(request):
        return Answer("allowed-once", by="ops", always=True) if request.tool_name == "restart" else "deferred"

    def host_setup(context):
        context.tools.guard(lambda execution: "not today" if execution.name == "wipe" else None)
        context.tools.redact(lambda text: text.replace("hunter2", "***"))
        context.pin("region", "north")

    picture = ToolOutput(
        {}, lambda args, value: [Text("drawn"), Image("aGk=", "image/png")], lambda *_: {"n": 1}
    )
    cards = {
        "present_call": lambda args: GenericCallView("Draw"),
        "present_result": lambda args, result: GenericResultView("Drew"),
    }
    tools = [
        *(make_tool(name, body) for name in ("nest", "finish", "crash", "wipe")),
        *(make_tool(name, body, needs_approval=True) for name in ("restart", "deploy")),
        make_tool("echo", body, parameters={"type": "object", "properties": {"n": {"type": "integer"}}}),
        make_tool("draw", body, output=picture, **cards),
    ]
    return bare_host(tools=tools, plugins=[plugin(approval_request=approve, host_setup=host_setup)])


def reply(format, prefix, *wanted):
    planned = [(f"{prefix}{each.id}", each.name, each.arguments) for each in calls(*wanted)]
    match format:
        case "anthropic":
            uses = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in planned]
            return {"role": "assistant", "content": uses}
        case "gemini":
            parts = [{"functionCall": {"id": id, "name": name, "args": args}} for id, name, args in planned]
            return {"role": "model", "parts": parts}
        case "openai-chat":
            uses = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": args or "{}"}}
                for id, name, args in planned
            ]
            return {"role": "assistant", "tool_calls": uses}
    return [
        {"type": "function_call", "call_id": id, "name": name, "arguments": "{}"} for id, name, _ in planned
    ]


async def take_step(agent, format, prefix, *wanted):
    async with agent.step(format) as step:
        return await step.run(reply(format, prefix, *wanted))


async def record(path):
    async with world([]) as host, host.agent("main", session=JsonlStore.file(path)) as agent:
        await agent.session.append("approval/policy", {"policy": "ask"})
        await agent.session.append("acme/noted", ODD)
        await take_step(agent, "openai-chat", "a", ("echo", '{"n": "1"}'), ("echo", "{"), "missing", "wipe")
        await take_step(agent, "gemini", "b", "draw", "nest", ("echo", {"key": "hunter2"}), "restart")
        with pytest.raises(ApprovalPending):
            await take_step(agent, "openai-responses", "c", "deploy", "finish")
        await agent.resume({"cc0": Answer("rejected", by="ops", message="wait for review")})
        with pytest.raises(ApprovalPending):
            await take_step(agent, "anthropic", "d", "echo", ("deploy", {"big": 2**70}), "restart")
        await agent.tools.execute(calls("crash"), log=agent.next_position())


async def test_it_holds_every_kind_of_event():
    events = await JsonlStore.file(FIXTURE).load("main")
    assert len(events) == len(FIXTURE.read_text().splitlines()) - 1
    assert {each.type for each in events} == {*HOST_EVENTS, "approval/policy", "acme/noted"}
    assert events[1].data == ODD


async def test_it_opens_and_resumes_in_each_store(place, open_store):
    store, ran = open_store(place), []
    if isinstance(store, JsonlStore):
        store.path.mkdir()
        FIXTURE.copy(store.path_of("main"))
    else:
        await store.append("main", await JsonlStore.file(FIXTURE).load("main"), expected_seq=0)
    async with world(ran) as host, host.agent("main", session=store) as agent:
        chat, gemini, responses = agent.history()
        assert [each["content"][:12] for each in chat.result_messages[::3]] == ['{"n":1}', "Error: not t"]
        assert "***" in str(gemini.turn_messages)
        assert "aGk=" in str(gemini.result_messages)
        assert "wait for review" in responses.result_messages[0]["output"]
        assert [(each.id, each.tool_name) for each in agent.pending] == [("dc1", "deploy")]
        _, results = await agent.resume({"dc1": "allowed-once"})
    # `restart` did not ask, since the stored standing answer still covers it.
    assert ran == [("deploy", {"big": 2**70}), ("restart", {})]
    assert [each["content"] for each in results["content"]] == ["{}", f'{{"big":{2**70}}}', "{}"]
    stored = await store.load("main")
    outcomes = {
        each.data["message"]["toolCallId"]: each.data for each in stored if each.type == "tool/result"
    }
    assert len(outcomes) == sum(each.type == "tool/call" for each in stored) == 14
    assert outcomes["c0"]["error"]["code"] == "TOOL_OUTCOME_UNKNOWN"


if __name__ == "__main__":
    trio.run(record, sys.argv[1])
