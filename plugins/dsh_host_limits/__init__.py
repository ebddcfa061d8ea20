"""The `limits` plugin: call budgets, rate limits and concurrency caps."""

from dsh_host import PluginContext, PluginInfo, hookimpl
lazy from dsh_host_limits.limiter import set_up
lazy from dsh_host_limits.settings import Budget, Cap, LimitsSettings, Rate

__all__ = ["Budget", "Cap", "LimitsSettings", "Rate"]

# Waiting is no part of a tool's timeout, and a retry's back-off holds no slot.
plugin_info = PluginInfo(wraps=("timeout",), wrapped_by=("retry",))


@hookimpl
async def host_setup(context: PluginContext) -> None:
    if context.configured:
        await set_up(context)
