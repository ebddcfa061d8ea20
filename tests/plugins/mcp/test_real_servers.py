"""`mcp-server-git` and `mcp-server-time`, through the command line."""

import json
import subprocess
import sys

import pytest

CONFIG = """
[plugins.mcp]
file = "servers.json"
[plugins.mcp.servers.git]
command = {python}
args = ["-m", "mcp_server_git", "--repository", "."]
[plugins.mcp.servers.broken]
command = "sh"
args = ["-c", "echo no licence >&2"]
[plugins.permissions]
deny = ["mcp__git__git_create_branch"]
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "host.toml").write_text(CONFIG.format(python=json.dumps(sys.executable)))
    time = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]}
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"time": time}}))

    def run(*command, input=None):
        return subprocess.run(command, cwd=tmp_path, input=input, capture_output=True, text=True, check=True)

    run("git", "init", "--initial-branch=trunk")
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "--allow-empty",
        "-mfirst",
    )
    return run


def test_a_reply_runs_on_both_servers_and_a_deny_rule_holds(run, tmp_path):
    repository = {"repo_path": str(tmp_path)}
    calls = [
        ("mcp__git__git_add", repository | {"files": ["host.toml"]}),
        ("mcp__git__git_create_branch", repository | {"branch_name": "forbidden"}),
        (
            "mcp__time__convert_time",
            {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"},
        ),
        ("mcp__time__get_current_time", {"timezone": "Nowhere/Land"}),
    ]
    blocks = [{"type": "tool_use", "id": name, "name": name, "input": input} for name, input in calls]
    reply = json.dumps({"role": "assistant", "content": blocks})
    done = run(sys.executable, "-m", "dsh_host", "--config", "host.toml", "run", input=reply)

    [message] = json.loads(done.stdout)
    assert [bool(each.get("is_error")) for each in message["content"]] == [False, True, False, True]
    assert "T21:00:00+09:00" in str(message["content"][2])
    assert "Nowhere/Land" in str(message["content"][3])
    assert run("git", "diff", "--cached", "--name-only").stdout == "host.toml\n"
    assert run("git", "branch").stdout == "* trunk\n"


def test_the_list_of_tools_says_why_a_server_is_missing(run):
    done = run(sys.executable, "-m", "dsh_host", "--config", "host.toml", "tools")
    assert "mcp__git__git_status" in done.stdout
    assert "mcp__time__convert_time" in done.stdout
    assert 'server "broken" exited with status 0' in done.stderr
    assert "no licence" in done.stderr
