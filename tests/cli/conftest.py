import fcntl
import json
import os
import re
import select
import subprocess
import sys
import termios
import time

import pytest
from click.testing import CliRunner

from dsh_host.cli import main
from installed_plugins import install, write_plugin  # noqa: F401

PATIENCE = 60
STREAMS = ("stdin", "stdout", "stderr")
STYLES_AND_MOVES = re.compile(r"\x1b\[(?:[0-9;]*m|2K|1A|\?25[hl])")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    folder = tmp_path / "workspace"
    folder.mkdir()
    (folder / "notes.txt").write_text("one\ntwo é\n", "utf-8")
    monkeypatch.chdir(folder)
    monkeypatch.delenv("DSH_HOST_CONFIG", raising=False)
    return folder


@pytest.fixture
def cli(monkeypatch):
    """Runs the command in this process, which must not ask on the terminal of whoever runs the tests."""
    monkeypatch.setattr("dsh_host.cli.approval.find_terminal", lambda: None)
    return lambda *args, **options: CliRunner().invoke(main, args, catch_exceptions=False, **options)


@pytest.fixture
def reply():
    """An Anthropic message as text, from `(name, arguments)` pairs. The ids are c1, c2 and so on."""

    def reply(*calls):
        blocks = [
            {"type": "tool_use", "id": f"c{number}", "name": name, "input": arguments}
            for number, (name, arguments) in enumerate(calls, 1)
        ]
        return json.dumps({"role": "assistant", "content": blocks})

    return reply


@pytest.fixture
def deployer():
    """The source of a plugin for sessions. Each body that runs adds its call's id to the file `ran`."""
    return """
        import anyio, os, signal
        from pathlib import Path

        def note(context):
            with open("ran", "a") as file:
                print(context.call_id, file=file)

        @tool(needs_approval=True, present_call=lambda args: TerminalCallView(f"deploy {args['to']}"))
        def deploy(to: str, context: ToolRunContext) -> str:
            "Deploy."
            note(context)
            return f"deployed to {to}"

        @tool
        def mark(context: ToolRunContext, key: str = "") -> str:
            "Leave a mark."
            note(context)
            return "marked"

        @tool
        async def relay(name: str, arguments: dict[str, str], context: ToolRunContext, times: int = 1) -> str:
            "Make nested calls."
            return [await context.call(name, arguments) for _ in range(times)][-1].text

        @tool
        async def wait() -> str:
            "Wait for the file `go`."
            print("waiting")
            while not Path("go").exists():
                await anyio.sleep(0.01)
            return "waited"

        @tool
        def die(context: ToolRunContext) -> None:
            "Crash."
            note(context)
            os.kill(os.getpid(), signal.SIGKILL)

        @hookimpl
        def host_setup(context):
            for each in (deploy, mark, relay, wait, die):
                context.tools.register(each)
            context.tools.redact(lambda text: text.replace("s3cret", "***"), hold=lambda text: 0)
    """


class Process:
    """The command in a session of its own. With `terminal`, the streams that it names are on a real pty."""

    def __init__(self, args, env, stdin, terminal):
        self._seen = b""
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (40, 100))
        streams = {name: slave if name in (terminal or ()) else subprocess.PIPE for name in STREAMS}
        self.popen = subprocess.Popen(
            [sys.executable, "-m", "dsh_host", *args],
            env=env,
            start_new_session=True,
            preexec_fn=None if terminal is None else lambda: fcntl.ioctl(slave, termios.TIOCSCTTY, 0),
            **streams,
        )
        self._slave = slave
        self._heard = self.popen.stderr.fileno() if terminal is None else self._master
        if self.popen.stdin:
            self.popen.stdin.write(stdin.encode())
            self.popen.stdin.close()
            self.popen.stdin = None

    @property
    def screen(self):
        """What the terminal, or else stderr, has been sent, without our own colours and cursor moves."""
        return STYLES_AND_MOVES.sub("", self._seen.decode(errors="replace"))

    def _listen(self, seconds):
        ready = select.select([self._heard], [], [], seconds)[0]
        data = os.read(self._heard, 1 << 20) if ready else b""
        self._seen += data
        return bool(data)

    def wait_for(self, text, times=1):
        while self.screen.count(text) < times:
            assert self._listen(PATIENCE), f"no {text!r} in:\n{self.screen}"

    def type(self, keys):
        os.write(self._master, keys.encode())

    def finish(self):
        """The exit status, and stdout if that is a pipe."""
        deadline = time.monotonic() + PATIENCE
        while self.popen.poll() is None:
            assert time.monotonic() < deadline, f"still running after:\n{self.screen}"
            if not self._listen(0):
                time.sleep(0.01)
        while self._listen(0):
            pass
        pipe = self.popen.stdout
        return self.popen.returncode, pipe.read() if pipe and not pipe.closed else None

    def close(self):
        with self.popen:
            self.popen.kill()
        os.close(self._master)
        os.close(self._slave)


@pytest.fixture
def spawn(tmp_path):
    """Starts the command as a real process. `plugin` is the source of an installed plugin, `acme`."""
    started = []

    def spawn(*args, plugin="", stdin="", terminal=None, env=None):
        site = tmp_path / f"process-site-{len(started)}"
        write_plugin(site, "acme", plugin)
        inherited = {key: value for key, value in os.environ.items() if key not in ("COLUMNS", "LINES")}
        settings = {"PYTHONPATH": str(site), "TERM": "xterm", "TTY_INTERACTIVE": "1", **(env or {})}
        started.append(Process(args, inherited | settings, stdin, STREAMS if terminal is True else terminal))
        return started[-1]

    yield spawn
    for each in started:
        each.close()
