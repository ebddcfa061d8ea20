"""The example service under uvicorn, with its model on a loopback server."""

import asyncio
import json
import runpy
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import uvicorn

from adapters.workshop import on_asyncio
from provider_servers import PROVIDERS, serve
from support import code, make_tool, plugin

SERVICE = Path(__file__).parents[2] / "docs/examples/fastapi_service.py"
USERS = {"token-c": {"name": "customer"}, "token-s": {"name": "support", "may_refund": True}}
MODEL = PROVIDERS["anthropic"]


@pytest.fixture
def service(monkeypatch):
    @asynccontextmanager
    async def running(*replies):
        with serve(MODEL, *replies) as model, socket.create_server(("127.0.0.1", 0)) as listening:
            for name, value in (model.environment | {"USERS": json.dumps(USERS), "no_proxy": "*"}).items():
                monkeypatch.setenv(name, value)
            app = runpy.run_path(str(SERVICE))["app"]
            url = f"http://127.0.0.1:{listening.getsockname()[1]}"
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
            serving = asyncio.create_task(server.serve([listening]))
            try:
                async with httpx2.AsyncClient(base_url=url, timeout=None) as client:
                    await client.get("/docs")  # answered once the service has started
                    yield client, app.state.host
            finally:
                server.should_exit = True
                await serving

    return running


@asynccontextmanager
async def chat(client, token):
    headers = {"Authorization": f"Bearer {token}"}
    async with client.stream("POST", "/chat", json={"message": "hi"}, headers=headers) as response:
        lines = response.raise_for_status().aiter_lines()
        yield (json.loads(line.removeprefix("data: ")) async for line in lines if line.startswith("data: "))


@on_asyncio
async def test_requests_that_overlap_each_have_their_own_identity_and_live_progress(service):
    def reply(request):
        if results := MODEL.results_in(request["messages"]):
            return MODEL.saying(" ".join(text for _, text in results[1:]))
        return MODEL.calling(("c1", "meet", {}), ("c2", "my_orders", {}), ("c3", "refund", {"order": "A2"}))

    async def meet(args, context):
        context.progress("waiting")
        await released[len(arrived)].wait()

    async def until_waiting(events):
        assert [(await anext(events))["type"] for _ in range(2)] == ["call-started", "progress"]
        arrived.append(events)

    arrived, released = [], [asyncio.Event(), asyncio.Event()]
    async with service(*[reply] * 4) as (client, host):
        host.tools.register(make_tool("meet", meet))
        async with chat(client, "token-c") as customer:
            await until_waiting(customer)
            async with chat(client, "token-s") as support:
                await until_waiting(support)
                seen = []
                for gate, events in zip(released, arrived, strict=True):
                    gate.set()
                    seen.append([each async for each in events])
    assert [events[-1] for events in seen] == [
        {"type": "answer", "text": '["A1","A2"] Error: only staff can refund'},
        {"type": "answer", "text": '["B1"] refunded A2'},
    ]
    for events, name in zip(seen, ["customer", "support"], strict=True):
        reports = [each["message"] for each in events if each["type"] == "progress"]
        assert reports == [f"Looking up the orders of {name}"]


@on_asyncio
async def test_a_client_that_goes_away_aborts_its_calls(service, caplog):
    async def hang(args, context):
        context.progress("waiting")
        await asyncio.Event().wait()

    outcomes = asyncio.Queue()
    async with service(MODEL.calling(("c1", "hang", {}), ("c2", "refund", {"order": "A1"}))) as (
        client,
        host,
    ):
        host.tools.register(make_tool("hang", hang))
        await host.use(plugin(tools_result=lambda result: outcomes.put_nowait(code(result))))
        async with chat(client, "token-s") as events:
            assert [(await anext(events))["type"] for _ in range(2)] == ["call-started", "progress"]
        assert [await outcomes.get(), await outcomes.get()] == ["ABORTED", "ABORTED_BEFORE_DISPATCH"]
    assert caplog.messages == []


@on_asyncio
async def test_a_request_without_a_known_token_is_refused(service):
    async with service() as (client, _):
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert (await client.post("/chat", json={"message": "hi"}, headers=headers)).status_code == 401


@on_asyncio
async def test_a_failure_of_the_models_api_reaches_the_client_and_the_log(service, caplog):
    async with service() as (client, _), chat(client, "token-c") as events:
        assert [each async for each in events] == [{"type": "error", "text": "the model did not answer"}]
    assert "no more replies" in caplog.text
