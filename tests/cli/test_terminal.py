"""The command on a real pty."""

import json
from pathlib import Path

import pytest

QUESTION = "[y]es / [a]lways / [N]o"
ACME = """
    import anyio
    from pathlib import Path

    @tool(needs_approval=True, present_call=lambda args: TerminalCallView(args["command"]))
    def shell(command: str, user: str = "me") -> str:
        "Note a command."
        with open("ran", "a") as file:
            print(command, file=file)
        return "noted"

    @tool
    async def build(context: ToolRunContext) -> str:
        "Report, make a nested call, and wait for the file `go`."
        await context.call("read", {"path": "notes.txt"})
        context.progress("old news\\n" * 10_000)
        context.progress("linking \\x1b]0;title\\x07", done=3, total=4)
        while not Path("go").exists():
            await anyio.sleep(0.01)
        return "built [red]all[/red]"

    @hookimpl
    def host_setup(context):
        context.tools.register(shell)
        context.tools.register(build)
        context.tools.redact(lambda text: text.replace("s3cret", "***"), hold=lambda text: 0)
"""


def shell(command, **more):
    return "shell", {"command": command, **more}


def test_progress_is_live_and_nested_calls_are_drawn_under_their_card(spawn, reply):
    Path("reply.json").write_text(reply(("build", {}), ("raed", {})))
    process = spawn("run", "reply.json", plugin=ACME, terminal=True)
    process.wait_for("linking \\x1b]0;title\\x07")
    process.wait_for("3/4")
    Path("go").touch()
    assert process.finish()[0] == 0
    cards = process.screen[process.screen.index("╭─ • build") :]
    assert cards.index("built [red]all[/red]") < cards.index("\n  ╭─ ≡ Read notes.txt") < cards.index("raed")
    assert "2 calls, 1 failed" in cards
    assert "\x1b" not in process.screen


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_the_answers_are_no_yes_and_always(spawn, reply, loop):
    Path("host.toml").write_text(f'loop = "{loop}"')
    Path("reply.json").write_text(reply(*map(shell, ["first", "second", "third", "fourth"])))
    process = spawn("--config", "host.toml", "run", "reply.json", plugin=ACME, terminal=True)
    process.type("y\n")  # before any question, so it answers none
    for number, keys in enumerate(["\n", "maybe\n", "Y\n", "always\n"], 1):
        process.wait_for(QUESTION, times=number)
        process.type(keys)
    assert process.finish()[0] == 0
    assert Path("ran").read_text().split() == ["second", "third", "fourth"]
    assert process.screen.index("the user rejected") < process.screen.index("$ second")


def test_the_question_goes_to_the_controlling_terminal_and_hides_nothing_but_secrets(spawn, reply):
    command = "".join(f"step {number}\n" for number in range(60)) + "\x1b[1Arm x"
    process = spawn("run", stdin=reply(shell(command, user="root:s3cret")), plugin=ACME, terminal=())
    process.wait_for(QUESTION)
    assert all(f"step {number} " in process.screen for number in range(60))
    assert "\\x1b[1Arm x" in process.screen
    assert 'user: "root:***"' in process.screen
    assert "scroll up" in process.screen
    process.type("y\n")
    status, stdout = process.finish()
    assert (status, json.loads(stdout)[0]["content"][0]["content"]) == (0, "noted")


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_ctrl_c_at_the_question_runs_nothing_and_answers_every_call(spawn, reply, loop):
    Path("host.toml").write_text(f'loop = "{loop}"')
    text = reply(shell("first"), shell("second"))
    process = spawn("--config", "host.toml", "run", stdin=text, plugin=ACME, terminal=["stderr"])
    process.wait_for(QUESTION)
    process.type("\x03")
    status, stdout = process.finish()
    assert (status, [each["is_error"] for each in json.loads(stdout)[0]["content"]]) == (130, [True, True])
    assert not Path("ran").exists()


def test_a_process_with_no_terminal_denies(spawn):
    status, stdout = spawn("call", "shell", '{"command": "first"}', plugin=ACME).finish()
    assert (status, json.loads(stdout)["error"]["info"]["code"]) == (1, "APPROVAL_UNAVAILABLE")


@pytest.mark.parametrize("args", [["--json", "plugins"], ["plugins", "--json"]])
def test_json_is_accepted_before_or_after_the_command(spawn, args):
    process = spawn(*args, terminal=True)
    assert process.finish()[0] == 0
    assert "acme" in [each["name"] for each in json.loads(process.screen)]


def test_run_does_not_wait_for_a_reply_to_be_typed(spawn):
    process = spawn("run", terminal=True)
    assert process.finish()[0] == 2
    assert "name a FILE" in process.screen
