import os
import random
import shutil
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from dsh_host import ToolCall, ToolRunContext, tool
from dsh_host_shell.parsing.subjects import subjects_of
from support import code, codes, plugin

ALLOWED = [
    "echo hi",
    "echo a && git status -s || echo b; echo c | cat &",
    "(echo a; { echo b; })\n\n# touch x\necho c # touch x",
    "if [ -f x ]; then echo a; else ! echo b; fi",
    "e\\cho 'a; touch x' \"\\$(touch x)\" $'a\\n'",
    "'git' \"status\"",
    "echo a \\\n  b",
    "echo hi 2>&1 >/dev/null",
    "echo src/*.py ~/x $? HEAD@{1} café",
    "timeout 5 echo hi",
    "bash -c 'echo a; git status'",
]
ASKED = [
    "echo hi && touch x",
    "echo $(touch x)",
    "echo hi > x",
    "echo `touch x`",
    "echo <(touch x)",
    "echo hi\ntouch x",
    "echo hi\n\\touch x",
    "echo hi &>> x",
    "echo hi >&x",
    "echo hi > /dev/null/../x",
    "cat < x",
    "cat <<EOF\n`touch x`\nEOF",
    "echo 'unclosed",
    "echo ${x:=y}",
    "echo $((x))",
    "((x)); echo",
    "[[ x -eq 1 ]]",
    "[ -v 'a[$(touch x)]' ]",
    "echo hi\r",
    "PATH=. echo hi",
    "PATH=.; echo hi",
    "export PATH=.; echo hi",
    "for PATH in .; do echo; done",
    "echo() { cat; }; echo",
    "./echo hi",
    "'git status' x",
    "git statusx",
    "timeout 5 touch x",
    "timeout --odd 5 echo hi",
    "bash -c 'echo a; touch x'",
    "echo touch x | bash",
    "# nothing",
]
DENIED = [
    "rm x",
    "ls; ls | rm x &",
    "'rm' x",
    'r"m" x',
    "\\rm x",
    "r\\\nm x",
    "ls\n\\rm x",
    "$'\\x72m' x",
    "/bin/rm x",
    "'/my bin/rm' x",
    '"$dir"/rm x',
    "A=1 B='two words' rm x",
    "rm $file > log",
    "> log rm x",
    "echo $(rm x)",
    'echo "`rm x`"',
    "x=$(rm x)",
    "cat <<EOF\n$(rm x)\nEOF",
    "cat <<EOF | rm x\nEOF",
    "f() { rm x; }",
    "for f in *; do rm $f; done",
    "case a in a) rm x;; esac",
    "env -i -u A B=1 rm x",
    "/usr/bin/env rm x",
    "sudo -u root nice -n 5 timeout -s KILL 5 command rm x",
    "time rm x",
    "time { rm x; }",
    "exec rm x",
    "bash -lc 'ls; rm x'",
    "sh -eu -o pipefail -c \"env bash -c 'rm x'\"",
    "eval 'rm' x",
    "trap 'rm x' EXIT",
    "ls | xargs -n 1 rm",
    "find . -exec ls {} + -exec rm {} \\;",
    "git   'push' origin",
    "git 2>/dev/null push",
    "ls | git 2>&- push",
]
UNKNOWN = [
    "$program x",
    "r? x",
    "/bin/r* x",
    "{rm,x}",
    "git $verb",
    "git pu*",
    "git {push,origin}",
    'bash -c "$script"',
    'eval "$script"',
    "env -S 'rm x'",
    "echo push | xargs git",
    "sh < script",
    "source /dev/stdin",
    "alias ls=rm",
    "printf -v 'a[$(rm x)]' y",
    "ls &&",
    "ls; {}",
    "git\\\n 2>&1",
    "ls|" * 10_000,
    "env " * 5000 + "ls",
    "$(" * 8000 + "ls" + ")" * 8000,
]
UNTOUCHED = [
    "rmdir x",
    "git rm x",
    "echo rm x",
    "echo 'a; rm x'",
    "command -v rm",
    "sh script.sh",
    "ls # rm x",
]


async def misjudged(shell, commands, expected):
    previews = {each: await shell.host.tools.preview("bash", {"command": each}) for each in commands}
    return {each[:80]: preview.outcome for each, preview in previews.items() if preview.outcome != expected}


async def test_every_part_must_be_allowed(open_shell):
    patterns = ("echo *", "git status*", "cat *", "[ *", "timeout *", "bash *")
    async with open_shell(allow=[f"bash({each})" for each in patterns]) as shell:
        assert await misjudged(shell, ALLOWED, "allow") == {}
        assert await misjudged(shell, ASKED, "ask") == {}


async def test_a_deny_on_any_part_denies_and_the_unknown_asks(open_shell):
    async with open_shell(deny=["bash(rm *)", "bash(git push*)"]) as shell:
        assert await misjudged(shell, DENIED, "refuse") == {}
        assert await misjudged(shell, UNKNOWN, "ask") == {}
        assert await misjudged(shell, UNTOUCHED, "allow") == {}


def test_bash_runs_nothing_that_a_clear_line_does_not_show(tmp_path):
    """Random lines go to a real bash that finds no programs, and notes each one that it is asked for."""
    pieces = [
        *"aab      ;;&|\n\n'\"\\\\#(){}!=$`<>[]~*,",
        " && ",
        " || ",
        "\\\n",
        " 2>&1",
        " >/dev/null",
        "$'",
        "A=",
    ]
    choose = random.Random(int(os.environ.get("FUZZ_SEED", "0")))
    start_up, log = tmp_path / "start", tmp_path / "log"
    start_up.write_text(f"command_not_found_handle() {{ printf '%s\\0' \"$*\" >> {log}; }}; trap wait EXIT")
    (folder := tmp_path / "empty").mkdir()
    variables = {"PATH": str(folder), "BASH_ENV": str(start_up), "HOME": "~"}
    compared = 0
    while compared < int(os.environ.get("FUZZ_LINES", "150")):
        line = "a " + "".join(choose.choices(pieces, k=choose.randint(2, 10)))
        subjects = subjects_of(line)
        if any(each.opaque for each in subjects):
            continue
        log.write_text("")
        bash = [shutil.which("bash"), "-c", line]
        subprocess.run(bash, env=variables, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        shown = [unquoted(each.command) for each in subjects]
        for ran in log.read_text().split("\0")[:-1]:
            assert any(each.endswith(unquoted(ran)) for each in shown), (line, ran, subjects)
        assert not any(folder.iterdir()), line
        compared += 1


def unquoted(text):
    return text.replace("'", "").replace('"', "")


def approver(answer):
    async def approval_request(request):
        return answer(request)

    return plugin("approver", approval_request=approval_request)


async def test_bash_needs_approval_until_a_rule_lifts_it(open_shell, sandbox, root):
    asked = []
    refuser = approver(lambda request: asked.append(request.execution.arguments["command"]) or "rejected")
    commands = ["echo hi && touch x", "echo $(touch x)", "echo hi > x", "true"]
    async with open_shell(refuser, allow=["bash(echo *)"], sandbox=sandbox) as shell:
        assert await shell.output("echo hi") == "hi\n"
        assert all([(await shell.call(command)).is_error for command in commands])
    assert asked == commands
    assert not (root / "x").exists()


async def test_each_answer_binds_to_its_call(open_shell, sandbox, root):
    only_a = approver(lambda request: "allowed-once" if request.call_id == "A" else "rejected")
    async with open_shell(only_a, allow=(), sandbox=sandbox) as shell:
        calls = [ToolCall(name, "bash", {"command": f"echo {name} >> ran"}) for name in "BA"]
        batch = await shell.agent.tools.execute(calls)
    assert [each == "ok" for each in codes(batch)] == [False, True]
    assert (root / "ran").read_text() == "A\n"


@pytest.mark.parametrize("route", ["child", "nested", "run_code"])
async def test_a_deny_holds_on_every_route(open_shell, root, route):
    @tool
    async def outer(command: str, context: ToolRunContext) -> str:
        """Pass a command on."""
        return (await context.call("bash", {"command": command})).text

    tables = {"ptc": {}} if route == "run_code" else {}
    async with open_shell(deny=["bash(touch denied)"], sandbox=False, tables=tables) as shell:
        shell.host.tools.register(outer)
        child = shell.host.agent("child", parent=shell.agent)
        for command in ("touch allowed", "touch denied"):
            call = {
                "child": ("bash", {"command": command}),
                "nested": ("outer", {"command": command}),
                "run_code": ("run_code", {"code": f"await tools.bash({ {'command': command} })"}),
            }[route]
            result = await child.tools.call(*call)
    assert "denied by policy" in result.text, code(result)
    assert os.listdir(root) == ["allowed"]


async def test_a_deny_holds_through_the_mcp_server(root, tmp_path):
    config = tmp_path / "host.toml"
    rules = "allow = ['bash', 'write']\ndeny = ['write', 'bash(touch denied)']"
    config.write_text(
        f"[plugins.fs]\nroot = 'root'\n[plugins.shell]\nsandbox = false\n[plugins.permissions]\n{rules}"
    )
    arguments = ["-c", "from dsh_host.cli import main; main()", "--config", str(config), "serve"]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        await client.call_tool("bash", {"command": "touch allowed"})
        for call in (("bash", {"command": "touch denied"}), ("write", {"path": "denied", "content": ""})):
            assert "denied by policy" in (await client.call_tool(*call)).content[0].text
    assert os.listdir(root) == ["allowed"]
