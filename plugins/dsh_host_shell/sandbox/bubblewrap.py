"""Runs a command under bubblewrap, or not at all."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile

import anyio

from dsh_host import PathKind, ToolError, ToolExecution, ToolRunContext
from dsh_host_shell.environment import bash_line, environment, find_program, program_folders
from dsh_host_shell.output import Output
from dsh_host_shell.process import Launch, run
from dsh_host_shell.sandbox.layout import Layout
from dsh_host_shell.sandbox.mounts import mount_options
from dsh_host_shell.sandbox.protection import Protection
from dsh_host_shell.sandbox.survey import Surveyor
from dsh_host_shell.settings import ShellSettings

# With capabilities, or a user namespace of its own, a command could get out from under the mounts.
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--new-session", "--die-with-parent"),
)
_ADVICE = (
    "Nothing was run. The sandbox needs Linux with user namespaces, and bubblewrap 0.8 or later "
    "(apt install bubblewrap, dnf install bubblewrap, or conda install -c conda-forge bubblewrap). "
    "To run commands unconfined, set sandbox = false in [plugins.shell]."
)


class Sandbox:
    def __init__(
        self, layout: Layout, settings: ShellSettings, protected: Callable[[], dict[Path, PathKind]]
    ) -> None:
        self._layout = layout
        self._settings = settings
        self._protected = protected
        self._surveyor = Surveyor(layout)
        folders = {each: each.resolve() for each in program_folders()}
        self._variables = environment(
            settings, [each for each, real in folders.items() if layout.shows(real)], layout.home
        )
        # Not from where a command could put a `bwrap` of its own.
        self._trusted = [real for real in folders.values() if not layout.is_writable(real)]

    async def run(self, command: str, seconds: float, output: Output, context: ToolRunContext) -> int | None:
        bwrap = find_program("bwrap", self._trusted) if sys.platform == "linux" else None
        if bwrap is None:
            raise ToolError(f"bubblewrap (bwrap) is not installed. {_ADVICE}", "SANDBOX_UNAVAILABLE")
        bash = bash_line(command, filter(self._layout.shows, self._trusted))
        protection, options = await anyio.to_thread.run_sync(self._prepare, context)
        # The options go in a file, where `ps` does not show the variables' values.
        with TemporaryFile() as given, TemporaryFile() as reports:
            given.writelines(os.fsencode(word) + b"\0" for word in options)
            given.seek(0)
            descriptors = (given.fileno(), reports.fileno())
            line = [bwrap, "--args", str(descriptors[0]), "--json-status-fd", str(descriptors[1]), *bash]
            launch = Launch(line, {}, Path("/"), descriptors, close_abstract_sockets=self._settings.network)
            try:
                status = await run(launch, seconds, output)
            finally:
                restored = protection.restore()
            reports.seek(0)
            started = b'"exit-code"' in reports.read()  # reported only for a command that got to run
        if restored:
            message = f"{' '.join(restored)} The command's output:"
            raise ToolError(f"{message}\n{output.result()[0]}", "PATH_PROTECTED")
        if status is not None and status < 128 and not started:
            cause = output.result()[0].strip()
            raise ToolError(f"bubblewrap could not start: {cause}\n{_ADVICE}", "SANDBOX_UNAVAILABLE")
        return status

    def _prepare(self, execution: ToolExecution) -> tuple[Protection, list[str]]:
        layout, settings = self._layout, self._settings
        try:
            found = self._surveyor.survey(execution)
            if any(map(layout.root.is_relative_to, found.hidden)):
                raise ToolError("the whole workspace is hidden by policy, or cannot be read", "PATH_HIDDEN")
            protection = Protection(layout, self._protected(), filter(layout.is_writable, found.git))
            mounts = mount_options(layout, protection, found.hidden, settings.max_temp_bytes)
        except OSError as error:
            message = f"cannot check the files to protect, so nothing was run: {error}"
            raise ToolError(message, "SANDBOX_UNAVAILABLE") from None
        options = [*_ISOLATION, *mounts, "--chdir", str(layout.root)]
        if settings.network:
            options.append("--share-net")
        for name, value in self._variables.items():
            options += ("--setenv", name, value)
        return protection, options
