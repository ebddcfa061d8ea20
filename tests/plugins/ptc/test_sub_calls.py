"""A program's calls take the same road as the model's own."""

import anyio
import pytest

from dsh_host import Image, Text, ToolCall, ToolOutput, ToolRunContext, tool
from dsh_host.testing import check_plugin, play
from support import code, logged, make_tool, note, plugin

SAVE_BY_ANY_ROUTE = [
    'await tools.save({"text": "a"})',
    'await tools["save"]({"text": "a"})',
    'name = "sa" + "ve"\nawait tools[name]({"text": "a"})',
    'await getattr(tools, "sa" + "ve")({"text": "a"})',
    'await save({"text": "a"})',
    # The prelude's own function answers at once if the call is quick, and gives a failure as a flag.
    """reply = _exchange([("save", '{"text": "a"}')], 0)  # tools
failed, text = (reply if isinstance(reply, dict) else await reply)[0]
assert not failed""",
]


def program(text):
    return [("run_code", {"code": text})]


async def assert_save_is_out_of_reach(agent, office):
    steps = await play(agent, *map(program, SAVE_BY_ANY_ROUTE), program("return await tools.echo()"))
    assert [code(each.results[0]) for each in steps] == ["CODE_RUN_FAILED"] * len(SAVE_BY_ANY_ROUTE) + ["ok"]
    assert office.effects == []
    return steps[0]


@pytest.mark.parametrize("type_check", [True, False])
@pytest.mark.parametrize("by", ["restriction", "when"])
async def test_a_hidden_tool_is_neither_shown_nor_reached(dsh_rig, office, by, type_check):
    dsh_rig.host.tools.register(office.echo)
    dsh_rig.host.tools.register(office.save, when=lambda step: by != "when")
    if by == "restriction":
        dsh_rig.agent.tools.restrict(deny=["save"])
    await dsh_rig.host.use("ptc", settings={"type_check": type_check})
    step = await assert_save_is_out_of_reach(dsh_rig.agent, office)
    assert "def echo(" in step.system
    assert "def save(" not in step.system


async def test_a_guard_denies_a_sub_call(dsh_rig, start, office):
    await start(dsh_rig)
    dsh_rig.host.tools.guard(lambda execution: "frozen" if execution.name == "save" else None)
    step = await assert_save_is_out_of_reach(dsh_rig.agent, office)
    assert "ToolCallError: frozen" in step.results[0].text


@pytest.mark.parametrize("rule", ["save", "save(text=a)"])
async def test_permissions_deny_a_sub_call(dsh_rig, start, office, rule):
    await start(dsh_rig)
    await dsh_rig.host.use("permissions", settings={"allow": ["run_code", "echo"], "deny": [rule]})
    await assert_save_is_out_of_reach(dsh_rig.agent, office)


async def test_a_tool_that_is_restricted_meanwhile_is_unknown(dsh_rig, start, office):
    async def lock(args, context):
        dsh_rig.agent.tools.restrict(deny=["save"])

    run = await start(dsh_rig, make_tool("lock", lock))
    result = await run('await tools.lock()\nawait tools.save({"text": "a"})')
    assert 'ToolCallError: unknown tool "save"' in result.text
    assert office.effects == []


async def test_a_conditional_tool_is_reached_only_in_a_step_that_admits_it(dsh_rig, start):
    run = await start(dsh_rig)
    dsh_rig.host.tools.register(make_tool("t"), when=lambda step: True)
    [step] = await play(dsh_rig.agent, program("return await tools.t()"))
    assert (code(step.results[0]), code(await run("await tools.t()"))) == ("ok", "CODE_RUN_FAILED")


async def test_each_sub_call_asks_for_its_own_approval(dsh_rig, start):
    run = await start(dsh_rig, make_tool("t", needs_approval=True))
    dsh_rig.approver.answer("allowed-once", "rejected", "deferred")
    attempt = 'try:\n  print(await tools.t({"n": n}))\n except ToolCallError as e:\n  print(e)'
    assert (await run(f"for n in range(3):\n {attempt}")).value["logs"] == [
        "{'n': 0}",
        'the user rejected tool "t"',
        'tool "t" requires approval, but no approval channel is available',
    ]


async def test_safe_calls_overlap_up_to_their_own_limit_and_others_are_barriers(dsh_rig, start):
    running, seen, full = set(), [], anyio.Event()

    async def body(args, context):
        running.add(args["n"])
        seen.append(len(running))
        if len(running) == 3:
            full.set()
        await full.wait()
        await anyio.lowlevel.checkpoint()
        running.remove(args["n"])
        return args["n"]

    t = make_tool("t", body, is_concurrency_safe=lambda args: args["n"] != 5)
    await start(dsh_rig, t, max_parallel_sub_calls=3)
    gather = 'return await asyncio.gather(*[tools.t({"n": n}) for n in range(8)])'
    calls = [ToolCall("c", *program(gather)[0])]
    batch = await dsh_rig.agent.tools.execute(calls, max_parallel_tool_calls=1)
    assert batch.results[0].result.value["result"] == list(range(8))
    assert (max(seen), seen[5], seen[6]) == (3, 1, 1)


async def test_a_program_goes_on_while_a_call_is_running(dsh_rig, start):
    opened = anyio.Event()

    async def body(args, context):
        await opened.wait() if args["waits"] else opened.set()

    run = await start(dsh_rig, make_tool("t", body, is_concurrency_safe=lambda args: True))
    result = await run("""
async def later():
    await asyncio.sleep(0.01)
    await tools.t({"waits": False})
await asyncio.gather(tools.t({"waits": True}), later())""")
    assert code(result) == "ok"


@pytest.mark.parametrize("max_programs", [1, 2])
async def test_agents_run_their_programs_side_by_side(dsh_rig, start, max_programs):
    await start(dsh_rig, max_programs=max_programs)
    results = {}

    async def work(n):
        text = f'await asyncio.sleep(0.01)\nreturn await tools.add({{"a": {n}, "b": {n}}})'
        results[n] = (await dsh_rig.host.agent(str(n)).tools.call(*program(text)[0])).text

    async with anyio.create_task_group() as tasks:
        for n in range(4):
            tasks.start_soon(work, n)
    assert results == {n: str(2 * n) for n in range(4)}


async def test_contexts_images_and_the_conclusion_reach_the_outer_result(dsh_rig, start):
    @tool
    async def finish(context: ToolRunContext) -> None:
        """End the turn."""
        context.defer_context(note("remember"))
        context.conclude_turn()

    picture = [Image(b"png", "image/png")]
    run = await start(dsh_rig, finish, make_tool("look", output=ToolOutput({}, lambda args, value: picture)))
    result = await run("await tools.look()\nawait tools.finish()")
    assert [each.content for each in result.additional_contexts] == [picture, [Text("remember")]]
    assert result.concludes_turn
    failed = await run("await tools.finish()\n1 / 0")
    assert (len(failed.additional_contexts), failed.concludes_turn) == (1, False)


async def test_sub_calls_are_logged_as_listeners_reshape_them(dsh_rig, start):
    seen = []

    async def reshape(dispatch):
        return [Text(f"{dispatch.name} in {dispatch.execution.name}")]

    def observe(execution):
        seen.append((execution.call_id, execution.root_call_id, execution.schema and execution.schema.name))

    await start(dsh_rig)
    await dsh_rig.host.use(plugin(tools_ptc_dispatch_log=reshape, tools_result=observe))
    text = 'print(await tools.add({"a": 1, "b": 2}))\nawait tools.read_file({"path": "x"})'
    [step] = await play(dsh_rig.agent, [ToolCall("c", *program(text)[0])])
    assert step.results[0].text.endswith("Captured output:\n3")
    assert seen[:2] == [("c:ptc:1", "c", "add"), ("c:ptc:2", "c", "read_file")]
    assert [
        (each["subCallId"], each["parentCallId"], each["isError"], each["content"][0]["text"])
        for each in logged(dsh_rig.agent, "tool/ptc-dispatch")
    ] == [("c:ptc:1", "c", False, "add in run_code"), ("c:ptc:2", "c", True, "read_file in run_code")]
    assert len(logged(dsh_rig.agent, "tool/result")) == 1


async def test_a_program_needs_no_agent(dsh_rig, start):
    await start(dsh_rig)
    assert (
        await dsh_rig.host.tools.call(*program('return await tools.add({"a": 1, "b": 2})')[0])
    ).text == "3"


def test_the_executor_conforms_when_it_takes_direct_calls():
    """`tests/testing/test_first_party.py` puts the same scenarios to it as programs."""
    report = check_plugin("ptc", settings={"mode": "both"}, calls=program("await tools.probe_echo({})"))
    assert report.not_exercised == [], str(report)
