"""`dsh-host new`."""

import re
from pathlib import Path

import click

from dsh_host.cli.errors import InputError
from dsh_host.cli.invocation import Invocation, command
from dsh_host.cli.scaffold import scaffold
from dsh_host.host.discovery import installed

_NAME = re.compile(r"(?=.{1,50}$)[a-z][a-z0-9]*([-_][a-z0-9]+)*")


@command
@click.argument("name")
def new(invocation: Invocation, name: str) -> None:
    """Write ./NAME: a plugin package, with tests."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name[:60]!r} cannot name a plugin: use up to 50 lower-case letters and digits, "
            "a letter first, with - or _ between words"
        )
    folder, files = Path(name), scaffold(name)
    if not folder.exists(follow_symlinks=False) and (holder := installed().get(name)):
        raise InputError(f'{holder.distribution} already has a plugin named "{name}": choose another name')
    try:
        folder.mkdir()
        for path, text in files.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text, "utf-8")
    except FileExistsError:
        raise InputError(f"./{name} already exists: choose another name, or move it") from None
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    written = [f"{name}/{path}" for path in files]
    steps = [f"pip install -e ./{name}", f"pytest {name}", f"dsh-host check {name}"]
    invocation.show(
        {"files": written, "next": steps},
        lambda: "\n  ".join(["Wrote", *written]) + "\n  ".join(["\nNext", *steps]),
    )
