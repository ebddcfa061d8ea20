import asyncio
import socket
import sys
import threading
import time

import anyio
import pytest

from dsh_host import Signal
from dsh_host.testing import run

either_loop = pytest.mark.parametrize("loop", ["trio", "asyncio"])


async def in_a_worker():
    for _ in range(50):  # a worker's answer is in the air for a moment each time
        await anyio.to_thread.run_sync(int)


async def in_a_thread_of_its_own():
    done = Signal()
    threading.Timer(0.02, done.abort).start()
    await done.wait()


async def in_a_subprocess():
    await anyio.run_process([sys.executable, "-ISc", ""])


async def on_a_socket():
    here, there = socket.socketpair()
    with here, there:
        async with await anyio.open_process([sys.executable, "-ISc", "print()"], stdout=there):
            await anyio.wait_readable(here)


@either_loop
def test_a_year_of_sleep_is_skipped(loop):
    async def main():
        began = anyio.current_time()
        await anyio.sleep(365 * 86400)
        return anyio.current_time() - began

    assert run(main, loop) == 365 * 86400


@either_loop
@pytest.mark.parametrize("work", [in_a_worker, in_a_thread_of_its_own, in_a_subprocess, on_a_socket])
def test_a_timeout_does_not_jump_over_real_work_and_skipping_resumes_after_it(loop, work):
    async def main():
        with anyio.move_on_after(60) as scope:
            await work()
        await anyio.sleep(3600)
        return scope.cancel_called

    assert run(main, loop) is False


@either_loop
def test_a_timeout_still_fires_on_real_work_that_never_answers(loop):
    async def main():
        here, there = socket.socketpair()
        with here, there, anyio.move_on_after(0.01) as scope:
            await anyio.wait_readable(here)
        return scope.cancelled_caught

    assert run(main, loop)


@either_loop
def test_waiting_for_all_tasks_to_block_does_not_run_their_timers(loop):
    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(anyio.sleep, 3600)
            await anyio.wait_all_tasks_blocked()
            tasks.cancel_scope.cancel()
        return anyio.current_time()

    assert run(main, loop) < 3600


def test_asyncios_own_threads_are_real_work():
    async def main():
        async with asyncio.timeout(60):
            return await asyncio.to_thread(lambda: time.sleep(0.01) or "done")

    assert run(main, "asyncio") == "done"
