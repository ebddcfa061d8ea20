"""The tables, and the JSON file of servers."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_host import ConfigError, open_host
from support import code


async def surroundings(host, server="s"):
    return (await host.tools.call(f"mcp__{server}__do", {"surroundings": True})).value


def names(host):
    return sorted(each.name for each in host.tools.definitions())


@pytest.fixture
def from_file(tmp_path, connect):
    """Opens a host on a file with this text, or with these entries under `mcpServers`."""

    def from_file(content, where="servers.json", **tables):
        path = tmp_path / where
        path.parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps({"mcpServers": content}) if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return connect(settings={"file": str(path)}, **tables)

    return from_file


def test_without_a_table_nothing_is_imported():
    program = """
import sys, trio, dsh_host
async def main():
    async with dsh_host.open_host(autoload=["mcp"]) as host:
        print(len(host.tools.definitions()), [name for name in sys.modules if "mcp" in name])
trio.run(main)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0 ['dsh_host_mcp']\n"


async def test_without_the_extra_it_says_what_to_install(connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r'pip install "dsh-host\[mcp\]"'):
        async with connect():
            pass


async def test_a_child_gets_only_the_environment_that_its_table_names(scripted, connect, monkeypatch):
    monkeypatch.setenv("PRIVATE", "no")
    async with connect(s=scripted() | {"env": {"NAMED": "yes"}}) as host:
        env = (await surroundings(host))["env"]
    assert (env["NAMED"], "PATH" in env, "PRIVATE" in env) == ("yes", True, False)


async def test_a_child_starts_in_the_configs_folder(scripted, tmp_path):
    server, config = scripted(), tmp_path / "host.toml"
    config.write_text(
        "[plugins.mcp.servers.s]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in server.items())
    )
    async with open_host(config=config, autoload=["mcp"]) as host:
        assert Path((await surroundings(host))["cwd"]) == tmp_path


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, r'\[plugins.mcp.servers.s\]: it needs either "command" or "url"'),
        ({"command": "a", "url": "http://127.0.0.1"}, "either"),
        ({"command": "a", "type": "http"}, 'the type "http" does not go with "command"'),
        ({"url": "127.0.0.1/mcp"}, "http:// or https://"),
        ({"url": "http://127.0.0.1", "headers": {"Key": "a\nb"}}, 'the header "Key" must be one line'),
        ({"command": "a", "trustd": True}, 'did you mean "trusted"'),
        ({"command": "a", "args": "--all"}, "args"),
        ({"command": "a", "call_timeout_ms": 0}, "call_timeout_ms"),
    ],
)
async def test_a_bad_table_stops_start_up_before_any_server_runs(table, message, scripted, connect, journal):
    with pytest.raises(ConfigError, match=message):
        async with connect(first=scripted(), s=table):
            pass
    assert journal.pids() == []


async def test_a_file_as_vs_code_keeps_it(from_file, scripted, tmp_path, monkeypatch, reports):
    monkeypatch.setenv("TOKEN", "sesame")
    server = scripted()
    text = f"""\ufeff{{
        // Servers for this project.
        "inputs": [],
        "servers": {{
            "s": {{
                "type": "stdio", /* the default */
                "command": {json.dumps(server["command"])},
                "args": [{json.dumps(server["args"])[1:-1]},
                    "${{workspaceFolder}}${{/}}é", "http://a//b", 80,],
                "env": {{"A": "${{env:TOKEN}}", "B": "${{TOKEN}}",
                    "C": "${{UNSET_NAME:-c}}", "D": 1, "E": null}},
                "autoApprove": ["do"], "trusted": true,
            }},
        }},
    }}""".replace("\n", "\r\n")
    async with from_file(text, "project/.vscode/mcp.json") as host:
        found = await surroundings(host)
        assert tmp_path / "project/.vscode/mcp.json" in host.protected_paths
    assert found["args"] == [f"{tmp_path}/project/é", "http://a//b", "80"]
    assert found["cwd"] == f"{tmp_path}/project"
    assert [found["env"].get(name) for name in "ABCDE"] == ["sesame", "sesame", "c", "1", None]
    assert reports() == ""


async def test_the_home_folder_is_never_taken_for_the_workspace(from_file, scripted, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    server = scripted()
    server["args"] += ["${workspaceFolder}", "${userHome}"]
    async with from_file({"s": server}, ".cursor/mcp.json") as host:
        assert (await surroundings(host))["args"] == [str(Path.cwd()), str(tmp_path)]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (
            {"command": "a", "env": {"K": "${input:api-key}"}},
            '"env.K" uses ${input:api-key}, which only the editor',
        ),
        (
            {"command": "a", "args": ["${env:UNSET_NAME}"]},
            '"args[0]" needs the environment variable UNSET_NAME',
        ),
        ({"command": "a", "args": "--all"}, '"args" must be a list'),
        ({"command": ["a"]}, '"command" must be a string'),
        ({"command": "a", "env": []}, '"env" must be an object'),
        ({"command": "a", "envFile": ".env"}, '"envFile" is not read'),
        ({"command": "a", "disabled": "true"}, '"disabled" and "enabled" must be true or false'),
        ({"url": "ws://127.0.0.1", "type": "ws"}, '"type" must be'),
        ({"command": "a 'b"}, '"command" has a quote that is not closed'),
        ({}, "it needs either"),
        ("a comment", "its entry must be an object"),
    ],
)
async def test_a_bad_entry_costs_only_that_server(entry, reason, from_file, scripted, reports):
    async with from_file({"bad": entry, "s": scripted()}) as host:
        assert names(host) == ["mcp__s__do"]
    assert 'server "bad" in' in reports()
    assert f"is left out: {reason}" in reports()


async def test_a_disabled_server_is_not_even_read(from_file, scripted, reports):
    entries = {
        "a": {"command": "${input:x}", "disabled": True},
        "b": scripted(),
        "c": scripted() | {"disabled": True},
    }
    async with from_file(entries, b={"enabled": False}, c={"enabled": True}) as host:
        assert names(host) == ["mcp__c__do"]
    assert reports() == ""


async def test_a_table_adds_to_a_server_of_the_file_and_only_a_table_can_trust(from_file, scripted):
    entry = scripted({"name": "do", "annotations": {"readOnlyHint": True}}, "drop", "reset")
    entries = {
        "s": entry | {"env": {"KEY": "${input:key}", "MODE": "a"}, "disabledTools": ["drop"]},
        "t": entry | {"trusted": True},
    }
    tables = {"s": {"trusted": True, "exclude": ["reset"], "env": {"KEY": "k"}}, "t": {"include": ["do"]}}
    async with from_file(entries, **tables) as host:
        assert names(host) == ["mcp__s__do", "mcp__t__do"]
        assert [host.tools.get(name).is_concurrency_safe for name in names(host)] == [True, False]
        assert (await surroundings(host))["env"].items() >= {"KEY": "k", "MODE": "a"}.items()


@pytest.mark.parametrize("key", ["url", "serverUrl", "httpUrl"])
async def test_an_address_from_the_file_gets_its_headers(key, from_file, http_server, monkeypatch):
    monkeypatch.setenv("TOKEN", "sesame")
    entry = {"type": "streamable-http", key: http_server.start().url, "headers": {"Key": "${env:TOKEN}"}}
    async with from_file({"s": entry}) as host:
        assert (await host.tools.call("mcp__s__header", {"name": "key", "region": "eu"})).value == "sesame"


async def test_values_expanded_in_the_file_are_never_reported(from_file, monkeypatch, reports):
    monkeypatch.setenv("TOKEN", "s\\x1")
    entries = {
        "a": {"command": "sh", "args": ["-c", 'printf "%s" "$0" >&2', "${env:TOKEN}"]},
        "b": {"command": "${TOKEN}"},
    }
    async with from_file(entries):
        assert reports().count("${env:TOKEN}") == 2
        assert "x1" not in reports()


@pytest.mark.parametrize(
    ("content", "tables", "message"),
    [
        ('{\n"mcpServers": {"a" 1}}', {}, "servers.json is not valid JSON: line 2"),
        ("", {}, "is not valid JSON"),
        ("[" * 5000, {}, "is not valid JSON"),
        ('{"mcpservers": {}}', {}, 'under "mcpServers" or "servers"'),
        ('{"servers": []}', {}, "must have an object of servers"),
        ("{}".encode("utf-16"), {}, "save it as UTF-8"),
        (" " * 300_000, {}, "over the limit of 256 KiB"),
        ({"github": {"command": "a"}}, {"githb": {"exclude": ["push"]}}, 'did you mean "github"'),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_file_that_cannot_be_used_stops_start_up(content, tables, message, from_file):
    with pytest.raises(ConfigError, match=message):
        async with from_file(content, **tables):
            pass


async def test_a_missing_file_stops_start_up(connect, tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read .*none\.json: No such file"):
        async with connect(settings={"file": str(tmp_path / "none.json")}):
            pass


async def test_a_rule_can_name_a_server_whose_name_has_spaces(scripted, connect):
    tables = {"permissions": {"deny": ["mcp__My_Files__v2___drop"]}}
    async with connect(tables=tables, **{"My Files (v2)": scripted("do", "drop")}) as host:
        results = [await host.tools.call(name, {}) for name in names(host)]
    assert [code(each) if each.is_error else "ran" for each in results] == ["ran", "DENIED_BY_RULE"]


async def test_servers_whose_names_come_out_alike_cannot_pass_for_each_other(scripted, connect, reports):
    async with connect(**{"a b": scripted(), "a_b": scripted()}) as host:
        assert names(host) == []
    assert 'would pass for that of a tool of server "a_b"' in reports()


async def test_every_list_of_excluded_tools_counts(from_file, scripted):
    entry = scripted("do", "drop", "reset") | {"excludeTools": ["drop"], "disabledTools": ["reset"]}
    async with from_file({"s": entry}) as host:
        assert names(host) == ["mcp__s__do"]


async def test_a_whole_command_line_in_the_file_is_split_before_it_is_expanded(
    from_file, scripted, monkeypatch
):
    monkeypatch.setenv("FOLDER", "my files")
    server = scripted()
    line = shlex.join(["env", server["command"], *server["args"], "a b"]) + " ${FOLDER} $HOME;"
    async with from_file({"s": {"command": line, "args": []}}) as host:
        assert (await surroundings(host))["args"] == ["a b", "my files", "$HOME;"]


async def test_a_whole_command_line_in_a_table_is_told_where_arguments_go(connect, reports):
    async with connect(s={"command": "env -i"}):
        assert 'its arguments go in "args"' in reports()
