"""Cancellation, timeouts and lost workers."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
import attrs
import pytest
from distributed import get_worker

from dsh_host import Signal, ToolHints, ToolRunContext, open_host, tool
from support import calls, code, codes, plugin

RETRY = {"retry": {"on": ["*"], "delay_ms": 0}}


def note(path, text):
    with path.open("a") as file:
        file.write(f"{text}\n")


def notes(path):
    return path.read_text().splitlines() if path.exists() else []


def wait_for_signal(log, context):
    note(log, os.getpid())
    while not context.signal.aborted:
        time.sleep(0.01)


@tool(concurrency_safe=True, hints=ToolHints(idempotent=True))
def poll(log: Path, context: ToolRunContext) -> str:
    wait_for_signal(log, context)
    time.sleep(0.1)
    note(log, f"cleaned up: {context.signal.reason}")
    return "partial"


@tool
async def sleep(log: Path, context: ToolRunContext) -> None:
    note(log, os.getpid())
    try:
        await anyio.sleep_forever()
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0.1)
        note(log, f"cleaned up: {context.signal.reason}")


@tool(hints=ToolHints(idempotent=True), timeout_ms=500)
def die_late(log: Path, context: ToolRunContext) -> None:
    wait_for_signal(log, context)
    os._exit(1)


@tool(concurrency_safe=True)
def mark(log: Path) -> None:
    note(log, "marked")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def once_started(log, until):
    """Awaits `pending`, and calls `action` when this many bodies have started."""

    async def once_started(pending, action, count=1):
        async def act():
            await until(lambda: len(notes(log)) >= count)
            await anyio.to_thread.run_sync(action)

        async with anyio.create_task_group() as group:
            group.start_soon(act)
            return await pending

    return once_started


@pytest.mark.parametrize("name", ["poll", "sleep"])
async def test_an_abort_reaches_the_body_and_waits_for_it(connect, loop, log, once_started, name):
    stop = Signal()
    async with connect(poll, sleep) as host:
        call = host.tools.call(name, {"log": str(log)}, signal=stop)
        assert code(await once_started(call, lambda: stop.abort("enough"))) == "ABORTED"
        assert notes(log)[1:] == ["cleaned up: enough"]


async def test_so_does_the_callers_cancellation(connect, loop, log, until):
    seen = []
    observer = plugin(tools_result=lambda result: seen.append((code(result), len(notes(log)))))
    async with connect(sleep, plugins=[observer]) as host, anyio.create_task_group() as group:
        group.start_soon(host.tools.call, "sleep", {"log": str(log)})
        await until(lambda: notes(log))
        group.cancel_scope.cancel()
    assert seen == [("ABORTED", 2)]


async def test_so_does_a_timeout(connect, log):
    async with connect(attrs.evolve(sleep, timeout_ms=500)) as host:
        while not notes(log):  # on a busy machine, the deadline may pass before the body starts
            assert code(await host.tools.call("sleep", {"log": str(log)})) == "TOOL_TIMEOUT"
        assert notes(log)[1:] == ["cleaned up: tool call timed out after 500ms"]


async def test_a_call_that_is_aborted_in_the_queue_never_starts(connect, log, until):
    busy = Signal()
    async with connect(poll, attrs.evolve(mark, timeout_ms=100)) as host:
        async with anyio.create_task_group() as group:
            both = calls(*[("poll", {"log": str(log)})] * 2)
            group.start_soon(lambda: host.tools.execute(both, signal=busy))
            await until(lambda: len(notes(log)) == 2)
            assert code(await host.tools.call("mark", {"log": str(log)})) == "TOOL_TIMEOUT"
            busy.abort()
        await host.tools.execute(calls(*[("mark", {"log": os.devnull})] * 4))
    assert "marked" not in notes(log)


async def test_a_killed_worker_gives_an_unknown_outcome_and_no_second_run(connect, loop, log, once_started):
    async with connect(poll, mark, tables=RETRY) as host:
        batch = calls(("poll", {"log": str(log)}), *[("mark", {"log": f"{log}{n}"}) for n in range(6)])
        done = await once_started(
            host.tools.execute(batch), lambda: os.kill(int(notes(log)[0]), signal.SIGKILL)
        )
    assert codes(done)[0] == "TOOL_OUTCOME_UNKNOWN"
    assert len(notes(log)) == 1
    # One of these may have been caught on that worker too, but none ran twice.
    for n, outcome in enumerate(codes(done)[1:]):
        assert (outcome, len(notes(Path(f"{log}{n}")))) in {("ok", 1), ("TOOL_OUTCOME_UNKNOWN", 1)}


async def test_retry_does_not_repeat_a_call_whose_worker_died_after_the_deadline(connect, log):
    async with connect(die_late, tables=RETRY) as host:
        while not notes(log):
            result = await host.tools.call("die_late", {"log": str(log)})
    assert code(result) in {"TOOL_OUTCOME_UNKNOWN", "TOOL_TIMEOUT"}
    assert len(notes(log)) == 1


async def test_a_lost_result_is_not_computed_again(connect, doomed, log):
    @tool
    def vanish() -> None:
        note(log, "ran")
        get_worker().handlers["get_data"] = lambda **request: os._exit(1)

    # A worker keeps each handler that it has once used, so this needs a new one.
    async with connect(vanish, address=doomed[0]) as host:
        assert code(await host.tools.call("vanish")) == "TOOL_OUTCOME_UNKNOWN"
    assert notes(log) == ["ran"]


async def test_nor_is_a_task_that_dask_reschedules(connect, operator, log, once_started):
    def reschedule(dask_scheduler):
        (key,) = (key for key in dask_scheduler.tasks if key.startswith("poll-"))
        dask_scheduler._reschedule(key, stimulus_id="as after a failed steal")

    async with connect(poll) as host:
        call = host.tools.call("poll", {"log": str(log)})
        assert code(await once_started(call, lambda: operator.run_on_scheduler(reschedule))) == (
            "TOOL_OUTCOME_UNKNOWN"
        )
    assert sum(each.isdigit() for each in notes(log)) == 1


@pytest.fixture
def doomed(plain_cluster):
    with plain_cluster(1) as cluster:
        yield cluster


async def test_a_scheduler_that_dies_and_returns(doomed, plain_cluster, log, once_started):
    arguments = {"log": str(log)}
    address, scheduler = doomed
    table = {"tools": ["*"], "address": address, "scheduler_timeout_ms": 3000}
    async with open_host(tools=[poll, mark], config={"plugins": {"dask": table}}, autoload=["dask"]) as host:
        lost = await once_started(host.tools.call("poll", arguments), scheduler.kill)
        assert code(lost) == "TOOL_OUTCOME_UNKNOWN"
        refused = await host.tools.call("mark", arguments)
        assert code(refused) == "TOOL_NOT_STARTED"
        assert "scheduler cannot be reached" in refused.text
        with plain_cluster(1, address.rpartition(":")[2]):
            assert code(await host.tools.call("mark", arguments)) == "ok"
    assert notes(log).count("marked") == 1


async def test_a_finished_call_is_forgotten_and_its_signal_never_fires(connect, operator, log, until):
    def held(dask_scheduler):
        return len(dask_scheduler.tasks) + len(dask_scheduler.plugins["dsh-host-tickets"]._tickets)

    @tool(concurrency_safe=True)
    def work(context: ToolRunContext) -> None:
        context.signal.on_abort(lambda: note(log, "rolled back"))

    async with connect(work) as host:
        assert set(codes(await host.tools.execute(calls(*["work"] * 30)))) == {"ok"}
        await until(lambda: operator.run_on_scheduler(held) == 0)
    assert not notes(log)


async def test_a_body_is_stopped_when_its_host_is_killed(address, log, until):
    table = {"tools": ["poll"], "address": address, "scheduler_timeout_ms": 20_000}
    script = f"""
import time, trio
from dsh_host import ToolRunContext, open_host, tool

@tool
def poll(context: ToolRunContext) -> None:
    with open({str(log)!r}, "w") as file:
        print("started", file=file, flush=True)
        while not context.signal.aborted:
            time.sleep(0.01)
        print("stopped", file=file)

async def main():
    async with open_host(tools=[poll], config={{"plugins": {{"dask": {table}}}}}, autoload=["dask"]) as host:
        await host.tools.call("poll")

trio.run(main)
"""
    with subprocess.Popen([sys.executable, "-c", script]) as app:
        await until(lambda: notes(log) or app.poll() is not None)
        app.kill()
    await until(lambda: notes(log) == ["started", "stopped"])
