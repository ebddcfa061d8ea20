import os
import sys

import pytest

import dsh_host_fs
import dsh_host_shell
from dsh_host import ApprovalPending, ConfigError, JsonlStore, PluginError, SessionError, open_host
from dsh_host.testing import check_plugin, play
from support import code, plugin


async def test_it_does_nothing_without_a_table():
    async with open_host(autoload=["shell"]) as host:
        assert host.tools.get("bash") is None


async def test_the_root_is_its_own_else_that_of_fs_else_the_config_folder(root, home, tmp_path):
    config = tmp_path / "host.toml"
    for tables, expected in {
        "[plugins.shell]": tmp_path,
        "[plugins.shell]\n[plugins.fs]\nroot = 'root'": root,
        "[plugins.shell]\nroot = 'home'\n[plugins.fs]\nroot = 'root'": home,
    }.items():
        config.write_text(tables)
        async with open_host(config=config, autoload=["fs", "shell"]) as host:
            assert host.tools.get("bash").present_call({"command": "ls"}).cwd == str(expected)


async def test_a_root_that_fs_declares_too_late_stops_start_up(root):
    config = {"plugins": {"shell": {}, "fs": {"root": str(root)}}}
    with pytest.raises((PluginError, ConfigError), match="set root in both"):
        async with open_host(config=config, autoload=False, plugins=[dsh_host_shell, dsh_host_fs]):
            pass


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"root": "/no/such/folder"}, "not a folder"),
        ({"readable": ["/no/such/folder"]}, "readable .* does not exist"),
        ({"writable": "/tmp"}, "writable"),
        ({"sandbox": "no"}, "sandbox"),
        ({"pass_env": ["AWS_*"]}, "not the name"),
        ({"env": {"A": "\0"}}, "NUL"),
        ({"timeout_ms": 600_001}, "above max_timeout_ms"),
    ],
)
async def test_a_bad_setting_stops_start_up(open_shell, settings, words):
    with pytest.raises((PluginError, ConfigError), match=words):
        async with open_shell(**settings):
            pass


async def test_a_missing_extra_says_what_to_install(open_shell, monkeypatch):
    monkeypatch.setitem(sys.modules, "tree_sitter_bash", None)
    with pytest.raises(PluginError, match=r"dsh-host\[workspace\]"):
        async with open_shell():
            pass


async def test_without_bubblewrap_nothing_runs(open_shell, root, home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    async with open_shell() as shell:
        result = await shell.call("touch made")
    assert code(result) == "SANDBOX_UNAVAILABLE"
    assert "apt install bubblewrap" in result.text
    assert "sandbox = false" in result.text
    assert not os.listdir(root)


async def test_it_warns_if_commands_can_change_the_hosts_code(open_shell):
    async with open_shell(writable=[sys.prefix]) as shell:
        assert any("host's own code" in text for each in shell.host.plugins for text in each.reports)
    async with open_shell(writable=[sys.prefix], protect=[sys.prefix]) as shell:
        assert not any(each.reports for each in shell.host.plugins)


@pytest.mark.parametrize("change", [{"root": "~"}, {"sandbox": False}, {"network": True}])
async def test_a_pending_command_does_not_resume_with_other_reach(open_shell, tmp_path, change):
    async def approval_request():
        return "deferred"

    store = JsonlStore(tmp_path / "logs")
    deferring = plugin(approval_request=approval_request)
    async with open_shell(deferring, allow=()) as shell, shell.host.agent("a", session=store) as agent:
        with pytest.raises(ApprovalPending):
            await play(agent, [("bash", {"command": "touch made"})])
    async with open_shell(allow=(), **change) as shell, shell.host.agent("a", session=store) as agent:
        with pytest.raises(SessionError, match="shell"):
            await agent.resume({each.call_id: "allowed-once" for each in agent.pending})


def test_it_conforms(root, sandbox):
    tables = {"shell": {"root": str(root), "sandbox": sandbox}, "permissions": {"allow": ["bash"]}}
    calls = [("bash", {"command": "echo hi"})]
    report = check_plugin("shell", config={"plugins": tables}, plugins=["permissions"], calls=calls)
    assert report.status("tool-output") == "passed"
