"""The `dask` plugin: the bodies of the named tools run on a Dask cluster, and all else stays in the host."""

lazy from importlib.util import find_spec

from dsh_host import ConfigError, PluginContext, hookimpl
lazy from dsh_host_dask.install import install
lazy from dsh_host_dask.settings import DaskSettings


@hookimpl
async def host_setup(context: PluginContext) -> None:
    if not context.configured:
        return
    settings = context.settings(DaskSettings)
    if find_spec("distributed") is None:
        raise ConfigError('remote bodies need distributed: pip install "dsh-host[dask]"')
    if settings.tools:
        await install(context, settings)
    else:
        context.report('"tools" names no tool, so nothing runs on a cluster')
