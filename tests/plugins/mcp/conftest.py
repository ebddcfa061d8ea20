import asyncio
import functools
import inspect
import json
import os
import socket
import subprocess
import sys
import warnings
from pathlib import Path

import anyio
import psutil
import pytest
import trio

from dsh_host import open_host
from support import HANG_SECONDS, unless_it_hangs

HERE = Path(__file__).parent
LOOPS = {"trio": trio.run, "asyncio": lambda main: asyncio.run(main())}


def pytest_generate_tests(metafunc):
    """A test that takes `loop` runs on each one, in real time, since it waits for other processes."""
    if "loop" in metafunc.fixturenames:
        metafunc.parametrize("loop", LOOPS)


@pytest.fixture(autouse=True)
def allow_the_sdks_unclosed_generators():
    """Its HTTP transport leaves httpx's event stream to the collector, which trio remarks on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Async generator 'http(x|core)2", ResourceWarning)
        yield


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item):
    if inspect.iscoroutinefunction(test := item.obj):
        run = LOOPS[item.funcargs.get("loop", "trio")]
        item.obj = lambda **fixtures: unless_it_hangs(run, functools.partial(test, **fixtures))
        item.own_markers = [mark for mark in item.own_markers if mark.name != "trio"]
    return (yield)


@pytest.fixture
def connect():
    """Opens a host with these servers, by name."""

    def connect(*, plugins=(), tables=None, settings=None, **servers):
        tables = {"mcp": {"servers": servers, **(settings or {})}, **(tables or {})}
        return open_host(config={"plugins": tables}, autoload=[*tables, "timeout"], plugins=plugins)

    return connect


@pytest.fixture
def reports(caplog):
    """What the plugin has reported so far, as one text."""
    return lambda: "\n".join(each.getMessage() for each in caplog.records if each.name == "dsh_host")


@pytest.fixture
def until():
    async def until(condition):
        with anyio.fail_after(HANG_SECONDS / 2):
            while not condition():  # noqa: ASYNC110
                await anyio.sleep(0.01)

    return until


class Journal:
    """The lines in which the servers of one test say what they did."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def count(self, line):
        return self.path.read_text().splitlines().count(line)

    def pids(self):
        return [int(line[4:]) for line in self.path.read_text().splitlines() if line.startswith("pid ")]

    def alive(self):
        def is_alive(pid):
            try:
                return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return False

        return list(filter(is_alive, self.pids()))


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")


class Scripted(dict):
    """The table of a scripted server."""

    def __init__(self, path, script):
        super().__init__(
            command=sys.executable, args=["-I", "-S", str(HERE / "scripted_server.py"), str(path)]
        )
        self._path, self._script = path, {}
        self.change(**script)

    def change(self, **script):
        self._script |= script
        tools = [{"name": each} if isinstance(each, str) else each for each in self._script["tools"]]
        tools = [{"inputSchema": {"type": "object"}} | each for each in tools]
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps(self._script | {"tools": tools}))
        draft.replace(self._path)


@pytest.fixture
def scripted(tmp_path, journal):
    def scripted(*tools, **script):
        path = tmp_path / f"script{len(list(tmp_path.glob('script*')))}.json"
        return Scripted(path, {"tools": tools or ["do"], "journal": str(journal.path), **script})

    return scripted


class HttpServer:
    """The SDK's server on a loopback port that stays ours while it is stopped."""

    def __init__(self, journal, kind="http"):
        self._kind, self._journal, self._process = kind, journal, None
        self._socket = self._bind(0)
        self._port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/{'sse' if kind == 'sse' else 'mcp'}"

    def _bind(self, port):
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(("127.0.0.1", port))
        return bound

    def start(self):
        with self._socket as listening:
            listening.listen()
            self._process = subprocess.Popen(
                [sys.executable, HERE / "sdk_server.py", self._kind, str(listening.fileno())],
                pass_fds=[listening.fileno()],
                env=os.environ | {"JOURNAL": str(self._journal.path)},
            )
        return self

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process, self._socket = None, self._bind(self._port)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()
        self._socket.close()


@pytest.fixture
def http_server(journal):
    """Not yet started."""
    with HttpServer(journal) as server:
        yield server


@pytest.fixture(params=["stdio", "stdio handshake", "http", "http handshake", "sse handshake"])
def sdk_server(request, journal):
    """The table of a server on the official SDK, for each transport and each kind of revision."""
    kind, *handshake = request.param.split()
    table = {"handshake": bool(handshake)}
    if kind == "stdio":
        arguments = {"args": [str(HERE / "sdk_server.py")], "env": {"JOURNAL": str(journal.path)}}
        yield table | {"command": sys.executable, **arguments}
    else:
        with HttpServer(journal, kind) as server:
            yield table | {"url": server.start().url}
