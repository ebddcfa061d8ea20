"""Against a server on the official SDK, and over HTTP."""

import http.server
import threading

import pytest

from dsh_host import Image, Signal, Text
from support import code, plugin

BIG = 9007199254740995


def names(host):
    return [each.name for each in host.tools.definitions()]


async def test_every_feature_passes_through_every_transport(
    loop, sdk_server, connect, journal, until, reports
):
    """One test, since the server takes a second to start."""
    seen, stop = [], Signal()

    def watch(execution, progress):
        seen.append(progress)
        if execution.name == "mcp__s__wait":
            stop.abort()

    async with connect(s=sdk_server, plugins=[plugin(tools_progress=watch)]) as host:

        def call(name, signal=None, **arguments):
            return host.tools.call(f"mcp__s__{name}", arguments, signal=signal)

        assert (await call("revision")).value == ("2025-11-25" if sdk_server["handshake"] else "2026-07-28")
        assert host.tools.get("mcp__s__add").description == "Add two integers."
        assert (await call("add", a=BIG, b=10**30)).value == {"total": BIG + 10**30}
        assert (await call("picture")).content == [Text("a dot"), Image(b"dot", "image/png")]
        assert (await call("repeat", text="é" * 500_000, times=3)).value == "é" * 1_500_000
        assert code(await call("repeat", text="\ud83d", times=1)) == "INVALID_ARGS"

        failed = await call("fail")
        assert code(failed) == "MCP_TOOL_ERROR"
        assert "no such branch" in failed.text

        assert (await call("count")).value == "counted"
        assert [(each.message, each.done, each.total) for each in seen] == [
            (f"step {done}", done, 20) for done in range(1, 21)
        ]

        assert code(await call("wait", stop)) == "ABORTED"
        await until(lambda: journal.count("cancelled"))

        for _ in range(2):
            expected = f"mcp__s__grown_{len(names(host))}"
            await call("grow")
            await until(lambda expected=expected: expected in names(host))
        assert reports() == ""

        assert code(await call("crash")) == "TOOL_OUTCOME_UNKNOWN"
    assert journal.count("crash") == 1


async def test_the_tables_headers_and_a_tools_own_are_sent(http_server, connect):
    table = {"url": http_server.start().url, "headers": {"Authorization": "Bearer sesame\n"}}
    async with connect(s=table) as host:
        for name, value in [("authorization", "Bearer sesame"), ("mcp-param-region", "eu")]:
            assert (await host.tools.call("mcp__s__header", {"name": name, "region": "eu"})).value == value


@pytest.mark.parametrize("handshake", [False, True])
async def test_calls_go_on_after_a_restart_and_say_so_when_they_never_left(handshake, http_server, connect):
    async with connect(s={"url": http_server.start().url, "handshake": handshake}) as host:
        http_server.stop()
        http_server.start()
        assert (await host.tools.call("mcp__s__add", {"a": 1, "b": 2})).value == {"total": 3}
        http_server.stop()
        down = await host.tools.call("mcp__s__add", {"a": 1, "b": 2})
        assert down.text == 'Error: MCP server "s" could not be reached, so the call did not run'
        http_server.start()
        assert (await host.tools.call("mcp__s__add", {"a": 1, "b": 3})).value == {"total": 4}


async def test_a_service_that_starts_after_the_host_gets_its_tools(
    loop, http_server, connect, until, reports
):
    async with connect(s={"url": http_server.url}) as host:
        assert 'server "s" could not be reached' in reports()
        assert names(host) == []
        http_server.start()
        await until(lambda: "is now available" in reports())
        assert "mcp__s__add" in names(host)


@pytest.fixture
def web_page():
    """The address of a web server that answers `/N` with the status N."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_response(int(self.path[1:4]))
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *ignored):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("401", "answered HTTP 401 Unauthorized"),
        ("503", "answered HTTP 503 Service Unavailable"),
        ("200", "Unexpected content type: text/html"),
        ("403/sse", "answered HTTP 403 Forbidden, so"),
    ],
)
async def test_an_address_that_is_no_server_is_reported_without_its_key(
    loop, path, reason, web_page, connect, reports
):
    async with connect(s={"url": f"{web_page}/{path}?key=open-sesame"}) as host:
        assert names(host) == []
    assert reason in reports()
    assert "sesame" not in reports()


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_a_tls_failure_is_reported_with_its_cause(loop, path, http_server, connect, reports):
    url = http_server.start().url.replace("http:", "https:").removesuffix("mcp") + path
    async with connect(s={"url": url}):
        assert "[SSL: " in reports()


async def test_the_sdks_own_stdio_transport_serves_where_there_are_no_posix_pipes(
    scripted, connect, monkeypatch
):
    monkeypatch.setattr("dsh_host_mcp.stdio.POSIX", False)
    async with connect(s=scripted()) as host:
        assert code(await host.tools.call("mcp__s__do", {"exit": ""})) == "TOOL_OUTCOME_UNKNOWN"
        assert (await host.tools.call("mcp__s__do", {"n": 1})).value == {"n": 1}
