"""`mcp-server-git` and `mcp-server-time`, through the command line."""

import json
import subprocess
import sys

import pytest

from real_mcp_servers import TIME_SERVER, git, git_server


@pytest.fixture
def dsh_host(tmp_path):
    """Runs a command with these servers, of which only the one tool is denied."""

    def dsh_host(command, servers, deny, input=None):
        (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": servers}))
        (tmp_path / "host.toml").write_text(
            f'[plugins.mcp]\nfile = "servers.json"\n[plugins.permissions]\ndeny = ["{deny}"]\n'
        )
        line = [sys.executable, "-m", "dsh_host", "--config", tmp_path / "host.toml", command]
        return subprocess.run(line, input=input, capture_output=True, text=True, check=True)

    return dsh_host


@pytest.fixture
def run(dsh_host):
    """Each call's outcome, as whether it failed and its content."""

    def run(servers, deny, *calls):
        blocks = [
            {"type": "tool_use", "id": f"c{number}", "name": name, "input": arguments}
            for number, (name, arguments) in enumerate(calls)
        ]
        done = dsh_host("run", servers, deny, json.dumps({"role": "assistant", "content": blocks}))
        assert done.stderr == ""
        [message] = json.loads(done.stdout)
        return zip(
            *[(each.get("is_error", False), str(each["content"])) for each in message["content"]], strict=True
        )

    return run


def test_the_git_server_works_and_a_deny_rule_holds(run, tmp_path):
    repository = {"repo_path": str(tmp_path)}
    failed, texts = run(
        {"git": git_server(tmp_path)},
        "mcp__git__git_create_branch",
        ("mcp__git__git_add", repository | {"files": ["host.toml"]}),
        ("mcp__git__git_create_branch", repository | {"branch_name": "forbidden"}),
        ("mcp__git__git_log", repository),
    )
    assert failed == (False, True, False)
    assert "denied" in texts[1]
    assert "first" in texts[2]
    assert git(tmp_path, "diff", "--cached", "--name-only") == "host.toml\n"
    assert git(tmp_path, "branch") == "* trunk\n"


def test_the_time_server_works_and_a_deny_rule_holds(run):
    noon = {"source_timezone": "UTC", "time": "12:00"}
    failed, texts = run(
        {"time": TIME_SERVER},
        "mcp__time__get_*",
        ("mcp__time__convert_time", noon | {"target_timezone": "Asia/Tokyo"}),
        ("mcp__time__convert_time", noon | {"target_timezone": "Nowhere/Land"}),
        ("mcp__time__get_current_time", {"timezone": "UTC"}),
    )
    assert failed == (False, True, True)
    assert "T21:00:00+09:00" in texts[0]
    assert "Nowhere/Land" in texts[1]
    assert "denied" in texts[2]


def test_the_list_of_tools_says_why_a_server_is_missing(dsh_host):
    broken = {"command": "sh", "args": ["-c", "echo no licence >&2; exit 1"]}
    done = dsh_host("tools", {"time": TIME_SERVER, "broken": broken}, "mcp__broken__*")
    assert "mcp__time__convert_time" in done.stdout
    assert (
        '"broken" exited with status 1, so its tools are unavailable; it last printed: no licence'
        in done.stderr
    )
