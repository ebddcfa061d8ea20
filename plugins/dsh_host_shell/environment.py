"""The variables that a command starts with."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from dsh_host import ToolError
from dsh_host_shell.settings import ShellSettings

_STANDARD_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")
_FIXED = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",  # or what Python prints comes after its errors, and a timeout loses it
}


def program_folders() -> list[Path]:
    """The host's `PATH`, less the entries that depend on the working folder."""
    return [Path(each) for each in os.get_exec_path() if os.path.isabs(each)]


def find_program(name: str, folders: Iterable[Path]) -> str | None:
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def bash_line(command: str, folders: Iterable[Path]) -> list[str]:
    bash = find_program("bash", [*folders, *map(Path, _STANDARD_FOLDERS)])
    if bash is None:
        raise ToolError("bash is not installed", "SHELL_UNAVAILABLE")
    return [bash, "--norc", "-c", "--", command, "bash"]


def environment(settings: ShellSettings, folders: Iterable[Path], home: Path) -> dict[str, str]:
    path = os.pathsep.join(dict.fromkeys([*map(str, folders), *_STANDARD_FOLDERS]))
    passed = {name: os.environ[name] for name in settings.pass_env if name in os.environ}
    return _FIXED | {"PATH": path, "HOME": str(home)} | passed | settings.env
