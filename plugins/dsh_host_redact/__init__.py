"""The `redact` plugin: keeps secrets out of all that leaves a call."""

from dsh_host import PluginContext, hookimpl
lazy from dsh_host_redact.install import set_up
lazy from dsh_host_redact.settings import RedactSettings

__all__ = ["RedactSettings"]


@hookimpl
def host_setup(context: PluginContext) -> None:
    if context.configured:
        set_up(context)
