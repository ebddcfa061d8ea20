"""Under asyncio and uvloop, everything runs on the caller's loop."""

import asyncio
import contextvars
import subprocess
import sys

import httpx2
import pytest
import uvloop

from dsh_host import ToolCall, tool
from dsh_host.aio import open_host
from support import calls, logged, make_tool, plugin, unless_it_hangs

USER = contextvars.ContextVar("user", default=None)


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request):
    return lambda main: unless_it_hangs(request.param, main())


def test_tools_and_listeners_share_a_connection_that_was_made_outside_them(run):
    connections, statuses = [], []

    async def serve(reader, writer):
        connections.append(asyncio.current_task())
        while line := await reader.readline():
            if line == b"\r\n":
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
        writer.close()

    async def main():
        @tool
        async def fetch() -> str:
            """Fetch the page."""
            return (await client.get("/")).text

        async def audit(call_next):
            statuses.append((await client.get("/audit")).status_code)
            return await call_next()

        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with httpx2.AsyncClient(base_url=url, trust_env=False) as client:
                await client.get("/")
                async with open_host(tools=[fetch], plugins=[plugin(tools_pre_execute=audit)]) as host:
                    batch = await host.tools.execute(calls("fetch", "fetch"))
            await asyncio.wait(connections)
        return [each.result.value for each in batch.results]

    assert run(main) == ["hi", "hi"]
    assert (statuses, len(connections)) == ([200, 200], 1)


@pytest.mark.parametrize("count", [1, 3])
def test_each_callers_context_variables_reach_its_listeners_and_bodies_and_stay_its_own(run, count):
    seen = []

    async def listen(execution, call_next):
        seen.append((execution.call_id, USER.get()))
        return await call_next()

    async def body(args, context):
        await asyncio.sleep(0)
        return USER.set("changed").old_value

    async def as_user(host, user):
        USER.set(user)
        batch = await host.tools.execute([ToolCall(user, name, {}) for name in ("t", "plain") * count])
        return {each.result.value for each in batch.results} | {USER.get()}

    async def main():
        tools = [make_tool(execute=body), make_tool("plain", lambda args, context: USER.get())]
        async with open_host(tools=tools, plugins=[plugin(tools_pre_execute=listen)]) as host:
            return await asyncio.gather(as_user(host, "admin"), as_user(host, "guest"))

    assert run(main) == [{"admin"}, {"guest"}]
    assert set(seen) == {("admin", "admin"), ("guest", "guest")}


@pytest.mark.parametrize("how", ["cancel", "timeout"])
def test_cancelling_the_callers_task_drains_the_batch(run, how):
    trace = []

    async def main():
        started = asyncio.Event()

        async def slow(args, context):
            try:
                started.set()
                await asyncio.Event().wait()
            finally:
                trace.append("cleaned up")

        async def caller():
            nonlocal deadline
            async with asyncio.timeout(None) as deadline:
                await agent.tools.execute(calls("t", "t"), log=(1, 1))

        deadline = None
        async with open_host(tools=[make_tool(execute=slow)]) as host, host.agent("main") as agent:
            task = asyncio.create_task(caller())
            await started.wait()
            task.cancel() if how == "cancel" else deadline.reschedule(0)
            with pytest.raises(asyncio.CancelledError if how == "cancel" else TimeoutError):
                await task
            trace.extend(each["error"]["code"] for each in logged(agent, "tool/result"))

    run(main)
    assert trace == ["cleaned up", "ABORTED", "ABORTED_BEFORE_DISPATCH"]


def test_an_asyncio_program_does_not_import_trio():
    program = """
import asyncio, sys
from dsh_host.aio import open_host

async def main():
    async with open_host() as host:
        assert (await host.tools.call("missing")).is_error

asyncio.run(main())
assert "trio" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
