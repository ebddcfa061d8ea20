"""No route out of a call carries a secret."""

import pytest

from dsh_host import (
    Accept,
    Answer,
    Ask,
    Block,
    GenericCallView,
    Resource,
    Text,
    ToolError,
    ToolErrorInfo,
    ToolExecutionFailure,
    ToolExecutionSuccess,
    ToolFailure,
    ToolOutput,
    to_json,
)
from support import act, answering, bare_host, calls, code, listener, logged, make_tool, note, plugin

SECRET = "hunter2"


def hide(text):
    return text.replace(SECRET, "***")


async def defers(args, context):
    context.defer_context(note(SECRET))


async def nests(args, context):
    return (await context.call("echo", {"key": SECRET})).value


@pytest.mark.parametrize(
    ("fields", "hooks"),
    [
        ({"execute": answering({SECRET: [f"a {SECRET}"]})}, {}),
        ({"execute": answering(ToolError(SECRET))}, {}),
        ({"execute": answering(KeyError(SECRET))}, {}),
        ({"execute": defers}, {}),
        ({"execute": nests}, {}),
        ({"output": ToolOutput({}, lambda *_: [Resource(SECRET, text=SECRET)])}, {}),
        ({"output": ToolOutput({}, presentation_meta=lambda *_: [SECRET])}, {}),
        ({"finalize_content": lambda *_: [Text(SECRET)]}, {}),
        ({"present_call": lambda _: GenericCallView(SECRET, raw_input={"k": SECRET})}, {}),
        ({}, {"tools_pre_execute": Ask(SECRET), "approval_request": Answer("rejected", message=SECRET)}),
        ({}, {"tools_execute": ToolExecutionSuccess(SECRET)}),
        ({}, {"tools_execute": ToolExecutionFailure(ToolFailure("x", ToolErrorInfo("N", "C", SECRET)))}),
        ({}, {"tools_post_execute": Accept(value=SECRET)}),
        ({}, {"tools_post_execute": Block([Text(SECRET)], [note(SECRET)])}),
    ],
)
async def test_a_secret_reaches_no_result_event_card_or_log(fields, hooks, caplog):
    seen = []

    async def review(result, call_next):
        seen.append(result)
        return await call_next()

    plugins = [
        plugin(**{hook: listener(answer) for hook, answer in hooks.items()}),
        plugin(
            "outer", tools_post_execute=review, tools_result=lambda execution: seen.append(execution.card)
        ),
    ]
    async with bare_host(tools=[make_tool(**fields), make_tool("echo")], plugins=plugins) as host:
        host.tools.redact(hide)
        agent = host.agent("a")
        batch = await agent.tools.execute(calls("t"), log=(1, 1))
    everything = str(to_json([batch, seen, agent.session.events])) + caplog.text
    assert SECRET not in everything
    assert "***" in everything


@pytest.mark.parametrize(
    "sent",
    ['{"k":"hunter2"}', r'{"k":"\u0068unter2"}', {"k": SECRET}, '{"k":"hunter2', '{"k":"hunter2","k":1}'],
)
async def test_logged_arguments_are_redacted_and_marked(sent):
    async with bare_host(tools=[make_tool()]) as host:
        host.tools.redact(hide)
        agent = host.agent("a")
        await agent.tools.execute(calls(("t", sent)), log=(1, 1))
    (data,) = logged(agent, "tool/call")
    assert data["redacted"]
    assert data["arguments"].startswith('{"k":"***')


async def test_the_body_gets_the_real_arguments_and_the_redacted_value_must_still_fit():
    output = ToolOutput({"type": "string", "pattern": "^[a-z0-9]+$"}, dialect="full")
    tools = [
        make_tool("t", lambda args, _: args["k"] == SECRET),
        make_tool("u", answering(SECRET), output=output),
    ]
    async with bare_host(tools=tools) as host:
        host.tools.redact(hide)
        assert (await host.tools.call("t", {"k": SECRET})).value is True
        assert "once redacted" in (await host.tools.call("u")).text


@pytest.mark.parametrize("hold", [None, lambda text: len(SECRET) - 1])
@pytest.mark.parametrize("size", [1, 3, 8, 100])
async def test_a_secret_split_across_progress_messages_is_caught(size, hold):
    text, seen = f"the key is {SECRET}, again {SECRET}", []

    async def body(args, context):
        for start in range(0, len(text), size):
            context.progress(text[start : start + size])

    watcher = plugin(tools_progress=lambda progress: seen.append(progress.message))
    async with bare_host(tools=[make_tool("t", body)], plugins=[watcher]) as host:
        host.tools.redact(hide, hold=hold)
        await host.tools.call("t")
    assert "".join(seen) == hide(text)


@pytest.mark.parametrize("fault", [ValueError(SECRET), SystemExit(SECRET), None])
@pytest.mark.parametrize("call", [("t", {"k": SECRET}), "value", "error", "progress", "context"])
async def test_a_redactor_that_fails_withholds_that_result_alone(call, fault, caplog):
    tools = [
        make_tool("t", answering(1)),
        make_tool("value", answering(SECRET)),
        make_tool("error", answering(KeyError(SECRET))),
        make_tool("progress", lambda args, context: context.progress(SECRET)),
        make_tool("context", defers),
    ]
    async with bare_host(tools=tools, plugins=[plugin(tools_progress=lambda: None)]) as host:
        host.tools.redact(lambda text: act(fault) if SECRET in text else text)
        agent = host.agent("a")
        batch = await agent.tools.execute(calls(call, "t"), log=(1, 1))
    assert [code(each.result) for each in batch.results] == ["REDACTION_FAILED", "ok"]
    assert SECRET not in str(to_json([batch, agent.session.events])) + caplog.text


async def test_a_preview_withholds_a_reason_that_cannot_be_redacted():
    async with bare_host(tools=[make_tool()]) as host:
        host.tools.guard(lambda execution: "the key is hunter2")
        host.tools.redact(lambda text: None)
        preview = await host.tools.preview("t")
    assert preview.outcome == "refuse"
    assert "hunter2" not in preview.error.message
