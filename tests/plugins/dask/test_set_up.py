"""Settings, start-up, and the default cluster."""

import json
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from dsh_host import PluginError, open_host
from support import make_tool

# Like most scripts, it has no `if __name__ == "__main__"`.
SCRIPT = """
import os, subprocess, sys
from dataclasses import dataclass
lazy import json

import anyio
from dsh_host import open_host, tool

@dataclass
class Place:
    pid: int
    text: str
    near: list[Place]

@tool
def where(word: str) -> Place:
    print("from the body")
    if word == "close":
        subprocess.Popen(["sleep", "600"])
    return Place(os.getpid(), json.dumps(word), [])

async def main():
    config = {"plugins": {"dask": {"tools": ["where"], "workers": 2}}}
    async with open_host(tools=[where], config=config) as host:
        print((await host.tools.call("where", {"word": sys.argv[2]})).text, flush=True)
        sys.stdin.read()

anyio.run(main, backend=sys.argv[1])
"""


def with_table(**table):
    return open_host(tools=[make_tool("crunch")], config={"plugins": {"dask": table}}, autoload=["dask"])


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(("backend", "ending"), [("trio", "close"), ("asyncio", "kill")])
async def test_the_default_cluster_is_private_and_ends_with_its_host(tmp_path, until, backend, ending):
    (tmp_path / "app.py").write_text(SCRIPT)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, tmp_path / "app.py", backend, ending], text=True, **pipes) as app:
        place = json.loads(app.stdout.readline())
        cluster = psutil.Process(app.pid).children(recursive=True)
        assert place["text"] == f'"{ending}"'
        assert place["pid"] in {each.pid for each in cluster}
        listening = {
            each.laddr for process in cluster for each in process.net_connections() if each.status == "LISTEN"
        }
        assert {each.ip for each in listening} == {"127.0.0.1"}
        assert 8787 not in {each.port for each in listening}
        if ending == "kill":
            app.kill()
        output, errors = app.communicate()
    await until(lambda: not any(map(is_running, cluster)))
    assert output == ""
    if ending == "close":
        assert (app.returncode, errors) == (0, "from the body\n")


def test_it_does_nothing_without_a_table():
    script = (
        "import sys, trio, dsh_host\n"
        "async def main():\n"
        "    async with dsh_host.open_host(autoload=['dask']):\n"
        "        print([name for name in sys.modules if name.startswith(('distributed', 'dsh_host_dask'))])\n"
        "trio.run(main)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['dsh_host_dask']\n"


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(PluginError, match=r"dsh-host\[dask\]"):
        async with with_table(tools=["crunch"]):
            pass


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ({"address": ""}, "tcp://HOST:PORT"),
        ({"address": "http://127.0.0.1:8787"}, "tcp://HOST:PORT"),
        ({"address": "tcp://127.0.0.1:1", "workers": 2}, "cannot go with"),
        ({"workers": 0}, "workers"),
        ({"tools": "crunch"}, "tools"),
    ],
)
async def test_bad_settings_stop_start_up(table, fault):
    with pytest.raises(PluginError, match=fault):
        async with with_table(**table):
            pass


@pytest.mark.parametrize("listens", [False, True])
async def test_a_scheduler_that_does_not_answer_stops_start_up(loop, listens):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(PluginError, match=f"scheduler at {address}: no answer in 200 ms"):
            async with with_table(tools=["crunch"], address=address, scheduler_timeout_ms=200):
                pass


async def test_a_name_that_matches_no_tool_is_reported(connect, caplog):
    async with connect(make_tool("crunch"), tools=["crunch", "cr*", "crnch"]):
        assert caplog.messages == [
            'plugin "dask": "crnch" in "tools" matches no tool: did you mean "crunch"?'
        ]


async def test_so_is_a_table_with_no_names(caplog):
    async with with_table():
        assert "names no tool" in caplog.text
