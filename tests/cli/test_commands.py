import json
import os
import threading
from importlib.metadata import version
from pathlib import Path

import pytest

ACME = """
    import sniffio
    from pathlib import Path

    @tool(name="acme.loop")
    async def loop() -> str:
        "Name the loop."
        return sniffio.current_async_library()

    @tool(needs_approval=True)
    def deploy(target: str) -> str:
        "Deploy."
        Path("deployed").touch()
        return target

    @tool
    def crash(text: str) -> str:
        "Crash."
        raise KeyError(text)

    @hookimpl
    def host_setup(context):
        context.tools.register(loop, when=lambda step: True)
        context.tools.register(deploy)
        context.tools.register(crash)
        context.tools.guard(lambda call: "frozen" if call.arguments.get("target") == "eu" else None)

    @hookimpl
    async def tools_pre_execute(execution, call_next):
        return Ask("live") if execution.arguments.get("target") == "live" else await call_next()
"""


def test_version_names_the_installed_release(cli):
    assert cli("--version").stdout == f"dsh-host {version('dsh-host')}\n"


@pytest.mark.parametrize("args", [["rn"], ["call"], ["tools", "--format", "claude"], ["run", "--lgo"]])
def test_a_mistake_in_the_command_line_is_one_line(cli, args):
    result = cli(*args)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


def test_call_prints_the_result_and_fails_with_it(cli):
    good, bad = (
        cli("call", "read", "-", input='\ufeff{"path": "notes.txt"}\r\n'),
        cli("call", "read", "{oops"),
    )
    assert (good.exit_code, json.loads(good.stdout)["isError"]) == (0, False)
    assert (bad.exit_code, json.loads(bad.stdout)["error"]["info"]["code"]) == (1, "INVALID_ARGS")


def test_an_unknown_tool_is_named_as_it_was_typed(cli):
    result = cli("call", "fs.read")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["error"]["message"].startswith('unknown tool "fs.read"')


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_a_conditional_tool_runs_on_the_configured_loop(cli, install, loop):
    install("acme", ACME)
    Path("host.toml").write_text(f'loop = "{loop}"\n', "utf-8-sig", newline="\r\n")
    assert json.loads(cli("call", "acme.loop", "--config", "host.toml").stdout)["value"] == loop


@pytest.mark.parametrize(
    ("name", "arguments", "status", "outcome", "stages"),
    [
        ("acme.loop", {}, 0, "allow", []),
        ("deploy", {"target": "us"}, 0, "ask", ["pre-execute"]),
        ("deploy", {"target": "eu"}, 1, "refuse", ["pre-execute", "guard"]),
    ],
)
def test_a_dry_run_gives_each_verdict_and_runs_nothing(
    cli, install, name, arguments, status, outcome, stages
):
    install("acme", ACME)
    result = cli("call", "--dry-run", name, json.dumps(arguments))
    preview = json.loads(result.stdout)
    assert (result.exit_code, preview["outcome"]) == (status, outcome)
    assert [each["stage"] for each in preview["verdicts"]] == stages
    assert not Path("deployed").exists()


@pytest.mark.parametrize(
    ("target", "advice"), [("us", 'allow = ["deploy"]'), ("live", "no allow rule lifts")]
)
def test_with_no_terminal_an_ask_is_a_denial_that_says_how_to_allow_it(cli, install, target, advice):
    install("acme", ACME)
    result = cli("call", "deploy", json.dumps({"target": target}))
    assert result.exit_code == 1
    assert advice in json.loads(result.stdout)["error"]["message"]
    assert not Path("deployed").exists()


def test_with_no_config_a_change_to_the_working_folder_asks(cli, install):
    edit = json.dumps({"path": "notes.txt", "old_string": "one", "new_string": "1"})
    assert 'allow = ["edit"]' in json.loads(cli("call", "edit", edit).stdout)["error"]["message"]
    assert cli("call", "write", '{"path": "new", "content": ""}').exit_code == 1
    assert (os.listdir(), Path("notes.txt").read_text("utf-8")) == (["notes.txt"], "one\ntwo é\n")
    install("bot", "@hookimpl(trylast=True)\nasync def approval_request(): return 'allowed-once'")
    assert cli("call", "edit", edit).exit_code == 0
    assert Path("notes.txt").read_text("utf-8") == "1\ntwo é\n"


def test_another_plugins_approver_has_its_say_first(cli, install):
    install("acme", ACME)
    install("bot", "@hookimpl(trylast=True)\nasync def approval_request(): return 'allowed-once'")
    assert json.loads(cli("call", "deploy", '{"target": "us"}').stdout)["value"] == "us"


def test_a_tools_exception_is_one_line_unless_verbose(cli, install):
    install("acme", ACME)
    quiet, verbose = (cli(*flags, "call", "crash", '{"text": "x"}').stderr for flags in ([], ["--verbose"]))
    assert quiet == "dsh-host: error: call 'call-1' of tool 'crash': unexpected exception: KeyError: 'x'\n"
    assert verbose.startswith(quiet + "Traceback")


def test_a_redacted_traceback_is_also_kept_for_verbose(cli, install):
    install("acme", ACME)
    install(
        "mask",
        "@hookimpl\ndef host_setup(context): context.tools.redact(lambda t: t.replace('s3cret', '***'))",
    )
    quiet, verbose = (cli("call", "crash", '{"text": "s3cret"}', *flags).stderr for flags in ([], ["-v"]))
    assert "Traceback" not in quiet
    assert verbose.endswith("KeyError: '***'\n")


def test_tools_lists_the_schemas_or_a_providers_declarations(cli):
    schemas = {each["name"]: each for each in json.loads(cli("tools").stdout)}
    declared = {each["name"]: each for each in json.loads(cli("tools", "--format", "anthropic").stdout)}
    assert schemas.keys() == declared.keys() >= {"edit", "glob", "grep", "read", "write"}
    assert (
        schemas["read"]["parameters"]["required"] == declared["read"]["input_schema"]["required"] == ["path"]
    )


def test_tools_prints_the_system_prompt(cli, install):
    install("acme", "@hookimpl\ndef host_setup(context): context.prompt('Be brief.')")
    assert json.loads(cli("tools", "--system").stdout) == "Be brief."


def test_reports_are_shown_by_tools_and_listed_by_plugins(cli, install):
    install("acme", "@hookimpl\ndef host_setup(context): context.report('server \\x1b[2J is down')")
    assert cli("tools").stderr == 'dsh-host: warning: plugin "acme": server \\x1b[2J is down\n'
    listed = {each["name"]: each for each in json.loads(cli("plugins").stdout)}
    assert listed["acme"]["reports"] == ["server \x1b[2J is down"]


def test_a_broken_plugin_stops_calls_but_is_listed_after_the_others_in_call_order(cli, install):
    install("aaa")
    install("zzz")
    install("broken", "import no_such_module")
    refused, listed = cli("call", "read", '{"path": "notes.txt"}'), cli("plugins")
    assert (refused.exit_code, refused.stdout, len(refused.stderr.splitlines())) == (2, "", 1)
    statuses = {each["name"]: each for each in json.loads(listed.stdout)}
    assert listed.exit_code == 0
    assert [name for name in statuses if name in ("aaa", "zzz", "broken")] == ["zzz", "aaa", "broken"]
    assert "no_such_module" in statuses["broken"]["error"]


def test_the_config_comes_from_the_option_or_else_the_environment(cli):
    Path("empty.toml").touch()
    Path("fs.toml").write_text("[plugins.fs]")
    env = {"DSH_HOST_CONFIG": "empty.toml"}
    assert '"glob"' not in cli("tools", env=env).stdout
    assert '"glob"' in cli("--config", "fs.toml", "tools", env=env).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("[plugins.fs", "not valid TOML"),
        ('loop = "curio"', "loop"),
        ("[plugins.fs]\nrot = '.'", "rot"),
        ("[plugins.fs]\nroot = '${env:ROOT}'", "${env:ROOT}"),
    ],
)
def test_unusable_settings_are_one_line_and_status_two(cli, text, cause):
    if text:
        Path("host.toml").write_text(text)
    result = cli("--config", "host.toml", "tools", env={"ROOT": "s3cret"})
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in line
    assert "s3cret" not in line


def test_a_config_in_a_pipe_is_read_once_and_keeps_its_rules(cli):
    os.mkfifo("host.toml")
    rules = '[plugins.fs]\n[plugins.permissions]\ndeny = ["glob"]\n'
    threading.Thread(target=Path("host.toml").write_text, args=[rules], daemon=True).start()
    result = cli("--config", "host.toml", "call", "glob", '{"pattern": "*"}')
    assert "DENIED_BY_RULE" in result.stdout


@pytest.mark.parametrize(("args", "command"), [(["rn"], "dsh-host"), (["call"], "dsh-host call")])
def test_a_mistake_points_to_the_help_of_its_own_command(cli, args, command):
    assert cli(*args).stderr.endswith(f"(see {command} --help)\n")
