"""`Signal`, across threads and loops."""

import threading

import anyio

from dsh_host import Signal
from support import bare_host, make_tool, on_both_loops


def test_a_signal_fires_once_with_its_first_reason():
    signal, seen = Signal(), []
    signal.on_abort(lambda: seen.append("early"))
    signal.on_abort(lambda: seen.append("withdrawn"))()
    assert not signal.aborted
    signal.abort("first")
    signal.abort("second")
    signal.on_abort(lambda: seen.append("late"))
    assert (signal.aborted, signal.reason, seen) == (True, "first", ["early", "late"])


def test_a_follower_fires_with_its_leader_and_not_the_other_way():
    leader, linked, unlinked, early = (Signal() for _ in range(4))
    linked.follow(leader)
    unlinked.follow(leader)()
    early.follow(leader)
    early.abort()
    assert not leader.aborted
    leader.abort("why")
    assert (linked.reason, unlinked.aborted) == ("why", False)


@on_both_loops
async def test_another_thread_can_wake_a_waiter():
    signal = Signal()
    async with anyio.create_task_group() as group:
        group.start_soon(signal.wait)
        await anyio.sleep(1)
        threading.Thread(target=signal.abort, args=["why"]).start()
    await signal.wait()
    assert signal.reason == "why"


@on_both_loops
async def test_a_long_lived_signal_keeps_nothing_of_the_batches_that_used_it():
    signal = Signal()
    async with bare_host(tools=[make_tool(timeout_ms=1000)], autoload=["timeout"]) as host:
        await host.tools.call("t", signal=signal)
    assert not signal._callbacks
