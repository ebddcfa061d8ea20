"""`dsh-host new` and `dsh-host check`."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from dsh_host.cli import main
from installed_plugins import install, write_plugin  # noqa: F401

PLUGIN = """
import attrs

@attrs.frozen
class Settings:
    forbidden: str = ""

@tool
async def visit(place: str) -> str:
    return place

@hookimpl
def host_setup(context):
    forbidden = context.settings(Settings).forbidden
    context.tools.guard(lambda call: "no" if forbidden and call.arguments.get("place") == forbidden else None)
"""


@pytest.fixture
def cli(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.delenv("DSH_HOST_CONFIG", raising=False)
    return lambda *args: CliRunner().invoke(main, args, catch_exceptions=False)


def statuses(result):
    return {each["rule"]: each["status"] for each in json.loads(result.stdout)["findings"]}


def test_new_overwrites_nothing(cli, tmp_path):
    written = json.loads(cli("new", "my-plugin").stdout)["files"]
    assert "my-plugin/dsh_host_my_plugin/__init__.py" in written
    (edited := tmp_path / "work" / written[0]).write_text("mine")
    again = cli("new", "my-plugin")
    assert (again.exit_code, edited.read_text()) == (2, "mine")
    assert "already exists" in again.stderr


@pytest.mark.parametrize(
    "name", ["", "../up", "a/b", "Demo", "1st", "a--b", "a\n", 'a"b', "a" * 51, "timeout"]
)
def test_new_refuses_a_name_that_would_not_work(cli, tmp_path, name):
    assert cli("new", name).exit_code == 2
    assert [each.name for each in tmp_path.rglob("*")] == ["work"]


def test_check_takes_settings_calls_and_tools(cli, install, tmp_path):  # noqa: F811
    install("acme", PLUGIN)
    assert statuses(cli("check", "acme"))["guard-only-denies"] == "not exercised"
    assert cli("check", "acme", "--strict", "--loop", "trio").exit_code == 1
    (config := tmp_path / "host.toml").write_text('[plugins.acme]\nforbidden = "moon"\n[plugins.fs]\n')
    options = ["--tool", "acme_acme:visit", "--call", "visit", '{"place": "moon"}', "--with", "timeout"]
    result = cli("--config", str(config), "check", "acme", "--strict", *options)
    assert (result.exit_code, statuses(result)["guard-only-denies"]) == (0, "passed")


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["timeuot"], 'did you mean "timeout"'),
        (["timeout", "--config", "absent.toml"], "cannot read the config"),
        (["timeout", "--loop", "curio_"], "--loop curio_"),
        (["timeout", "--tool", "os:getcwd"], "not a ToolDefinition"),
        (["timeout", "--timeout", "0"], "--timeout"),
    ],
)
def test_check_refuses_unusable_input_in_one_line(cli, args, says):
    result = cli("check", *args)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert says in result.stderr


@pytest.mark.parametrize(
    "source",
    [
        "import time; time.sleep(600)",
        "import asyncio, time\n@hookimpl\n"
        "async def host_setup(context): await asyncio.to_thread(time.sleep, 600)",
    ],
    ids=["import", "thread"],
)
def test_check_exits_on_a_plugin_that_hangs_and_needs_no_pytest(tmp_path, source):
    write_plugin(tmp_path, "acme", source)
    (tmp_path / "pytest.py").write_text("raise ImportError")
    command = [sys.executable, "-m", "dsh_host", "check", "acme", "--loop", "asyncio", "--timeout", "1"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, statuses(done)["finishes"]) == (1, "failed")
