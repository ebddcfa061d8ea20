"""Starts and stops the process that holds the default cluster.

A `LocalCluster` in the host's own process would run the user's script again in each worker, change the
host's environment, die of a Ctrl-C before calls had drained, and leave a resource tracker behind.
"""

import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from dsh_host import ConfigError
from dsh_host_dask.settings import DaskSettings

_SCRIPT = Path(__file__).with_name("cluster_process.py")
_START_SECONDS = 120
_STOP_SECONDS = 10


@asynccontextmanager
async def local_cluster(settings: DaskSettings) -> AsyncIterator[str]:
    """Gives the scheduler's address, once every worker is up."""
    size = [str(settings.workers or os.process_cpu_count() or 1), str(settings.threads or 1)]
    command = [sys.executable, "-P", str(_SCRIPT), *size, *map(str, sys.path)]
    process = await anyio.open_process(command, stderr=None, start_new_session=True)
    assert process.stdin
    assert process.stdout
    try:
        try:
            with anyio.fail_after(_START_SECONDS):
                address = await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", 1000)
        except anyio.IncompleteRead, TimeoutError:
            raise ConfigError("the local Dask cluster did not start: its log is on standard error") from None
        yield address.decode()
    finally:
        with anyio.CancelScope(shield=True):
            await process.stdin.aclose()
            with anyio.move_on_after(_STOP_SECONDS):
                await process.wait()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # also whatever the bodies started
            await process.aclose()
