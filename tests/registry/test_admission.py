"""Conditional tools, and the set that one step admits."""

import pytest

from dsh_host import Signal, ToolActivationError
from support import act, bare_host, code, make_tool


async def test_each_visible_condition_is_asked_once_in_order_and_uncovers_nothing():
    asked = []

    def when(label, answer):
        async def condition(context):
            asked.append((label, context.agent.id, context.model_selection))
            return answer

        return condition

    async with bare_host() as host:
        agent = host.agent("a")
        for name in ("shadowed", "hidden", "on"):
            host.tools.register(make_tool(name), when=when(name, True))
        agent.tools.register(make_tool("shadowed"), when=when("own", False))
        agent.tools.restrict(deny=["hidden"])
        tool_set = await agent.tools.resolve("model")
        assert list(tool_set.view(agent)) == ["on"]
    assert asked == [("own", "a", "model"), ("on", "a", "model")]


async def test_a_conditional_tool_runs_only_with_its_own_agents_open_set():
    async with bare_host() as host:
        host.tools.register(make_tool(), when=lambda context: True)
        agent, other = host.agent("a"), host.agent("b")
        tool_set = await agent.tools.resolve()
        assert agent.tools.get("t") is agent.tools.executable("t", tool_set) is not None
        assert (agent.tools.executable("t"), tool_set.view(other)) == (None, {})
        tried = [(agent, tool_set), (agent, None), (other, tool_set)]
        outcomes = [code(await caller.tools.call("t", tool_set=given)) for caller, given in tried]
        assert outcomes == ["ok", "UNKNOWN_TOOL", "UNKNOWN_TOOL"]
        tool_set.dispose()
        assert code(await agent.tools.call("t", tool_set=tool_set)) == "UNKNOWN_TOOL"


async def test_a_set_holds_only_the_very_registrations_that_it_admitted():
    async with bare_host(tools=[make_tool("kept")]) as host:
        agent, definition = host.agent("a"), make_tool("replaced")
        remove = host.tools.register(definition)
        tool_set = await agent.tools.resolve()
        remove()
        host.tools.register(definition)
        host.tools.register(make_tool("late"))
        lift = agent.tools.restrict(deny=["kept"])
        assert tool_set.view(agent) == {}
        lift()
        assert list(tool_set.view(agent)) == ["kept"]


async def test_admit_narrows_a_step_and_its_nested_calls():
    async def outer(args, context):
        return code(await context.call("write"))

    async with bare_host(tools=[make_tool("outer", outer), make_tool("write")]) as host:
        host.tools.admit(lambda definition, context: definition.name != "write")
        agent = host.agent("a")
        tool_set = await agent.tools.resolve()
        assert [each.name for each in agent.tools.schemas(tool_set)] == ["outer"]
        assert (await agent.tools.call("outer", tool_set=tool_set)).value == "UNKNOWN_TOOL"


async def test_a_conditions_error_is_the_cause_unless_an_abort_outranks_it():
    signal, error = Signal(), OSError()
    async with bare_host() as host:
        host.tools.register(make_tool(), when=lambda context: context.signal.abort(EOFError()) or act(error))
        with pytest.raises(EOFError):
            await host.tools.resolve(signal=signal)
        agent = host.agent("b")
        agent.tools.register(make_tool(), when=lambda context: act(error))
        with pytest.raises(ToolActivationError, match='availability of tool "t"') as caught:
            await agent.tools.resolve()
    assert caught.value.__cause__ is error
