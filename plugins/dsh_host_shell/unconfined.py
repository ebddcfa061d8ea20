"""`sandbox = false`."""

from pathlib import Path

import attrs

from dsh_host import ToolRunContext
from dsh_host_shell.environment import bash_line, environment, program_folders
from dsh_host_shell.output import Output
from dsh_host_shell.process import Launch, run
from dsh_host_shell.settings import ShellSettings


@attrs.frozen
class Unconfined:
    root: Path
    settings: ShellSettings

    async def run(self, command: str, seconds: float, output: Output, context: ToolRunContext) -> int | None:
        folders = program_folders()
        variables = environment(self.settings, folders, Path.home())
        return await run(Launch(bash_line(command, folders), variables, self.root), seconds, output)
