"""Tries a failed call again, if its tool is safe to repeat and the failure may pass."""

from dsh_host import PluginContext, PluginInfo, hookimpl
lazy from dsh_host_retry.policy import Retry, RetrySettings, report_unknown_tools

__all__ = ["RetrySettings"]

plugin_info = PluginInfo(wraps=("timeout",))


@hookimpl
async def host_setup(context: PluginContext) -> None:
    if context.configured:
        settings = context.settings(RetrySettings)
        context.on_ready(lambda: report_unknown_tools(context, settings))
        await context.use(Retry(settings))
