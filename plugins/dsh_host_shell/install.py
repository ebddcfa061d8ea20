"""From the settings to a registered tool."""

import os
import sys
from pathlib import Path

from dsh_host import ConfigError, PathSubject, PluginContext
from dsh_host_shell.bash_tool import bash_tool
from dsh_host_shell.sandbox.bubblewrap import Sandbox
from dsh_host_shell.sandbox.layout import Layout
from dsh_host_shell.settings import ShellSettings
from dsh_host_shell.unconfined import Unconfined


def set_up(context: PluginContext) -> None:
    if os.name != "posix":
        raise ConfigError("shell needs a POSIX system; on Windows, use WSL")
    settings = context.settings(ShellSettings)
    if settings.timeout_ms > settings.max_timeout_ms:
        raise ConfigError(f"timeout_ms in [plugins.shell] is above max_timeout_ms, {settings.max_timeout_ms}")
    root = _root(context, settings)
    readable = [_existing(context, "readable", each) for each in settings.readable]
    writable = [_existing(context, "writable", each) for each in settings.writable]
    for path in settings.protect:
        context.protect(_existing(context, "protect", path))
    context.pin("root", str(root))
    # A command that was approved to run confined must not resume with more reach.
    reach = f"network={settings.network} readable={_listed(readable)} writable={_listed(writable)}"
    context.pin("sandbox", reach if settings.sandbox else "off")
    if not settings.sandbox:
        context.tools.register(bash_tool(root, Unconfined(root, settings).run, settings))
        return
    layout = Layout(root, readable, writable)
    own_code = Path(sys.prefix).resolve()
    if layout.is_writable(own_code) and not any(map(own_code.is_relative_to, context.host.protected_paths)):
        context.report(f"commands can change the host's own code in {sys.prefix}: list it in `protect`")
    sandbox = Sandbox(layout, settings, lambda: context.host.protected_paths)
    context.tools.register(bash_tool(root, sandbox.run, settings))


def _root(context: PluginContext, settings: ShellSettings) -> Path:
    if settings.root is None and (shared := _root_of_read(context)):
        return shared
    root = context.resolve_path(settings.root or ".").resolve()
    if not root.is_dir():
        raise ConfigError(f"root in [plugins.shell] is not a folder: {root}")

    def require_same_root() -> None:
        if _root_of_read(context) not in (None, root):
            raise ConfigError("shell started before fs, so it cannot share its root: set root in both")

    if settings.root is None:
        context.on_ready(require_same_root)
    return root


def _root_of_read(context: PluginContext) -> Path | None:
    read = context.tools.get("read")
    if read is None or read.subjects is None or "path" not in read.parameters.get("properties", ()):
        return None
    return next((each.root for each in read.subjects({"path": "."}) if isinstance(each, PathSubject)), None)


def _existing(context: PluginContext, key: str, text: str) -> Path:
    path = Path(os.path.normpath(context.resolve_path(text)))
    if not path.exists():
        raise ConfigError(f"{key} in [plugins.shell] names something that does not exist: {path}")
    return path


def _listed(paths: list[Path]) -> list[str]:
    return sorted(map(str, paths))
