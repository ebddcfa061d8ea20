import os
import shutil
import subprocess
from contextlib import asynccontextmanager
from uuid import uuid4

import psutil
import pytest

from dsh_host import open_host


class Shell:
    """A host with the shell plugin, called as a model would."""

    def __init__(self, host):
        self.host = host
        self.agent = host.agent("main")

    async def call(self, command, **arguments):
        return await self.agent.tools.call("bash", {"command": command, **arguments})

    async def output(self, command):
        result = await self.call(command)
        assert not result.is_error, result.text
        assert result.value["exit_code"] == 0, result.text
        return result.value["output"]

    async def fails(self, command):
        """The output of a command that must run, and must not succeed."""
        result = await self.call(command)
        assert not result.is_error, result.text
        assert result.value["exit_code"] != 0, command
        return result.value["output"]


@pytest.fixture(scope="session")
def bubblewrap():
    if shutil.which("bwrap") is None:
        reason = "bubblewrap (bwrap) is not installed"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(params=[True, False], ids=["confined", "unconfined"])
def sandbox(request):
    if request.param:
        request.getfixturevalue("bubblewrap")
    return request.param


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def git(root):
    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)

    return git


@pytest.fixture
def open_shell(root):
    @asynccontextmanager
    async def open_shell(*plugins, allow=("bash",), deny=(), tables=None, **settings):
        tables = {
            "fs": {"root": str(root)},
            "shell": settings,
            "permissions": {"allow": list(allow), "deny": list(deny)},
            **(tables or {}),
        }
        async with open_host(config={"plugins": tables}, autoload=list(tables), plugins=plugins) as host:
            yield Shell(host)

    return open_shell


class Sleepers:
    """`command` sleeps for a time that nothing else does, which is how its processes are found."""

    def __init__(self):
        self._seconds = f"60.{uuid4().int % 10**12}"
        self.command = f"sleep {self._seconds}"

    def alive(self):
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if each.info["cmdline"] == ["sleep", self._seconds]]


@pytest.fixture
def sleepers():
    sleepers = Sleepers()
    yield sleepers
    for process in sleepers.alive():
        process.kill()
