"""The `fs` plugin: `read`, `glob`, `grep`, `write` and `edit`, confined to one folder."""

import os

from dsh_host import ConfigError, PluginContext, hookimpl
lazy from dsh_host_fs.edit_tool import edit_tool
lazy from dsh_host_fs.editor import Editor
lazy from dsh_host_fs.glob_tool import glob_tool
lazy from dsh_host_fs.grep_tool import grep_tool
lazy from dsh_host_fs.pool import Pool
lazy from dsh_host_fs.read_tool import read_tool
lazy from dsh_host_fs.screening import Screening
lazy from dsh_host_fs.settings import FsSettings
lazy from dsh_host_fs.versions import Seen
lazy from dsh_host_fs.workspace import Workspace
lazy from dsh_host_fs.write_tool import write_tool


@hookimpl
async def host_setup(context: PluginContext) -> None:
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
    seen = Seen(context)
    editor = Editor(workspace, settings, context.host, seen)
    readers = [
        read_tool(workspace, seen, settings),
        glob_tool(workspace, pool, settings),
        grep_tool(workspace, pool, settings),
    ]
    writers = [write_tool(editor), edit_tool(editor)]
    for definition in readers + writers:
        context.tools.register(definition)
    await context.use(Screening(editor, writers))
