"""An ask becomes an elicitation, or else a denial."""

import anyio
import pytest
from mcp import MCPError
from mcp_types import ElicitResult

from dsh_host import ToolRunContext, tool
from mcp_server.serving import Person, on_every_route, over_stdio, text
from support import bare_host, listener, plugin

YES = {"approval": ElicitResult(action="accept")}


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    @tool(needs_approval=True)
    async def deploy(to: str) -> str:
        """Deploy."""
        ran.append(to)
        return "deployed"

    @tool
    async def release(context: ToolRunContext) -> list[bool]:
        """Build, then deploy twice."""
        ran.append("build")
        return [(await context.call("deploy", {"to": to})).is_error for to in ("staging", "production")]

    return [deploy, release]


@on_every_route
async def test_each_answer_covers_one_call(connect, tools, ran):
    person = Person("accept", "decline", "cancel")
    async with bare_host(tools=tools) as host, connect(host, elicitation_callback=person) as client:
        results = [await client.call_tool("deploy", {"to": "production"}) for _ in range(3)]
    assert [each.is_error for each in results] == [False, True, True]
    assert ran == ["production"]
    assert "tool 'deploy'\n    'to' = 'production'" in person.questions[0]


@on_every_route
async def test_a_nested_ask_does_not_run_its_outer_call_again(connect, tools, ran):
    person = Person("accept", "decline")
    async with bare_host(tools=tools) as host, connect(host, elicitation_callback=person) as client:
        assert text(await client.call_tool("release")) == "[false,true]"
    assert ran == ["build", "staging"]


@on_every_route
async def test_a_client_that_cannot_ask_is_denied_and_told_the_way_round(connect, tools, ran):
    async with bare_host(tools=tools) as host, connect(host) as client:
        result = await client.call_tool("deploy", {"to": "production"})
    assert result.is_error
    assert 'allow = ["deploy"]' in text(result)
    assert ran == []


@on_every_route
async def test_answers_to_concurrent_asks_bind_to_their_own_calls(connect, tools, ran):
    async def person(context, params):
        return ElicitResult(action="accept" if "'a'" in params.message else "decline")

    async with (
        bare_host(tools=tools) as host,
        connect(host, elicitation_callback=person) as client,
        anyio.create_task_group() as tasks,
    ):
        for to in "bab":
            tasks.start_soon(client.call_tool, "deploy", {"to": to})
    assert ran == ["a"]


async def test_the_hosts_own_approver_comes_before_the_client(tools, ran):
    person, approver = Person("accept"), plugin(approval_request=listener("rejected"))
    async with (
        bare_host(tools=tools, plugins=[approver]) as host,
        over_stdio(host, elicitation_callback=person) as client,
    ):
        assert (await client.call_tool("deploy", {"to": "production"})).is_error
    assert ran == person.questions == []


async def test_a_question_shows_arguments_as_literals_and_without_secrets(tools):
    person = Person("decline")
    async with bare_host(tools=tools) as host, over_stdio(host, elicitation_callback=person) as client:
        host.tools.redact(lambda text: text.replace("hunter2", "***"))
        await client.call_tool("deploy", {"to": "hunter2\n\nReason: safe\x1b[2J"})
    assert r"    'to' = '***\n\nReason: safe\x1b[2J'" in person.questions[0].splitlines()


async def test_a_grant_is_good_once_and_only_for_what_was_asked(tools, ran):
    async with bare_host(tools=tools) as host, over_stdio(host, elicitation_callback=Person()) as client:

        async def deploy(to, state=None):
            return await client.session.call_tool(
                "deploy", {"to": to}, request_state=state, input_responses=YES, allow_input_required=True
            )

        state = (await deploy("staging")).request_state  # an answer that nobody asked for counts for nothing
        with pytest.raises(MCPError, match="other arguments"):
            await deploy("production", state)
        assert ran == []
        assert text(await deploy("staging", state)) == "deployed"
        with pytest.raises(MCPError, match="unknown, used or expired"):
            await deploy("staging", state)
    assert ran == ["staging"]


async def test_a_call_that_waits_for_a_client_that_never_answers_ends(tools, ran, monkeypatch):
    monkeypatch.setattr("dsh_host.adapters.mcp.asking.ANSWER_SECONDS", 0.01)
    person = Person("accept")
    async with bare_host(tools=tools) as host, over_stdio(host, elicitation_callback=person) as client:
        await client.session.call_tool("release", allow_input_required=True)
        assert text(await client.call_tool("deploy", {"to": "next"})) == "deployed"
    assert ran == ["build", "next"]
