"""`mcp_app`: who gets in, and which agent serves them."""

import asyncio
import json
import socket
from contextlib import AsyncExitStack

import anyio
import attrs
import httpx2
import pytest
import uvicorn
from fastapi import FastAPI

from dsh_host import Audio, Dep, Resource, ToolOutput, ToolRunContext, sync, tool
from dsh_host.adapters.mcp import mcp_app, serve_stdio
from mcp_server.serving import MODES, client_of, listening, over_stdio, plain_http, text, until
from support import HANG_SECONDS, bare_host, make_tool

ACCEPT = {"Accept": "application/json, text/event-stream"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


@attrs.frozen
class User:
    name: str


@tool
async def agent_id(context: ToolRunContext) -> str:
    """The caller's agent."""
    return context.agent.id


@tool(concurrency_safe=True)
async def whoami(user: Dep[User]) -> str:
    """The caller's name."""
    return user.name


def by_header(headers):
    return [User(headers["user"])] if "user" in headers else None


async def post(url, method="initialize", params=HELLO, **headers):
    async with plain_http(**ACCEPT, **headers) as http:
        return await http.post(url, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


async def open_session(url, user):
    return {"user": user, "mcp-session-id": (await post(url, user=user)).headers["mcp-session-id"]}


async def ping(url, session):
    return (await post(url, "ping", {}, **session)).status_code


async def agents_of(*connections):
    """Numbers the agents of these clients in order, asking each twice."""
    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(each) for each in connections]
        ids = [text(await client.call_tool("agent_id")) for client in clients]
        assert ids == [text(await client.call_tool("agent_id")) for client in clients]
    return [ids.index(each) for each in ids]


async def test_connections_and_sessions_have_their_own_agents_and_anonymous_requests_share_one():
    async with bare_host(tools=[agent_id]) as host, listening(host) as url:
        assert await agents_of(over_stdio(host), over_stdio(host)) == [0, 1]
        assert await agents_of(*(client_of(url, mode=mode) for mode in MODES * 2)) == [0, 1, 0, 3]


async def test_each_identity_has_its_own_agent():
    async with bare_host(tools=[agent_id]) as host, listening(host, authenticate=by_header) as url:
        assert await agents_of(*(client_of(url, {"user": name}) for name in "aba")) == [0, 1, 0]


async def test_requests_of_one_identity_each_have_their_own_deps():
    async with (
        bare_host(tools=[agent_id, whoami]) as host,
        listening(host, authenticate=by_header, identify=lambda deps: deps[0].name.lower()) as url,
    ):
        assert await agents_of(*(client_of(url, {"user": name}) for name in "aA")) == [0, 0]
        for name in "aA":
            async with client_of(url, {"user": name}) as client:
                assert text(await client.call_tool("whoami")) == name


async def test_one_agents_barrier_does_not_hold_up_another():
    arrived = []

    @tool
    async def meet(user: Dep[User]) -> None:
        """Wait for the other."""
        arrived.append(user.name)
        await until(lambda: len(arrived) == 2)

    async def call(name):
        async with client_of(url, {"user": name}) as client:
            assert not (await client.call_tool("meet")).is_error

    async with (
        bare_host(tools=[meet]) as host,
        listening(host, authenticate=by_header) as url,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(call, "a")
        tasks.start_soon(call, "b")
    assert sorted(arrived) == ["a", "b"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("mounted", [False, True])
def test_the_app_runs_under_uvicorn_alone_and_inside_fastapi(mode, mounted):
    async def authenticate(headers):
        return by_header(headers)

    async def main(listener):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/tools/mcp"
        async with bare_host(tools=[whoami]) as host, asyncio.TaskGroup() as tasks:
            app, api = mcp_app(host, authenticate=authenticate), FastAPI()
            api.mount("/tools", app)
            server = uvicorn.Server(uvicorn.Config(api if mounted else app, log_config=None, ws="none"))
            tasks.create_task(server.serve([listener]))
            async with client_of(url, {"user": "a"}, mode=mode) as client:
                assert text(await client.call_tool("whoami")) == "a"
            assert (await post(url)).status_code == 401
            server.should_exit = True

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(main(listener))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "http://localhost:6274"}, 200),
        ({"Origin": "https://app.example"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost.other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example"}, 403),
    ],
)
async def test_the_origin_and_the_host_are_checked(headers, status):
    async with bare_host() as host, listening(host, allowed_origins=["https://app.example"]) as url:
        assert (await post(url, **headers)).status_code == status


async def test_with_authentication_any_host_name_works_and_the_origin_is_still_checked():
    async with bare_host() as host, listening(host, authenticate=by_header) as url:
        assert (await post(url, user="a", Host="tools.example")).status_code == 200
        assert (await post(url, user="a", Origin="https://other.example")).status_code == 403


async def test_without_authentication_a_peer_that_is_not_on_loopback_is_refused():
    async with bare_host() as host:
        in_memory = httpx2.ASGITransport(mcp_app(host), client=("192.0.2.1", 1))
        async with httpx2.AsyncClient(transport=in_memory) as http:
            assert (await http.post("http://localhost/mcp")).status_code == 403


@pytest.mark.parametrize("authenticate", [lambda headers: False, lambda headers: headers["secret"]])
async def test_a_callback_that_fails_lets_nobody_in(authenticate, caplog):
    async with bare_host() as host, listening(host, authenticate=authenticate) as url:
        response = await post(url)
    assert response.status_code == 500
    assert "secret" not in response.text
    assert "authenticate failed" in caplog.text


async def test_a_session_serves_only_the_identity_that_opened_it():
    async with bare_host() as host, listening(host, authenticate=by_header) as url:
        session = await open_session(url, "a")
        assert [await ping(url, session | {"user": name}) for name in "ba"] == [404, 200]


async def test_at_the_limit_the_identity_with_most_sessions_loses_its_oldest():
    async with bare_host() as host, listening(host, authenticate=by_header, max_agents=3) as url:
        sessions = [await open_session(url, name) for name in "abbb"]
        assert [await ping(url, each) for each in sessions] == [200, 404, 200, 200]


@pytest.mark.parametrize(("mode", "options"), [("legacy", {}), ("auto", {"idle_seconds": 0.05})])
async def test_an_agent_closes_when_its_session_ends_or_it_is_idle(mode, options):
    async with bare_host(tools=[agent_id]) as host, listening(host, **options) as url:
        async with client_of(url, mode=mode) as client:
            assert not (await client.call_tool("agent_id")).is_error
        await until(lambda: not host._agents)


@pytest.mark.parametrize(
    ("revision", "kinds", "structured"),
    [
        ("2024-11-05", ["text", "text"], False),
        ("2025-03-26", ["audio", "text"], False),
        ("2025-06-18", ["audio", "resource_link"], True),
    ],
)
async def test_an_older_client_gets_only_what_its_revision_has(revision, kinds, structured):
    blocks = [Audio(b"wav", "audio/wav"), Resource("file:///a")]
    show = make_tool("show", output=ToolOutput({}, lambda args, value: blocks))
    async with bare_host(tools=[show]) as host, listening(host) as url:
        hello = await post(url, params=HELLO | {"protocolVersion": revision})
        session = {"mcp-session-id": hello.headers["mcp-session-id"], "mcp-protocol-version": revision}
        response = await post(url, "tools/call", {"name": "show"}, **session)
    result = json.loads(response.text.partition("data:")[2])["result"]
    assert [block["type"] for block in result["content"]] == kinds
    assert ("structuredContent" in result) is structured


async def test_a_body_that_is_broken_or_too_big_is_refused_and_leaves_no_agent():
    async with (
        bare_host(config={"max_argument_bytes": 100}) as host,
        listening(host) as url,
        plain_http(**ACCEPT, **{"Content-Type": "application/json"}) as http,
    ):
        statuses = [(await http.post(url, content=body)).status_code for body in (b"{", b" " * 70_000)]
        assert statuses == [400, 413]
        await until(lambda: not host._agents)


def test_uvicorn_stops_while_a_client_listens_for_changes():
    async def main(listener):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/tools/mcp"
        async with bare_host() as host, asyncio.timeout(HANG_SECONDS):
            api = FastAPI()
            api.mount("/tools", mcp_app(host))
            server = uvicorn.Server(uvicorn.Config(api, log_config=None, ws="none"))
            serving = asyncio.create_task(server.serve([listener]))
            async with client_of(url) as client, client.listen(tools_list_changed=True) as changes:
                server.should_exit = True
                assert [each async for each in changes] == []
                await serving

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(main(listener))


def test_a_host_that_cannot_be_awaited_is_refused_at_once():
    with sync.open_host(autoload=False) as host:
        with pytest.raises(TypeError, match=r"aio\.open_host.*not dsh_host\.sync"):
            mcp_app(host)
        with pytest.raises(TypeError, match=r"aio\.open_host"):
            asyncio.run(serve_stdio(host))
