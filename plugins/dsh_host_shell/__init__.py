"""The `shell` plugin: `bash`, confined to one folder."""

lazy from importlib.util import find_spec

from dsh_host import ConfigError, PluginContext, hookimpl
lazy from dsh_host_shell.install import set_up
lazy from dsh_host_shell.settings import ShellSettings

__all__ = ["ShellSettings"]


@hookimpl
def host_setup(context: PluginContext) -> None:
    if not context.configured:
        return
    if not (find_spec("tree_sitter") and find_spec("tree_sitter_bash")):
        raise ConfigError('bash needs tree-sitter and tree-sitter-bash: pip install "dsh-host[workspace]"')
    set_up(context)
