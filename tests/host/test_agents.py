import gc
import weakref

import anyio
import attrs
import pytest

from dsh_host import ClosedError, Dep, ToolCall, ToolRunContext, hookimpl, open_host, to_json, tool


@attrs.frozen
class User:
    name: str


@tool
async def initial(user: Dep[User]) -> str:
    """The user's initial."""
    return user.name[0]


@tool
async def relay(context: ToolRunContext) -> str:
    """Ask through a nested call."""
    return (await context.call("initial")).text


class Watcher:
    def __init__(self):
        self.shown = []

    @hookimpl
    def host_setup(self, context):
        self.state = context.state(list)

    @hookimpl
    def tools_result(self, execution):
        self.state.of(execution.agent).append(execution)
        self.shown += [repr(execution), repr(execution.agent), to_json(execution)]

    @hookimpl
    def tools_change(self):
        self.shown.append("change")


async def test_an_id_is_held_until_its_agent_closes_with_its_descendants():
    async with open_host(autoload=False) as host:
        async with host.agent("a") as parent:
            child = host.agent("b", parent=parent)
            with pytest.raises(ValueError, match="already open"):
                host.agent("a")
        with pytest.raises(ClosedError, match='agent "b" is closed'):
            child.tools.register(relay)
        with pytest.raises(ClosedError):
            host.agent("c", parent=parent)
        assert host.agent("b").parent is None
    with pytest.raises(ClosedError, match="the host is closed"):
        host.agent("d")


async def test_hosts_share_nothing():
    async with open_host(tools=[initial], autoload=False) as one, open_host(autoload=False) as other:
        mine, theirs = one.agent("a", deps=[User("Ada")]), other.agent("a")
        assert (await theirs.tools.call("initial")).error.info.code == "UNKNOWN_TOOL"
        with pytest.raises(TypeError, match="of this host"):
            other.agent("b", parent=mine)
        await other.aclose()
        assert (await mine.tools.call("initial")).value == "A"


async def test_deps_are_inherited_and_a_missing_one_fails_the_call():
    async with open_host(tools=[initial, relay], autoload=False) as host:
        parent = host.agent("a", deps=[User("Ada")])
        assert (await host.agent("b", parent=parent).tools.call("relay")).value == "A"
        assert (await host.agent("c", parent=parent, deps=[User("Bo")]).tools.call("relay")).value == "B"
        for owner in (host, host.agent("d")):
            assert (await owner.tools.call("initial")).error.info.code == "MISSING_DEP"


@pytest.mark.parametrize("deps", [{"user": 1}, [int], "user"])
async def test_deps_that_could_never_be_found_are_refused(deps):
    async with open_host(autoload=False) as host:
        with pytest.raises(TypeError, match="a list of objects"):
            host.agent("a", deps=deps)
        assert host.agent("a").id == "a"


async def test_deps_are_never_shown():
    async with open_host(tools=[initial, relay], plugins=[watcher := Watcher()], autoload=False) as host:
        agent = host.agent("a", deps=[User("Ada-private")])
        batch = await agent.tools.execute([ToolCall("1", "relay", "{}")], log=(1, 1))
        shown = repr([watcher.shown, batch, to_json(agent.session.events), agent.tools.schemas()])
    assert "tool/result" in shown
    assert "private" not in shown


async def test_appended_events_are_copied_and_never_escape_redaction():
    async with open_host(autoload=False) as host:
        host.tools.redact(lambda text: text.replace("secret", "*"))
        async with host.agent("a") as agent:
            await agent.session.append("demo/noted", data := {"notes": ["a secret"]})
            data["notes"].clear()
            with pytest.raises(ValueError, match="only the host"):
                await agent.session.append("tool/result", {})
        with pytest.raises(ClosedError):
            await agent.session.append("demo/noted", "a secret")
    assert [event.data for event in agent.session.events] == [{"notes": ["a *"]}]


def test_closed_agents_are_freed(run):
    reply = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "relay", "input": {}}]}

    async def serve(host, user):
        async with host.agent("a", deps=[user]) as agent:
            child = host.agent("b", parent=agent)
            await child.use(Watcher())
            async with child.step("anthropic") as step:
                await step.run(reply)
        return map(weakref.ref, [agent, child, user, step])

    async def main():
        async with open_host(tools=[initial, relay], plugins=[Watcher()], autoload=False) as host:
            held = [each for _ in range(30) for each in await serve(host, User("Ada"))]
            for _ in range(3):
                await anyio.lowlevel.checkpoint()
            gc.collect()
            assert [each() for each in held if each()] == []

    run(main)
