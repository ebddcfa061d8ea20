import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

from dsh_host import Signal, ToolCall

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")

RUNAWAY = {"pattern": "(a+)+$", "path": "slow"}


@pytest.fixture(autouse=True)
def files(write):
    write({"slow": "a" * 80 + "!", "quick": "hello"})


def status(pid):
    """The fields of a process's `stat` from its state on, or none once it has gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        if fields[0] != "Z":
            return fields
    return []


def workers(host=None):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_child = status(process.name)[1:2] == [str(host or os.getpid())]
            if is_child and b"engine.worker" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


async def until(condition):
    with anyio.fail_after(30):
        while not (outcome := condition()):  # noqa: ASYNC110 - /proc has nothing to wait on
            await anyio.sleep(0.01)
    return outcome


async def runaway_worker(host=None):
    """Wait for a worker that has used more processor time than starting takes."""
    [pid] = await until(lambda: [pid for pid in workers(host) if int(status(pid)[11]) > 15])
    return pid


async def test_workers_start_on_demand_are_reused_and_end_with_the_host(open_fs):
    async with open_fs() as fs:
        await fs.ok("read", path="quick")
        assert workers() == []
        await fs.hits("hello")
        [pid] = workers()
        await fs.error("grep", pattern="(")
        await fs.paths()
        assert workers() == [pid]
    assert not Path(f"/proc/{pid}").exists()


async def test_a_runaway_pattern_is_stopped_at_the_limit(open_fs):
    async with open_fs(search_timeout_ms=200) as fs:
        code, message = await fs.error("grep", **RUNAWAY)
        assert workers() == []
    assert code == "SEARCH_TIMEOUT"
    assert "search_timeout_ms" in message


async def test_a_runaway_pattern_holds_up_no_other_search_and_can_be_aborted(open_fs):
    stop = Signal()

    async def search_then_abort():
        await runaway_worker()
        assert await fs.hits("hello") == [("quick", 1, "hello")]
        stop.abort()

    async with open_fs(workers=1) as fs, anyio.create_task_group() as nursery:
        nursery.start_soon(search_then_abort)
        batch = await fs.host.tools.execute([ToolCall("1", "grep", RUNAWAY)], signal=stop)
        assert batch.results[0].result.error.info.code == "ABORTED"
        assert len(workers()) == 1


async def test_cancelling_the_caller_ends_the_search(open_fs):
    async with open_fs(search_timeout_ms=10**7) as fs:
        async with anyio.create_task_group() as nursery:
            nursery.start_soon(fs.host.tools.call, "grep", RUNAWAY)
            await runaway_worker()
            nursery.cancel_scope.cancel()
        assert workers() == []


async def test_a_worker_that_dies_fails_only_its_own_call(fs):
    async def kill():
        os.kill(await runaway_worker(), signal.SIGKILL)

    async with anyio.create_task_group() as nursery:
        nursery.start_soon(kill)
        assert (await fs.error("grep", **RUNAWAY))[0] == "SEARCH_FAILED"
    await fs.paths()
    [idle] = workers()
    os.kill(idle, signal.SIGKILL)
    await until(lambda: not status(idle))
    assert await fs.paths() == ["quick", "slow"]


async def test_searches_at_once_each_get_their_own_answer(open_fs, write):
    write({f"n{number}": f"<{number}>" for number in range(6)})
    async with open_fs(workers=2) as fs:
        batch = await fs.host.tools.execute(
            [ToolCall(str(n), "grep", {"pattern": f"<{n}>"}) for n in range(6)]
        )
        assert len(workers()) <= 2
    assert [call.result.text for call in batch.results] == [f"n{n}\n1:<{n}>" for n in range(6)]


HOST = f"""
import trio, dsh_host
async def main():
    async with dsh_host.open_host(config={{"plugins": {{"fs": {{}}}}}}, autoload=["fs"]) as host:
        await host.tools.call("grep", {RUNAWAY})
trio.run(main)
"""


async def test_a_runaway_worker_ends_when_its_host_is_killed(root):
    with subprocess.Popen([sys.executable, "-c", HOST], cwd=root) as host:
        try:
            pid = await runaway_worker(host.pid)
        finally:
            host.kill()
    try:
        await until(lambda: not status(pid))
    except TimeoutError:
        os.kill(pid, signal.SIGKILL)
        raise
