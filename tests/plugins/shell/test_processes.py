import subprocess
import sys
import time
import tracemalloc

import anyio
import psutil
import pytest

from dsh_host import Signal, ToolCall, to_json
from support import HANG_SECONDS, code, plugin


@pytest.fixture(params=["trio", "asyncio"])
def in_shell(request, open_shell, sandbox):
    """Runs the decorated function at once, in real time."""

    def in_shell(body):
        async def main():
            async with open_shell(sandbox=sandbox) as shell:
                with anyio.fail_after(HANG_SECONDS):
                    await body(shell)

        anyio.run(main, backend=request.param)

    return in_shell


def tree(sleepers):
    """Three sleepers: a job, a daemon in its own session, and one that ignores signals."""
    sleep = sleepers.command
    return f"{sleep} & (setsid {sleep} &); (trap '' TERM HUP; {sleep}; true) & "


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await anyio.sleep(0.01)


def test_the_value_says_how_the_command_ended(in_shell, root):
    @in_shell
    async def _(shell):
        failed = await shell.call("pwd; echo err >&2; printf 'caf\\xe9'; exit 3")
        output = f"{root}\nerr\ncaf\ufffd"
        assert failed.value == {"output": output, "exit_code": 3, "signal": None, "omitted_bytes": 0}
        assert failed.text == f"{output}\n[exit code 3]"
        killed = await shell.call("kill -TERM $$")
        assert (killed.value["signal"], killed.text) == ("SIGTERM", "[exit code 143: SIGTERM]")
        assert await shell.output("yes | head -1") == "y\n"


def test_a_background_job_and_a_bare_cat_return_at_once(in_shell, sleepers):
    @in_shell
    async def _(shell):
        assert await shell.output(f"{sleepers.command} & echo hi") == "hi\n"
        assert not sleepers.alive()
        assert (await shell.call("cat")).text == "[no output]"


@pytest.mark.parametrize("ending", ["return", "abort", "cancel"])
def test_the_whole_tree_is_gone_when_the_call_is(in_shell, sleepers, root, ending):
    command = tree(sleepers) + "until [ -e done ]; do sleep 0.01; done"

    @in_shell
    async def _(shell):
        signal = Signal()

        async def end():
            await until(lambda: len(sleepers.alive()) == 3)
            {"return": (root / "done").touch, "abort": signal.abort, "cancel": scope.cancel}[ending]()

        async with anyio.create_task_group() as tasks:
            with anyio.CancelScope() as scope:
                tasks.start_soon(end)
                call = ToolCall("c", "bash", {"command": command})
                batch = await shell.agent.tools.execute([call], signal=signal)
                assert ending == "cancel" or code(batch.results[0].result) == (
                    "ok" if ending == "return" else "ABORTED"
                )
            assert not sleepers.alive()


def test_a_timeout_ends_the_tree_and_keeps_the_output(in_shell, sleepers):
    @in_shell
    async def _(shell):
        for timeout_ms in (1, 30, 300, 1500, 10_000):  # the first ones strike during start-up
            result = await shell.call(tree(sleepers) + "echo begun; wait", timeout_ms=timeout_ms)
            assert code(result) == "COMMAND_TIMEOUT"
            assert not sleepers.alive()
            if "begun" in result.text:
                break
        assert result.text.endswith(f"after {timeout_ms}ms and was killed. Its output:\nbegun\n")


def test_killing_the_host_ends_the_tree(sandbox, sleepers, tmp_path, root):
    config = tmp_path / "host.toml"
    shell = f"[plugins.shell]\nroot = 'root'\nsandbox = {str(sandbox).lower()}"
    config.write_text(f"{shell}\n[plugins.permissions]\nallow = ['bash']")
    script = (
        "import sys, trio, dsh_host\n"
        "async def main():\n"
        "    async with dsh_host.open_host(config=sys.argv[1]) as host:\n"
        "        await host.tools.call('bash', {'command': sys.argv[2]})\n"
        "trio.run(main)"
    )

    def wait_for(count):
        deadline = time.monotonic() + HANG_SECONDS
        while len(sleepers.alive()) != count:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    with subprocess.Popen([sys.executable, "-c", script, config, tree(sleepers) + "wait"]) as host:
        try:
            wait_for(3)
        finally:
            host.kill()
    wait_for(0)


def test_calls_leak_no_descriptors(in_shell):
    @in_shell
    async def _(shell):
        await shell.output("true")
        before = psutil.Process().num_fds()
        assert await shell.output("ls /proc/$$/fd; true") == "0\n1\n2\n"
        await shell.call("sleep 9", timeout_ms=20)
        assert psutil.Process().num_fds() <= before


async def test_output_is_reported_while_the_command_runs(open_shell, sandbox, root):
    seen = []

    def tools_progress(progress):
        seen.append(progress.message)
        (root / "seen").touch()

    async with open_shell(plugin(tools_progress=tools_progress), sandbox=sandbox) as shell:
        # The two bytes of é arrive apart.
        output = await shell.output(
            r"printf 'caf\xc3'; until [ -e seen ]; do sleep 0.01; done; printf '\xa9'"
        )
    assert (seen, output) == (["caf", "é"], "café")


async def test_memory_is_bounded_under_a_flood(open_shell, sandbox):
    seen = []
    watcher = plugin(tools_progress=lambda progress: seen.append(progress.message))
    async with open_shell(watcher, sandbox=sandbox) as shell:
        await shell.output("true")
        tracemalloc.start()
        try:
            result = await shell.call("echo first; yes | head -c 100000000; echo last")
            endless = await shell.call("tr '\\0' x < /dev/zero", timeout_ms=300)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 10_000_000
    head, tail = result.value["output"].split(f"[{result.value['omitted_bytes']} bytes left out]\n")
    assert (head[:8], tail[-7:]) == ("first\ny\n", "y\nlast\n")
    assert len(head + tail) + result.value["omitted_bytes"] == 100_000_011
    assert code(endless) == "COMMAND_TIMEOUT"
    assert len(endless.text) < 31_000
    assert "[no more live output]" in "".join(seen)


async def test_long_output_is_cut_between_lines(open_shell):
    async with open_shell(sandbox=False, max_output_bytes=20) as shell:
        assert await shell.output("seq 1000 1009") == "1000\n1001\n[35 bytes left out]\n1009\n"
        assert await shell.output("seq 1000 1003") == "1000\n1001\n1002\n1003\n"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"command": ""}, "INVALID_ARGS"),
        ({"command": "x" * 32_001}, "INVALID_ARGS"),
        ({"command": "true", "timeout_ms": 600_001}, "INVALID_ARGS"),
        ({"command": "echo \0"}, "INVALID_COMMAND"),
        ({"command": ":" + " " + "😀" * 31_998}, "ok"),
        ({"command": "--version"}, "ok"),
    ],
)
async def test_odd_input(open_shell, arguments, expected):
    async with open_shell(sandbox=False) as shell:
        result = await shell.call(**arguments)
    assert code(result) == expected
    assert "GNU bash" not in result.text


async def test_cards(open_shell, root):
    async with open_shell(sandbox=False) as shell:
        bash = shell.host.tools.get("bash")
        arguments = {"command": "echo hi; exit 2", "description": "Greet"}
        assert to_json(bash.present_call(arguments)) == {
            "card": "terminal",
            "title": "echo hi; exit 2",
            "description": "Greet",
            "cwd": str(root),
        }
        card = bash.present_result(arguments, await shell.call(**arguments))
        assert to_json(card) == {"card": "terminal", "output": "hi\n", "exitCode": 2}
        assert bash.present_result(arguments, await shell.call("kill -9 $$")).signal == "SIGKILL"


async def test_what_python_printed_before_it_was_killed_is_kept(open_shell):
    program = "import os; print('so far'); os.kill(os.getpid(), 9)"
    async with open_shell(sandbox=False) as shell:
        assert "so far\n" in await shell.fails(f'{sys.executable} -c "{program}"')
