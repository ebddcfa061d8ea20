"""What only a real process can show: its streams and its signals."""

import json
import signal
from pathlib import Path

import pytest

NOISY = """
    import atexit, os, subprocess

    print("at import")
    atexit.register(print, "at exit")

    @tool
    def noisy() -> str:
        "Make a noise."
        print("by print \\x1b[2J")
        os.write(1, b"by descriptor\\n")
        subprocess.run(["echo", "by child"])
        return "é 😀"

    @hookimpl
    def host_setup(context):
        context.tools.register(noisy)
"""
SLOW = """
    import anyio, time

    @tool
    async def wait() -> str:
        "Wait."
        print("waiting")
        await anyio.sleep_forever()

    @tool
    async def block() -> str:
        "Block the loop."
        print("waiting")
        time.sleep(600)

    @hookimpl
    def host_setup(context):
        context.tools.register(wait)
        context.tools.register(block)
"""
READ = ("read", {"path": "notes.txt"})


def test_stdout_holds_only_the_result_in_any_locale(spawn):
    process = spawn("call", "noisy", plugin=NOISY, env={"LC_ALL": "C", "PYTHONIOENCODING": "ascii"})
    status, stdout = process.finish()
    assert (status, json.loads(stdout)["value"]) == (0, "é 😀")
    assert sorted(process.screen.splitlines()) == [
        "at exit",
        "at import",
        "by child",
        "by descriptor",
        "by print \\x1b[2J",
    ]


def test_a_closed_pipe_ends_the_command_quietly(spawn):
    process = spawn("tools")
    process.popen.stdout.close()
    assert (process.finish()[0], process.screen) == (141, "")


def test_json_output_imports_no_drawing_code(spawn, reply):
    check = "import atexit, sys\natexit.register(lambda: print('rich loaded:', 'rich' in sys.modules))"
    process = spawn("run", stdin=reply(READ), plugin=check)
    assert (process.finish()[0], process.screen) == (0, "rich loaded: False\n")


@pytest.mark.parametrize(("loop", "number"), [("trio", signal.SIGINT), ("asyncio", signal.SIGTERM)])
def test_an_interrupt_still_gives_every_call_its_result(spawn, reply, loop, number):
    Path("host.toml").write_text(f'loop = "{loop}"\n[plugins.fs]')
    process = spawn("--config", "host.toml", "run", stdin=reply(READ, ("wait", {}), READ), plugin=SLOW)
    process.wait_for("waiting")
    process.popen.send_signal(number)
    status, stdout = process.finish()
    done, interrupted, skipped = json.loads(stdout)[0]["content"]
    assert status == 128 + number
    assert "two é" in done["content"]
    assert "aborted" in interrupted["content"]
    assert "aborted before dispatch" in skipped["content"]


def test_a_second_ctrl_c_exits_even_while_the_loop_is_blocked(spawn):
    process = spawn("call", "block", plugin=SLOW)
    process.wait_for("waiting")
    process.popen.send_signal(signal.SIGINT)
    process.wait_for("press Ctrl-C again")
    process.popen.send_signal(signal.SIGINT)
    assert process.finish() == (130, b"")


def test_a_signal_that_lands_on_another_thread_still_wakes_asyncio(spawn):
    Path("host.toml").write_text('loop = "asyncio"')
    plugin = """
        import signal, threading, time

        @tool
        def unlucky(context: ToolRunContext) -> None:
            "Take the signal once the loop is asleep."
            time.sleep(0.1)
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            aborted = threading.Event()
            context.signal.on_abort(aborted.set)
            print("aborted:", aborted.wait(10))

        @hookimpl
        def host_setup(context):
            context.tools.register(unlucky)
    """
    process = spawn("--config", "host.toml", "call", "unlucky", plugin=plugin)
    assert process.finish()[0] == 130
    assert "aborted: True" in process.screen
