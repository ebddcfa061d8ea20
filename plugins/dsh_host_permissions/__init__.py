"""The `permissions` plugin: allow, ask and deny rules for tools, their subjects and their arguments."""

from dsh_host import PluginContext, hookimpl
lazy from dsh_host_permissions.install import set_up
lazy from dsh_host_permissions.settings import PermissionsSettings

__all__ = ["PermissionsSettings"]


@hookimpl
async def host_setup(context: PluginContext) -> None:
    if context.configured:
        await set_up(context)
