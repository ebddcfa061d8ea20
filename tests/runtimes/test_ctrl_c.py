"""Ctrl-C, sent to a real process that uses `dsh_host.sync`."""

import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest

PRELUDE = '''
import signal, sys, threading, time, anyio
from dsh_host import ToolCall, ToolRunContext, sync, tool

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
signal.alarm(30)
started = threading.Event()

@tool
async def slow() -> None:
    """Clean up slowly."""
    try:
        started.set()
        print("started")
        await anyio.sleep_forever()
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0.05)
        print("cleaned up")

@tool
def stuck(context: ToolRunContext) -> None:
    """Ignore the signal."""
    context.signal.on_abort(lambda: print("signalled"))
    print("started")
    time.sleep(60)

def reply(*names):
    calls = [{"type": "tool_use", "id": f"c{n}", "name": name, "input": {}} for n, name in enumerate(names)]
    return {"role": "assistant", "content": calls}

host = sync.open_host(tools=[slow, stuck], config={"loop": sys.argv[1]}, autoload=False)
'''


@pytest.fixture(params=["trio", "asyncio"])
def running(request):
    @contextmanager
    def start(program):
        command = [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(program), request.param]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            yield process

    return start


def interrupt_at(line, process):
    assert process.stdout.readline() == f"{line}\n", process.stderr.read()
    process.send_signal(signal.SIGINT)


def test_it_drains_the_batch_then_raises_and_the_host_goes_on(running):
    with running("""
        with host, host.agent("main") as agent:
            try:
                with agent.step("anthropic") as step:
                    step.run(reply("slow", "slow"))
            except KeyboardInterrupt:
                print(*(each.result.error.info.code for each in step.batch.results))
            print(agent.tools.call("missing").error.info.code)
    """) as process:
        interrupt_at("started", process)
        assert process.stdout.read() == "cleaned up\nABORTED ABORTED_BEFORE_DISPATCH\nUNKNOWN_TOOL\n"
    assert process.returncode == 0


def test_it_stops_other_threads_calls_as_it_leaves_the_hosts_block(running):
    with running("""
        threading.excepthook = lambda failure: print(failure.exc_type.__name__)
        with host:
            threading.Thread(target=host.tools.call, args=["slow"]).start()
            time.sleep(60)
    """) as process:
        interrupt_at("started", process)
        assert process.stdout.read() == "cleaned up\nClosedError\n"
    assert process.returncode == -signal.SIGINT


def test_a_second_one_exits_though_a_plain_body_is_stuck(running):
    with running("""
        with host, host.agent("main") as agent, agent.step("anthropic") as step:
            step.run(reply("stuck"))
    """) as process:
        interrupt_at("started", process)
        interrupt_at("signalled", process)
    assert process.returncode == -signal.SIGINT
