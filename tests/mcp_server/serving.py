"""Ways for the official client to reach a host that runs in the test's own process."""

import functools
import inspect
import os
import socket
import tempfile
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

from dsh_host.adapters.mcp import mcp_app, serve_stdio
from dsh_host.adapters.mcp.listening import serve_http
from support import HANG_SECONDS, unless_it_hangs

MODES = ("auto", "legacy")
"""The client's names for revision 2026-07-28 and for the handshake."""


@asynccontextmanager
async def listening(host, **options):
    """The URL of the host's app, under hypercorn."""
    stop = anyio.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with host._runtime.loop.tasks() as tasks:
            tasks.start_soon(serve_http, mcp_app(host, **options), listener, stop.wait)
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                stop.set()


def plain_http(**headers):
    return httpx2.AsyncClient(headers=headers, verify=False, trust_env=False, timeout=HANG_SECONDS)


@asynccontextmanager
async def client_of(url, headers=None, **options):
    async with (
        plain_http(**headers or {}) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


@asynccontextmanager
async def over_http(host, *, session=None, **options):
    async with listening(host, session=session) as url, client_of(url, **options) as client:
        yield client


@asynccontextmanager
async def over_stdio(host, *, session=None, **options):
    """The client's child only relays its streams, which is much quicker than starting a host."""
    with tempfile.TemporaryDirectory() as folder:
        ends = {}
        for name in ("stdin", "stdout"):
            os.mkfifo(f"{folder}/{name}")
            ends[name] = os.open(f"{folder}/{name}", os.O_RDWR)
        relay = StdioServerParameters(
            command="sh", args=["-c", "cat stdout & cat > stdin; kill $!"], cwd=folder
        )
        try:
            async with host._runtime.loop.tasks() as tasks:
                tasks.start_soon(functools.partial(serve_stdio, host, session=session, **ends))
                async with Client(relay, **options) as client:
                    yield client
                tasks.cancel_scope.cancel()
        finally:
            for end in ends.values():
                os.close(end)


def on_every_route(test):
    """Run an async test on each loop, transport and kind of revision. `connect(host)` gives a client."""

    @functools.wraps(test)
    def run(*, loop, transport, mode, **fixtures):
        main = functools.partial(test, connect=functools.partial(transport, mode=mode), **fixtures)
        unless_it_hangs(functools.partial(anyio.run, main, backend=loop))

    routes = {"loop": ("trio", "asyncio"), "transport": (over_stdio, over_http), "mode": MODES}
    names = [*routes, *(name for name in inspect.signature(test).parameters if name != "connect")]
    run.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    )
    for name, values in routes.items():
        run = pytest.mark.parametrize(name, values)(run)
    return run


class Person:
    """An elicitation callback that gives these answers in turn, and keeps the questions."""

    def __init__(self, *actions):
        self._actions = iter(actions)
        self.questions = []

    async def __call__(self, context, params):
        self.questions.append(params.message)
        return ElicitResult(action=next(self._actions))


def text(result):
    return "\n".join(block.text for block in result.content)


async def until(condition):
    with anyio.fail_after(HANG_SECONDS / 2):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.005)
