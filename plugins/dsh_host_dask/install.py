"""Set-up: finds or starts the cluster, and hands it the named tools."""

import asyncio
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial

import anyio
from anyio.from_thread import start_blocking_portal

from dsh_host import ConfigError, PluginContext, did_you_mean
from dsh_host_dask.connection import Connection, UnreachableError
from dsh_host_dask.delegate import Delegate
from dsh_host_dask.local_cluster import local_cluster
from dsh_host_dask.settings import DaskSettings


async def install(context: PluginContext, settings: DaskSettings) -> None:
    address = settings.address or await context.enter(local_cluster(settings))
    # Dask needs asyncio, and pickles on its loop, so it gets one of its own.
    portal = await context.enter(start_blocking_portal("asyncio", name="dsh-host dask"))
    connection = Connection(address, settings.scheduler_timeout_ms)
    context.on_close(partial(anyio.to_thread.run_sync, portal.call, connection.close))
    try:
        await anyio.to_thread.run_sync(portal.call, connection.open)
    except UnreachableError as error:
        raise ConfigError(f"cannot use the Dask scheduler at {address}: {error}") from None
    loop = "asyncio" if anyio.get_cancelled_exc_class() is asyncio.CancelledError else "trio"
    delegate = Delegate(settings.tools, partial(portal.call, connection.run), loop)
    await context.use(delegate)
    context.tools.delegate(delegate.body_for)
    context.on_ready(partial(_report_unmatched, context, settings.tools))


def _report_unmatched(context: PluginContext, patterns: Sequence[str]) -> None:
    names = [each.name for each in context.tools.definitions()]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            near = did_you_mean(pattern, names)
            context.report(f'"{pattern}" in "tools" matches no tool' + (f": {near}" if near else ""))
