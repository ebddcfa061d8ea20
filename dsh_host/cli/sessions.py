"""A session's file, and what the commands say about it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from dsh_host import JsonlStore, PendingApproval
from dsh_host.cli.errors import PENDING, InputError, complain
from dsh_host.cli.invocation import Invocation
lazy from dsh_host.cli.draw.replay import draw_pending


def session_file(file: str, *, must_exist: bool) -> JsonlStore:
    """To a store, a missing file is a new session, and it would lock and truncate a device."""
    path = Path(file)
    try:
        path.stat()
    except OSError as error:
        if must_exist or not isinstance(error, FileNotFoundError):
            raise InputError(f"{file}: cannot open the session: {error.strerror}") from None
    else:
        if not path.is_file():
            raise InputError(f"{path}: a session must be a regular file")
    return JsonlStore.file(path)


def resume_command(invocation: Invocation, store: JsonlStore, *options: str) -> str:
    """For a shell. With no config, the working folder is the `fs` root, so it is part of the command."""
    words = ["resume", str(store.path), *options]
    if invocation.config_path is None:
        return f"{shlex.join(['cd', str(Path.cwd())])} && {shlex.join(['dsh-host', *words])}"
    return shlex.join(["dsh-host", "--config", str(Path(invocation.config_path).absolute()), *words])


def report_pending(invocation: Invocation, store: JsonlStore, requests: Sequence[PendingApproval]) -> int:
    """Show what waits and how to answer it, and give the exit status."""
    invocation.show({"pending": requests}, lambda: draw_pending(requests))
    for each in requests:
        command = resume_command(invocation, store, "--approve", each.id)
        complain(f'tool "{each.tool_name}" waits for approval; answer with --approve or --reject: {command}')
    return PENDING
