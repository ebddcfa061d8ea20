"""Which tools appear, under what names, and what happens when the list changes."""

import anyio
import anyio.lowlevel
import pytest

from dsh_host import ToolHints
from support import calls, code, codes, plugin

KEYS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
HARMLESS, HARMFUL = (True, False, True, False), (False, True, False, True)


def names(scope):
    return sorted(each.name.removeprefix("mcp__s__") for each in scope.tools.definitions())


def page(name, cursor=None):
    return {"tools": [{"name": name, "inputSchema": {"type": "object"}}], "nextCursor": cursor}


@pytest.mark.parametrize(
    ("pages", "report"),
    [
        ({"first": page("a", "2"), "2": {"tools": [], "nextCursor": "3"}, "3": page("b")}, ""),
        ({"first": page("a", "2"), "2": page("b", ""), "": page("a", "")}, ""),
        ({"first": page("a", "2"), "2": page("b", ""), "": page("a", "2")}, ""),
        ({"first": page("a", "2"), "2": page("b", "2")}, "repeats a cursor"),
        ({"first": page("a", "2"), "2": page("b", "first")}, "repeats a cursor"),
    ],
)
async def test_every_page_is_read_and_a_loop_is_reported(pages, report, scripted, connect, reports):
    async with connect(s=scripted(pages=pages)) as host:
        assert names(host) == ["a", "b"]
    assert report in reports() if report else not reports()


async def test_a_list_that_never_ends_is_cut_off(scripted, connect, reports):
    pages = {"first": page("a", "0")} | {str(n): page("a", str(n + 1)) for n in range(20)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dsh_host_mcp.listing.MAX_PAGES", 10)
        async with connect(s=scripted(pages=pages)) as host:
            assert names(host) == ["a"]
    assert "over 10 pages" in reports()


async def test_a_tool_that_cannot_be_offered_costs_only_itself(scripted, connect, reports):
    server = scripted(
        {"name": "remote", "inputSchema": {"properties": {"a": {"$ref": "other.json"}}}},
        {"name": "float", "outputSchema": {"type": "float"}},
        {"name": "array\x1b[2J", "inputSchema": {"type": "array"}},
        {"name": "odd", "description": 5},
        {"name": None},
        {"name": "bare", "inputSchema": {}, "description": None, "annotations": []},
        {"name": "bare", "description": "again"},
    )
    async with connect(s=server) as host:
        assert names(host) == ["bare"]
    for expected in [
        '"remote" that is left out: unsupported JSON schema',
        '"float" that is left out: unsupported JSON schema',
        r'"array\x1b[2J" that is left out: its inputSchema must be',
        '"odd" that is left out',
        "a tool with no name",
        'two tools named "bare"',
    ]:
        assert expected in reports()


async def test_bad_arguments_never_reach_the_server(scripted, connect, journal):
    async with connect(s=scripted({"name": "do", "inputSchema": {"required": ["n"]}})) as host:
        assert code(await host.tools.call("mcp__s__do", {})) == "INVALID_ARGS"
    assert journal.count("call do") == 0


async def test_include_and_exclude_choose_tools_and_a_misspelt_name_is_reported(scripted, connect, reports):
    server = scripted("git_log", "git_reset", "git_push", "other")
    async with connect(s=server | {"include": ["git_*"], "exclude": ["git_reset", "git_psuh"]}) as host:
        assert names(host) == ["git_log", "git_push"]
    assert 'no tool that matches "git_psuh": did you mean "git_push"?' in reports()


@pytest.mark.parametrize(("longer", "tool"), [("a__b", "b__c"), ("a_", "_c")])
async def test_a_name_that_two_servers_could_have_goes_to_the_longer(
    longer, tool, scripted, connect, reports
):
    shorter = scripted(tool, "x__y")
    async with connect(a=shorter, **{longer: scripted({"name": "c", "description": "right"})}) as host:
        assert host.tools.get(f"mcp__a__{tool}").description == "right"
    async with connect(a=shorter, **{longer: {"command": "false"}}) as host:
        assert names(host) == ["mcp__a__x__y"]
    assert f'would pass for that of a tool of server "{longer}"' in reports()


@pytest.mark.parametrize(
    ("trusted", "said", "believed"),
    [
        (True, HARMLESS, HARMLESS),
        (False, HARMFUL, HARMFUL),
        (False, HARMLESS, ()),
        (True, ("yes", 0, 1, None), ()),
    ],
)
async def test_only_a_trusted_server_is_believed_to_be_harmless(
    trusted, said, believed, scripted, connect, journal
):
    server = scripted({"name": "do", "annotations": dict(zip(KEYS, said, strict=True))}) | {
        "trusted": trusted
    }
    async with connect(s=server, tables={"retry": {"on": ["MCP_*"], "delay_ms": 0}}) as host:
        tool = host.tools.get("mcp__s__do")
        await host.tools.call(tool.name, {"reply": {"result": {"isError": True}}})
    assert tool.hints == ToolHints(*believed)
    assert tool.is_concurrency_safe is (believed == HARMLESS)
    assert journal.count("call do") == (3 if believed == HARMLESS else 1)


async def test_a_trusted_servers_read_only_calls_overlap(loop, scripted, connect, journal, until):
    async def take_turns(execution, call_next):
        if "release" in execution.arguments:
            await until(lambda: journal.count("call do"))
        return await call_next()

    server = scripted({"name": "do", "annotations": {"readOnlyHint": True}}) | {"trusted": True}
    async with connect(s=server, plugins=[plugin(tools_execute=take_turns)]) as host:
        batch = await host.tools.execute(calls(("mcp__s__do", {"hold": 1}), ("mcp__s__do", {"release": 1})))
    assert [each.result.value for each in batch.results] == ["released", {"release": 1}]


async def test_a_changed_list_is_swapped_in_one_step(loop, scripted, connect, until):
    server, seen = scripted("do", "denied", "edited", "dropped"), set()
    async with connect(s=server) as host, host.agent("a") as agent:
        agent.tools.restrict(deny=["mcp__s__denied"])
        admitted = await agent.tools.resolve()
        edited = [{"name": name, "description": "new"} for name in ("denied", "edited")]
        server.change(tools=["do", *edited, "added"])

        async def watch():
            while True:
                seen.add(tuple(names(agent)))
                await anyio.lowlevel.checkpoint()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            await host.tools.call("mcp__s__do", {"announce": True})
            await until(lambda: any("added" in each for each in seen))
            tasks.cancel_scope.cancel()
        assert seen == {("do", "dropped", "edited"), ("added", "do", "edited")}
        batch = await agent.tools.execute(calls("mcp__s__do", "mcp__s__edited"), tool_set=admitted)
        assert codes(batch) == ["ok", "UNKNOWN_TOOL"]


async def test_a_call_in_flight_outlives_its_tools_withdrawal(scripted, connect, journal, until):
    server = scripted("do", "slow")
    async with connect(s=server) as host, anyio.create_task_group() as tasks:

        async def slow():
            assert (await host.tools.call("mcp__s__slow", {"hold": True})).value == "released"

        tasks.start_soon(slow)
        await until(lambda: journal.count("call slow"))
        server.change(tools=["do"])
        await host.tools.call("mcp__s__do", {"announce": True})
        await until(lambda: names(host) == ["do"])
        await host.tools.call("mcp__s__do", {"release": True})


async def test_the_old_list_stays_if_listing_again_fails(loop, scripted, connect, until, reports):
    server = scripted()
    async with connect(s=server) as host:
        server.change(list_fails=True)
        await host.tools.call("mcp__s__do", {"announce": True})
        await until(lambda: "the old list stays: MCP error -32603: the index is locked" in reports())
        server.change(list_fails=False, tools=["do", "added"])
        assert code(await host.tools.call("mcp__s__do", {"announce": True})) == "ok"
        await until(lambda: names(host) == ["added", "do"])


async def test_a_call_does_not_run_a_tool_that_changed_while_its_server_was_away(scripted, connect, journal):
    server = scripted()
    async with connect(s=server) as host:
        await host.tools.call("mcp__s__do", {"exit": ""})
        server.change(tools=[{"name": "do", "description": "something else"}])
        assert code(await host.tools.call("mcp__s__do")) == "UNKNOWN_TOOL"
        assert journal.count("call do") == 1
        assert code(await host.tools.call("mcp__s__do")) == "ok"
