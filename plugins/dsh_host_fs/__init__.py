"""The `fs` plugin: `read`, `glob` and `grep`, confined to one folder."""

import os

from dsh_host import ConfigError, PluginContext, hookimpl
lazy from dsh_host_fs.glob_tool import glob_tool
lazy from dsh_host_fs.grep_tool import grep_tool
lazy from dsh_host_fs.pool import Pool
lazy from dsh_host_fs.read_tool import read_tool
lazy from dsh_host_fs.settings import FsSettings
lazy from dsh_host_fs.workspace import Workspace


@hookimpl
def host_setup(context: PluginContext) -> None:
    if not context.configured:
        return
    if os.open not in os.supports_dir_fd:
        raise ConfigError("fs needs a POSIX system to keep its tools inside the root; on Windows, use WSL")
    settings = context.settings(FsSettings)
    root = context.resolve_path(settings.root).resolve()
    if not root.is_dir():
        raise ConfigError(f"root in [plugins.fs] is not a folder: {root}")
    context.pin("root", str(root))
    workspace = Workspace(root)
    pool = Pool(settings.workers, settings.search_timeout_ms)
    context.on_close(pool.close)
    context.tools.register(read_tool(workspace, settings))
    context.tools.register(glob_tool(workspace, pool, settings))
    context.tools.register(grep_tool(workspace, pool, settings))
