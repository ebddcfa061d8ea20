"""The dispatcher's random batches, through `aio` on uvloop and through `sync` from many threads.

The dispatcher's own tests run them on trio and on asyncio's stock loop.
"""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvloop

from dispatch.test_random_batches import SEEDS, World, cancel_by_scope, cancel_natively, drive
from dsh_host import Signal, sync
from support import unless_it_hangs


def drive_from_threads(world, loop):
    """A thread for each batch. Nothing can cancel a thread, so each stop is by a signal."""

    def pause(ticks):
        for _ in range(ticks):
            host.tools.get("raw")  # a trip round the loop

    def launch(run):
        pause(run.start)
        run.returned = (agents[run.agent] if run.agent else host).tools.execute(**world.arguments(run))
        run.ended = True

    def abort(run):
        pause(run.start + run.stop_delays[0])
        run.signal.abort()

    config = world.config | {"loop": loop}
    with sync.open_host(tools=world.tools(), plugins=[world.plugin()], config=config, autoload=False) as host:
        agents, stopped = {id: host.agent(id) for id in "ab"}, [run for run in world.runs if run.stop]
        for run in stopped:
            run.signal = Signal()
        with ThreadPoolExecutor(8) as pool:
            work = [pool.submit(launch, run) for run in world.runs] + [
                pool.submit(abort, run) for run in stopped
            ]
            for ticks in range(3):
                pause(ticks)
                host._portal.call(world.change_registry)  # in one piece, as the checks assume
        for each in work:
            each.result()
        world.check(agents)


ROUTES = {
    "uvloop-task": lambda world: uvloop.run(drive(world, cancel_natively)),
    "uvloop-scope": lambda world: uvloop.run(drive(world, cancel_by_scope)),
    "sync-trio": lambda world: drive_from_threads(world, "trio"),
    "sync-asyncio": lambda world: drive_from_threads(world, "asyncio"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_call_gets_one_result_in_order_and_no_refused_body_runs(route, caplog):
    caplog.set_level(logging.CRITICAL, "dsh_host")
    for seed in range(SEEDS):
        try:
            unless_it_hangs(ROUTES[route], World(seed, virtual_time=False))
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    assert caplog.messages == []
