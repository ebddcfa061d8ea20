"""Who sees which tools, under whose guards."""

import copy

import pytest

from dsh_host import JsonSchemaError, ToolOutput, to_json
from support import bare_host, code, make_tool, plugin


def names(owner):
    return "".join(each.name for each in owner.tools.definitions())


@pytest.fixture
async def family():
    async with bare_host(tools=map(make_tool, "abc")) as host:
        parent = host.agent("parent")
        yield host, parent, host.agent("child", parent=parent)


async def test_a_shadowing_tool_takes_the_place_of_the_one_it_hides(family):
    host, parent, child = family
    own = make_tool("a")
    parent.tools.register(make_tool("d"))
    dispose = parent.tools.register(own)
    assert (names(host), names(child), child.tools.get("a")) == ("abc", "abcd", own)
    dispose()
    assert child.tools.get("a") is host.tools.get("a")


@pytest.mark.parametrize(
    ("of_parent", "of_child", "parent_sees", "child_sees"),
    [
        ({"deny": ["a"]}, {"deny": ["a", "b"]}, "bcpz", "czpk"),
        ({"allow": ["a", "b"]}, {"allow": ["b", "c"]}, "abp", "bk"),
        ({"allow": ["a", "b"], "deny": ["a"]}, {"deny": []}, "bp", "bk"),
        ({"deny": []}, {"allow": []}, "abcpz", "k"),
    ],
)
async def test_restrictions_intersect_and_spare_own_tools(
    family, of_parent, of_child, parent_sees, child_sees
):
    host, parent, child = family
    parent.tools.register(make_tool("p"))
    child.tools.register(make_tool("k"))
    lifts = [parent.tools.restrict(**of_parent), child.tools.restrict(**of_child)]
    assert "k" in names(child)
    host.tools.register(make_tool("z"))
    assert (set(names(parent)), set(names(child))) == (set(parent_sees), set(child_sees))
    for lift in lifts:
        lift()
    assert names(child) == "abczpk"


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({}, "needs allow or deny"),
        ({"deny": "a"}, "not a string"),
        ({"deny": ["run_code"]}, 'cannot name "run_code"'),
        ({"allow": ["x", "a", "y"]}, 'unknown global tools "x", "y"; known global tools: a, b, c'),
    ],
)
async def test_a_restriction_that_would_do_nothing_is_refused(family, filters, message):
    host, parent, _ = family
    with pytest.raises((TypeError, ValueError), match=message):
        parent.tools.restrict(**filters)
    with pytest.raises(ValueError, match="needs an agent"):
        host.tools.restrict(**filters)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (make_tool(output=None), "must declare output"),
        (make_tool(output=ToolOutput({"type": "string", "pattern": "x"})), "not a supported keyword"),
        (make_tool(parameters={"default": {1}}), "JSON"),
        *[(make_tool(timeout_ms=bad), "positive finite") for bad in (0, float("inf"), float("nan"), True)],
        (make_tool("run_code"), "reserved"),
        (make_tool("a"), 'tool "a" is already registered'),
        (print, "wrap a function with @tool"),
    ],
)
async def test_a_bad_definition_is_refused_and_changes_nothing(family, definition, message):
    host = family[0]
    with pytest.raises((TypeError, ValueError, JsonSchemaError), match=message):
        host.tools.register(definition)
    assert names(host) == "abc"


async def test_the_schema_that_was_shown_is_the_one_enforced():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    shown = {"name": "t", "description": "", "parameters": copy.deepcopy(schema)}
    async with bare_host(tools=[make_tool(parameters=schema, timeout_ms=5)]) as host:
        schema["required"].clear()
        host.tools.schemas()[0].parameters["required"].clear()
        assert to_json(host.tools.schemas()) == [shown]
        assert code(await host.tools.call("t")) == "INVALID_ARGS"


async def test_guards_run_from_the_host_inwards_and_the_first_denial_wins(family):
    host, parent, child = family
    seen = []
    child.tools.guard(lambda execution: seen.append("child"))
    parent.tools.guard(lambda execution: "first")
    parent.tools.guard(lambda execution: "second")
    host.tools.guard(seen.append)
    assert (await child.tools.call("a")).text == "Error: first"
    (execution,) = seen
    assert (child.tools.check_guards(execution), host.tools.check_guards(execution)) == ("first", None)
    assert code(await host.tools.call("a")) == "ok"


async def test_a_started_call_keeps_the_guards_that_it_began_with(family):
    host = family[0]

    async def lift(call_next):
        dispose()
        return await call_next()

    dispose = host.tools.guard(lambda execution: "no")
    await host.use(plugin(tools_pre_execute=lift))
    assert [code(await host.tools.call("a")) for _ in range(2)] == ["error", "ok"]


async def test_only_tools_and_restrictions_announce_a_change_and_disposers_work_once(family):
    host, parent, _ = family
    changes = []
    await host.use(plugin(tools_change=lambda: changes.append(names(parent))))
    disposers = [
        parent.tools.register(make_tool("d")),
        parent.tools.restrict(deny=["a"]),
        parent.tools.guard(lambda execution: None),
    ]
    for dispose in disposers * 2:
        dispose()
    assert changes == ["abcd", "bcd", "bc", "abc"]
