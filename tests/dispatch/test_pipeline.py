"""One call: its stages, and what each kind of fault does to it."""

import asyncio
import contextvars
import sys
from pathlib import Path

import anyio
import pytest

from dsh_host import (
    Accept,
    Allow,
    Ask,
    Block,
    Cancel,
    ClosedError,
    Deny,
    Image,
    PathSubject,
    Progress,
    Signal,
    Text,
    TextSubject,
    ToolError,
    ToolErrorInfo,
    ToolExecutionFailure,
    ToolExecutionSuccess,
    ToolFailure,
    ToolHints,
    ToolOutput,
    Verdict,
    to_json,
)
from support import (
    act,
    answering,
    bare_host,
    calls,
    code,
    listener,
    logged,
    make_tool,
    note,
    on_both_loops,
    plugin,
)


async def run(definition=None, arguments=None, config=None, **hooks):
    async with bare_host(tools=[definition or make_tool()], plugins=[plugin(**hooks)], config=config) as host:
        return await host.agent("a").tools.call("t", arguments)


ALL = "pre guard wrap body project post finalize result"
REFUSED = "project post finalize result"


@pytest.mark.parametrize(
    ("faults", "route", "expected"),
    [
        ({}, ALL, "ok"),
        ({"arguments": {"x": {1}}}, "finalize result", "error"),
        ({"arguments": "[]"}, REFUSED, "INVALID_ARGS"),
        ({"name": "other"}, "post result", "UNKNOWN_TOOL"),
        ({"aborted": True}, "finalize result", "ABORTED_BEFORE_DISPATCH"),
        ({"pre": OSError()}, "pre finalize result", "error"),
        ({"pre": Deny("no", ToolErrorInfo("Policy", "NO"))}, f"pre {REFUSED}", "NO"),
        ({"pre": Cancel()}, f"pre {REFUSED}", "ABORTED_BEFORE_DISPATCH"),
        ({"pre": Ask()}, f"pre {REFUSED}", "APPROVAL_UNAVAILABLE"),
        ({"guard": OSError()}, "pre guard finalize result", "error"),
        ({"guard": ""}, f"pre guard {REFUSED}", "error"),
        ({"wrap": OSError()}, "pre guard wrap finalize result", "error"),
        ({"wrap": ToolExecutionSuccess({1})}, "pre guard wrap finalize result", "INVALID_TOOL_OUTPUT"),
        ({"body": ToolError("x", "MINE")}, ALL, "MINE"),
        ({"body": {1}}, ALL, "INVALID_TOOL_OUTPUT"),
        ({"project": OSError()}, "pre guard wrap body project finalize result", "error"),
        ({"post": OSError()}, ALL, "error"),
        ({"finalize": OSError()}, ALL, "error"),
        ({"finalize": "text"}, ALL, "error"),
        ({"result": OSError()}, ALL, "ok"),
        ({"result": SystemExit()}, ALL, "ok"),
        ({"result": asyncio.CancelledError()}, ALL, "ok"),
    ],
)
@on_both_loops
async def test_each_outcome_takes_its_route(faults, route, expected):
    seen, signal = [], Signal()

    def stage(name):
        seen.append(name)
        return act(faults.get(name))

    def waterfall(name):
        async def listen(call_next):
            return stage(name) or await call_next()

        return listen

    async def body(args, context):
        return stage("body")

    rewriters = {f"{name}_content": lambda *_, name=name: stage(name) for name in ("project", "finalize")}
    policy = plugin(
        tools_pre_execute=waterfall("pre"),
        tools_execute=waterfall("wrap"),
        tools_post_execute=waterfall("post"),
        tools_result=lambda: stage("result"),
    )
    if "aborted" in faults:
        signal.abort()
    async with bare_host(tools=[make_tool("t", body, **rewriters)], plugins=[policy]) as host:
        host.tools.guard(lambda execution: stage("guard"))
        result = await host.agent("a").tools.call(
            faults.get("name", "t"), faults.get("arguments"), signal=signal
        )
    assert (" ".join(seen), code(result)) == (route, expected)


@pytest.mark.parametrize("answer", [None, True, "allow", {"kind": "allow"}, Allow, Deny(None), Accept()])
async def test_an_answer_that_is_no_decision_fails_the_call_even_if_an_outer_listener_catches_it(answer):
    ran = []

    async def forgiving(call_next):
        with pytest.raises(ToolError):
            await call_next()
        return Allow()

    plugins = [plugin("inner", tools_pre_execute=listener(answer)), plugin(tools_pre_execute=forgiving)]
    async with bare_host(tools=[make_tool("t", lambda *_: ran.append(1))], plugins=plugins) as host:
        assert 'plugin "inner" returned' in (await host.tools.call("t")).text
    assert not ran


@pytest.mark.parametrize(
    ("hook", "answer", "message"),
    [
        ("tools_execute", "ok", "not a result"),
        ("tools_execute", ToolExecutionFailure(ToolFailure("x"), meta={1}), "must be losslessly JSON"),
        ("tools_execute", ToolExecutionFailure(ToolFailure("x"), ["text"]), "must hold blocks"),
        ("tools_post_execute", Allow(), "not Accept or Block"),
        ("tools_post_execute", Accept("text"), "must be a list of blocks"),
        ("tools_post_execute", Accept([Text(5)]), "Text.text must be a string"),
        ("tools_post_execute", Accept([], None), "cannot replace both value and content"),
        ("tools_post_execute", Accept(additional_contexts=["x"]), "must be a UserMessage"),
        ("tools_post_execute", Block([]), "tool result blocked by post-execute policy"),
        ("tools_post_execute", Block([Text("a"), Image("", "image/png")]), "a\n[image content]"),
    ],
)
async def test_a_listener_that_fails_the_call_says_why(hook, answer, message):
    assert message in (await run(**{hook: listener(answer)})).error.message


COUNTED = ToolOutput({"type": "integer"}, lambda args, n: [Text(f"n={n}")], lambda args, n: {"n": n})


@pytest.mark.parametrize(
    ("hooks", "expected"),
    [
        ({}, (1, "projected", {"n": 1})),
        ({"tools_post_execute": Accept([Text("new")])}, (1, "new", {"n": 1})),
        ({"tools_post_execute": Accept(value=2)}, (2, "n=2", {"n": 2})),
        ({"tools_execute": ToolExecutionSuccess(3, [Text("ignored")], "too")}, (3, "projected", {"n": 3})),
    ],
)
async def test_a_replaced_value_is_rendered_again_and_replaced_content_keeps_it(hooks, expected):
    counter = make_tool("t", answering(1), output=COUNTED, project_content=lambda *_: [Text("projected")])
    result = await run(counter, **{hook: listener(answer) for hook, answer in hooks.items()})
    assert (result.value, result.text, result.meta) == expected


async def test_a_replaced_value_may_be_null_but_must_fit_and_cannot_mend_a_failure():
    assert (await run(tools_post_execute=listener(Accept(value=None)))).value is None
    counter = make_tool("t", answering(1), output=COUNTED)
    assert code(await run(counter, tools_post_execute=listener(Accept(value="x")))) == "INVALID_TOOL_OUTPUT"
    failed = await run(make_tool("t", answering(OSError())), tools_post_execute=listener(Accept(value=1)))
    assert failed.error.message == "tools/post-execute cannot replace the value of a failed result"


async def test_an_authored_failure_is_kept_as_it_is():
    authored = ToolExecutionFailure(ToolFailure("m", ToolErrorInfo("N", "C")), [Text("c")], [1], [note("n")])
    assert await run(tools_execute=listener(authored)) == authored


@pytest.mark.parametrize(
    ("returned", "decision", "contexts", "concludes"),
    [
        (1, Accept(additional_contexts=[note("post")]), ["body", "wrap", "post"], True),
        (1, Accept(value=2), ["body", "wrap"], True),
        (OSError(), Accept(), ["body"], False),
        (1, Block([], [note("post")]), ["post"], False),
        (1, OSError(), [], False),
    ],
)
async def test_contexts_keep_their_order_and_only_a_success_concludes(
    returned, decision, contexts, concludes
):
    async def body(args, context):
        context.defer_context(note("body"))
        context.conclude_turn()
        return act(returned)

    async def wrap(call_next):
        result = await call_next()
        return result if result.is_error else ToolExecutionSuccess(1, additional_contexts=[note("wrap")])

    result = await run(make_tool("t", body), tools_execute=wrap, tools_post_execute=listener(decision))
    assert (result.additional_contexts, result.concludes_turn) == (list(map(note, contexts)), concludes)


class Unprintable(Exception):
    def __str__(self):
        raise OSError


@pytest.mark.parametrize(
    ("returned", "expected", "text"),
    [
        (KeyError("x"), "error", "Error: KeyError: 'x'"),
        (ToolError("no luck"), "error", "Error: no luck"),
        (Unprintable(), "error", "<unprintable thrown value>"),
        (SystemExit(3), "error", "Error: SystemExit: 3"),
        (StopIteration(), "error", "StopIteration"),
        (asyncio.CancelledError(), "error", "CancelledError"),
        (ExceptionGroup("outer", [ToolError("inner", "INNER")]), "INNER", "Error: inner"),
        ({"avg": float("nan")}, "INVALID_TOOL_OUTPUT", '"value.avg" is nan'),
        ({"rows": [{1}]}, "INVALID_TOOL_OUTPUT", '"value.rows[0]" has the type set'),
        ("ok \ud83d", "ok", "ok \ufffd"),
        (ToolError("bad \ud83d"), "error", "bad \ufffd"),
        ((2**70, -0.0, "é"), "ok", f'[{2**70},-0.0,"é"]'),
    ],
    ids=lambda value: type(value).__name__,
)
@on_both_loops
async def test_whatever_a_body_returns_or_raises_the_model_can_read_it(returned, expected, text):
    for body in (answering(returned), lambda *_: act(returned)):
        result = await run(make_tool("t", body))
        assert code(result) == expected
        assert text.encode() in result.text.encode()


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (ToolOutput({"type": "string"}), '"value" must be a string'),
        (ToolOutput({}, lambda *_: 1 / 0), "output.render failed: ZeroDivisionError"),
        (ToolOutput({}, lambda *_: "text"), "output.render failed: TypeError"),
        (ToolOutput({}, presentation_meta=lambda *_: 1 / 0), "output.presentationMeta failed"),
        (ToolOutput({}, presentation_meta=lambda *_: {1}), "presentationMeta returned non-lossless JSON"),
    ],
)
async def test_a_broken_output_declaration_is_named(output, message):
    result = await run(make_tool(output=output))
    assert code(result) == "INVALID_TOOL_OUTPUT"
    assert message in result.text


async def test_an_unexpected_exception_goes_to_logging_and_mask_errors_hides_it_from_the_model(caplog):
    result = await run(make_tool("t", answering(KeyError("dsn"))), config={"mask_errors": True})
    (record,) = caplog.records
    assert "dsn" not in str(to_json(result))
    assert result.error.message in record.message
    assert record.exc_info[0] is KeyError
    deliberate = await run(make_tool("t", answering(ToolError("shown"))), config={"mask_errors": True})
    assert deliberate.text == "Error: shown"


async def test_nobody_can_change_a_call_or_its_result():
    seen = []
    result = await run(
        arguments={"a": [1]}, tools_result=lambda execution, result: seen.extend([execution, result])
    )
    execution, observed = seen
    assert observed is result
    for change in (execution.arguments["a"].clear, result.value.clear, result.content.clear):
        with pytest.raises(TypeError, match="read-only"):
            change()
    with pytest.raises(AttributeError):
        execution.name = "other"


async def test_the_hosts_listeners_wrap_an_ancestors_which_wrap_the_agents_own():
    seen = []

    def named(name):
        async def pre(call_next):
            seen.append(name)
            return await call_next()

        return plugin(name, tools_pre_execute=pre, tools_result=lambda: seen.append(name))

    async with bare_host(tools=[make_tool()], plugins=[named("first"), named("second")]) as host:
        parent = host.agent("parent")
        child = host.agent("child", parent=parent)
        for agent in (child, parent, host.agent("stranger")):
            await agent.use(named(agent.id))
        await child.tools.call("t")
    assert seen == ["second", "first", "parent", "child"] * 2


async def test_a_saved_call_next_or_context_is_useless_once_the_call_has_ended():
    saved = []

    async def body(args, context):
        saved.append(context)

    async def wrap(call_next):
        saved.append(call_next)
        return await call_next()

    async with bare_host(tools=[make_tool("t", body)], plugins=[plugin(tools_execute=wrap)]) as host:
        await host.tools.call("t")
        call_next, context = saved
        for late in (call_next, lambda: context.call("t"), context.conclude_turn):
            with pytest.raises(ClosedError):
                await late()
    assert len(saved) == 2


@pytest.mark.parametrize("names", [["t"], ["t", "t", "plain", "t"]])
@on_both_loops
async def test_a_call_sees_the_callers_context_variables_and_its_own_but_no_others(names):
    variable = contextvars.ContextVar("variable")

    async def pre(execution, call_next):
        variable.set(f"{variable.get()} {execution.call_id}")
        return await call_next()

    async def body(args, context):
        await anyio.sleep(1)
        seen = variable.get()
        variable.set("leaked")
        return seen

    tools = [make_tool("t", body, is_concurrency_safe=True), make_tool("plain", lambda *_: variable.get())]
    async with bare_host(tools=tools, plugins=[plugin(tools_pre_execute=pre)]) as host:
        variable.set("caller")
        batch = await host.tools.execute(calls(*names))
    assert [each.result.value for each in batch.results] == [f"caller c{n}" for n in range(len(names))]
    assert variable.get() == "caller"


async def test_verdicts_name_who_decided_in_the_log_and_never_to_the_model():
    async def relay(call_next):
        return await call_next()

    plugins = [
        plugin("asker", tools_pre_execute=listener(Ask(rule="r1"))),
        plugin("approver", approval_request=listener("allowed-once")),
        plugin("guard", host_setup=lambda context: context.tools.guard(lambda _: Deny("no", rule="r2"))),
        plugin("blocker", tools_post_execute=listener(Block([Text("blocked")]))),
        plugin("relay", tools_pre_execute=relay, approval_request=relay, tools_post_execute=relay),
    ]
    async with bare_host(tools=[make_tool()], plugins=plugins) as host:
        agent = host.agent("a")
        batch = await agent.tools.execute(calls("t"), log=(1, 1))
    assert [tuple(each.values()) for each in logged(agent, "tool/result")[0]["verdicts"]] == [
        ("pre-execute", "asker", "ask", "r1"),
        ("approval", "approver", "allowed-once", "r1"),
        ("guard", "guard", "deny", "r2"),
        ("post-execute", "blocker", "block"),
    ]
    assert "r2" not in str(to_json(batch))


async def test_policy_sees_subjects_and_hints_and_subjects_that_fail_close_the_call():
    seen = []

    async def pre(execution):
        seen.append((execution.subjects, execution.hints.read_only))
        return Allow()

    def subjects(args):
        return [PathSubject(args["path"], "/"), TextSubject("x")]

    reader = make_tool(subjects=subjects, hints=ToolHints(read_only=True))
    assert code(await run(reader, {"path": "/a"}, tools_pre_execute=pre)) == "ok"
    assert code(await run(reader, {}, tools_pre_execute=pre)) == "error"
    assert "must give" in (await run(make_tool(subjects=lambda _: ["/a"]), tools_pre_execute=pre)).text
    assert seen == [([PathSubject(Path("/a"), Path("/"), "read"), TextSubject("x")], True)]


async def test_hidden_paths_bind_an_agent_and_its_children_only():
    probe = make_tool("t", lambda args, context: [context.path_hidden(each) for each in ("/.env", "/a")])
    async with bare_host(tools=[probe]) as host:
        parent = host.agent("parent")
        dispose = parent.tools.hide_paths(lambda path: path.name == ".env")
        assert (await host.agent("child", parent=parent).tools.call("t")).value == [True, False]
        assert (await host.tools.call("t")).value == [False, False]
        dispose()
        assert (await parent.tools.call("t")).value == [False, False]


@on_both_loops
async def test_progress_from_a_thread_arrives_in_order_before_the_result():
    seen = []

    def body(args, context):
        context.progress("half", done=1, total=2)
        context.progress(done=2)

    await run(
        make_tool("t", body),
        tools_progress=lambda progress: seen.append(progress),
        tools_result=lambda: seen.append("end"),
    )
    assert seen == [Progress("call-1", "half", 1, 2), Progress("call-1", None, 2), "end"]


@pytest.mark.parametrize(
    ("name", "arguments", "outcome", "verdicts"),
    [
        ("t", {}, "allow", []),
        ("risky", {}, "ask", [Verdict("pre-execute", None, "ask", "needs_approval")]),
        ("t", {"deny": "no"}, "refuse", [Verdict("guard", None, "deny")]),
        ("missing", {}, "refuse", []),
    ],
)
async def test_preview_gives_the_verdicts_but_runs_asks_and_logs_nothing(name, arguments, outcome, verdicts):
    seen = []

    async def touch():
        seen.append(1)

    tools = [make_tool("t", lambda *_: seen.append(1)), make_tool("risky", needs_approval=True)]
    watcher = plugin(approval_request=touch, tools_execute=touch, tools_result=lambda: seen.append(1))
    async with bare_host(tools=tools, plugins=[watcher]) as host:
        host.tools.guard(lambda execution: execution.arguments.get("deny"))
        agent = host.agent("a")
        preview = await agent.tools.preview(name, arguments)
    assert (preview.outcome, preview.verdicts) == (outcome, verdicts)
    assert (preview.error is not None) == (outcome == "refuse")
    assert (seen, agent.session.events) == ([], [])


@on_both_loops
async def test_sys_exit_in_a_presenter_costs_only_the_card():
    seen = []
    definition = make_tool(present_call=lambda args: sys.exit(1))
    result = await run(definition, tools_result=lambda execution: seen.append(execution.card.title))
    assert (code(result), seen) == ("ok", ["t"])
