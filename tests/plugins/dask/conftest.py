import functools
import inspect
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio
import pytest
from distributed import Client

from dsh_host import open_host
from support import HANG_SECONDS, unless_it_hangs

HERE = Path(__file__).parent


@pytest.fixture(params=["trio", "asyncio"])
def loop(request):
    """An async test that takes this runs on each loop, and any other on trio. Both keep real time."""
    return request.param


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item):
    if inspect.iscoroutinefunction(test := item.obj):
        run = functools.partial(anyio.run, backend=item.funcargs.get("loop", "trio"))
        item.obj = lambda **fixtures: unless_it_hangs(run, functools.partial(test, **fixtures))
        item.own_markers = [mark for mark in item.own_markers if mark.name != "trio"]
    return (yield)


@contextmanager
def _plain_cluster(workers, port=0):
    importable = os.pathsep.join(map(str, HERE.parents[1:3]))  # the tests' modules, which hold their tools
    with subprocess.Popen(
        [sys.executable, HERE / "plain_cluster.py", str(workers), str(port)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": importable},
        start_new_session=True,
        text=True,
    ) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def plain_cluster():
    """Starts a cluster of one's own, and gives its address and its scheduler's process."""
    return _plain_cluster


@pytest.fixture(scope="package")
def operator():
    """A client of the shared cluster."""
    with _plain_cluster(2) as (address, _), Client(address, set_as_default=False) as client:
        yield client


@pytest.fixture
def address(operator):
    """The shared cluster's, once it has both its workers again."""
    operator.wait_for_workers(2, timeout=HANG_SECONDS)
    return operator.scheduler.address


@pytest.fixture
def connect(address):
    """Opens a host whose tools all run on the shared cluster."""

    def connect(*tools, plugins=(), tables=None, host=None, **settings):
        table = {"tools": ["*"], "address": address, "scheduler_timeout_ms": 20_000} | settings
        tables = {"dask": table, **(tables or {})}
        config = {"plugins": tables, **(host or {})}
        return open_host(tools=tools, plugins=plugins, config=config, autoload=[*tables, "timeout"])

    return connect


@pytest.fixture
def until():
    async def until(condition):
        while not (value := condition()):  # noqa: ASYNC110 - it is about other processes
            await anyio.sleep(0.01)
        return value

    return until
