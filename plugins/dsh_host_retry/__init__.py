"""Tries a failed call again, if its tool is safe to repeat and the failure may pass."""

from dsh_host import PluginContext, PluginInfo, hookimpl
lazy from dsh_host_retry.policy import Retry, RetrySettings

__all__ = ["RetrySettings"]

plugin_info = PluginInfo(wraps=("timeout",))


@hookimpl
async def host_setup(context: PluginContext) -> None:
    if context.configured:
        await context.use(Retry(context.settings(RetrySettings)))
