"""The group of commands. Each is imported only when it is asked for."""

import importlib
import sys
from typing import Any, NoReturn

import click

from dsh_host.cli.errors import INTERRUPTED, complain
from dsh_host.cli.invocation import shared_options

COMMANDS = (
    "run",
    "resume",
    "log",
    "call",
    "tools",
    "plugins",
    "new",
    "check",
    "serve",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"dsh_host.cli.commands.{cmd_name}"), cmd_name
        )
        return command

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        """As click's own, but a mistake in the command line takes one line, like any other bad input."""
        status: int
        kwargs["standalone_mode"] = False
        try:
            status = super().main(*args, **kwargs)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            status = error.exit_code
        except click.ClickException as error:
            context = getattr(error, "ctx", None)
            name = f" {context.info_name}" if context and context.parent else ""
            complain(f"{error.format_message()} (see dsh-host{name} --help)")
            status = error.exit_code
        except click.Abort:
            status = INTERRUPTED
        sys.exit(status)


@click.group("dsh-host", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@shared_options
@click.version_option(package_name="dsh-host", message="%(package)s %(version)s")
def main(**options: object) -> None:
    """Run a model's tool calls, under the policy of the installed plugins."""
