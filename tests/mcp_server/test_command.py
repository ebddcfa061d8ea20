"""`dsh-host serve`, as a real process."""

import json
import signal
import socket
import subprocess
import sys

import anyio
import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp_types import INVALID_REQUEST, PARSE_ERROR

from dsh_host import JsonlStore
from dsh_host.cli import main
from mcp_server.serving import MODES, client_of, plain_http, text
from real_mcp_servers import TIME_SERVER, git, git_server

TOKEN = "0123456789abcdef"
PLUGIN = '''
import os, subprocess, sys
import anyio

@tool
def chatter(words: str) -> str:
    """Use the standard streams in every way."""
    print("by print")
    os.write(1, b"by descriptor\\n")
    subprocess.run(["sh", "-c", "echo by child; cat"])
    return words + sys.stdin.read() + os.environ.get("DSH_HOST_TOKEN", "")

@tool
async def hang() -> None:
    """Never finish."""
    print("hanging", flush=True)
    await anyio.sleep_forever()

@hookimpl
def host_setup(context):
    context.tools.register(chatter)
    context.tools.register(hang)
'''


def child(line):
    return StdioServerParameters(command=line[0], args=line[1:])


def request(id, name, **arguments):
    """A line that needs no handshake."""
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    params = {"name": name, "arguments": arguments, "_meta": meta}
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).encode() + b"\n"


async def logged(folder, type):
    """The events of that type in each session of a folder."""
    sessions = [await JsonlStore(folder).load(file.stem) for file in sorted(folder.iterdir())]
    return [[event for event in events if event.type == type] for events in sessions]


async def test_a_tool_that_prints_does_not_disturb_the_stream(serve_line, tmp_path):
    line = serve_line(plugin=f"{PLUGIN}\nprint('a banner')", config="[plugins.spill]\nenabled = false")
    with open(tmp_path / "stderr", "w+") as stderr:
        async with Client(stdio_client(child(line), stderr)) as client:
            for words in ("one", "é" * 300_000):
                assert text(await client.call_tool("chatter", {"words": words})) == words
        stderr.seek(0)
        assert set(stderr.read().splitlines()) == {"a banner", "by print", "by descriptor", "by child"}


def test_serve_stdio_keeps_a_programs_own_streams_from_its_tools():
    program = f"""from dsh_host import *\n{PLUGIN}
from dsh_host.adapters.mcp import serve_stdio

async def main():
    async with open_host(tools=[chatter], autoload=False) as host:
        await serve_stdio(host)

anyio.run(main)
print("afterwards")
"""
    line = [sys.executable, "-c", program]
    done = subprocess.run(line, input=request(1, "chatter", words="one"), capture_output=True, check=True)
    reply, afterwards = done.stdout.splitlines()
    assert (json.loads(reply)["result"]["content"][0]["text"], afterwards) == ("one", b"afterwards")
    assert {b"by print", b"by descriptor", b"by child"} <= set(done.stderr.splitlines())


def test_a_file_of_requests_is_answered_whatever_else_it_holds(serve_line, tmp_path):
    lines = [b"\xef\xbb\xbf" + request(1, "chatter", words="one").replace(b"\n", b"\r\n"), b"\r\n"]
    lines += [b"{\n", b"\xff\n", b"[" * 60_000 + b"\n", request(2, "chatter", words="x" * 200_000)]
    lines += [b'{"id": 3, "method": 5}\n', request(1.5, "hang"), request(4, "chatter", words="last").rstrip()]
    (tmp_path / "requests").write_bytes(b"".join(lines))
    line = serve_line(plugin=PLUGIN, config="max_argument_bytes = 1000")
    with open(tmp_path / "requests") as requests:
        done = subprocess.run(line, stdin=requests, capture_output=True, check=True)
    replies = list(map(json.loads, done.stdout.splitlines()))
    errors = [(each["id"], each["error"]["code"]) for each in replies if "error" in each]
    assert errors == [(None, PARSE_ERROR)] * 3 + [
        (2, PARSE_ERROR),
        (3, INVALID_REQUEST),
        (None, INVALID_REQUEST),
    ]
    assert b"max_argument_bytes" in done.stdout
    results = {each["id"]: each["result"]["content"][0]["text"] for each in replies if "result" in each}
    assert results == {1: "one", 4: "last"}


@pytest.mark.parametrize(
    ("loop", "number"), [("trio", signal.SIGTERM), ("asyncio", signal.SIGINT), ("trio", 0)]
)
def test_a_running_call_gets_its_logged_result_when_the_server_ends(start, tmp_path, loop, number):
    process = start("--log", tmp_path / "log", plugin=PLUGIN, config=f'loop = "{loop}"')
    process.stdin.write(request(1, "hang"))
    process.stdin.flush()
    assert b"hanging\n" in process.stderr
    if number:
        process.send_signal(number)
    else:
        process.stdin.close()
    assert process.wait(30) == (number and 128 + number)
    assert b"Traceback" not in process.stderr.read()
    [[result]] = anyio.run(logged, tmp_path / "log", "tool/result")
    assert "ABORTED" in str(result.data)


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
async def test_http_takes_its_token_and_logs_each_client(start_http, tmp_path, monkeypatch, loop):
    monkeypatch.setenv("DSH_HOST_TOKEN", TOKEN)
    process, url = start_http("--log", tmp_path / "log", plugin=PLUGIN, config=f'loop = "{loop}"')
    process.stdin.close()
    for headers in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": f"Basic {TOKEN}"}):
        async with plain_http(**headers) as http:
            response = await http.post(url)
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    for mode in MODES:
        async with client_of(url, {"Authorization": f"Bearer {TOKEN}"}, mode=mode) as client:
            assert text(await client.call_tool("chatter", {"words": mode})) == mode  # and no token
    process.terminate()
    assert process.wait(30) == 128 + signal.SIGTERM
    assert list(map(len, await logged(tmp_path / "log", "tool/result"))) == [1, 1]
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "log").iterdir()} == {0o600}


async def test_a_token_file_may_have_a_bom_and_a_line_ending(start_http, tmp_path):
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n", "utf-8")
    _, url = start_http("--token-file", tmp_path / "token", config='[plugins.fs]\nroot = "."')
    async with client_of(url, {"Authorization": f"Bearer {TOKEN}"}) as client:
        assert "write" in [each.name for each in (await client.list_tools()).tools]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_the_gateway_serves_real_servers_and_a_deny_rule_holds(
    transport, serve_line, start_http, tmp_path
):
    servers = {"git": git_server(tmp_path), "time": TIME_SERVER}
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    config = """
        [plugins.mcp]
        file = "servers.json"
        [plugins.permissions]
        deny = ["mcp__git__git_create_branch", "mcp__time__get_current_time"]
    """
    repository = {"repo_path": str(tmp_path)}
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    async with (
        Client(child(serve_line(config=config)))
        if transport == "stdio"
        else client_of(start_http(config=config)[1])
    ) as client:
        assert "T21:00:00+09:00" in text(await client.call_tool("mcp__time__convert_time", noon))
        await client.call_tool("mcp__git__git_add", repository | {"files": ["host.toml"]})
        for name, arguments in {
            "mcp__git__git_create_branch": repository | {"branch_name": "forbidden"},
            "mcp__time__get_current_time": {"timezone": "UTC"},
        }.items():
            result = await client.call_tool(name, arguments)
            assert result.is_error
            assert "denied" in text(result)
    assert git(tmp_path, "diff", "--cached", "--name-only") == "host.toml\n"
    assert git(tmp_path, "branch") == "* trunk\n"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("serve", "needs a config"),
        ("serve --http 0", "needs a config"),
        ("serve --config empty --http 0.0.0.0:0", "needs a bearer token"),
        ("serve --config empty --http 70000", "PORT or ADDRESS:PORT"),
        ("serve --config empty --http {taken}", "cannot listen"),
        ("serve --config empty --http 0 --token-file empty", "16 or more"),
        ("serve --config empty --http 0 --token-file missing", "No such file"),
        ("serve --config empty --http 0 --log empty/log", "Not a directory"),
        ("serve --config empty --token-file empty", "needs --http"),
    ],
)
def test_it_refuses_to_start_and_says_why(line, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        args = line.format(taken=taken.getsockname()[1]).split()
        result = CliRunner().invoke(main, args, env={"DSH_HOST_CONFIG": None, "DSH_HOST_TOKEN": None})
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr
