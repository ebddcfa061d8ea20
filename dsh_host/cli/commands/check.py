"""`dsh-host check`."""

import pkgutil
from typing import Any

import click
lazy from rich.console import Group, RenderableType

from dsh_host import ToolDefinition
from dsh_host.cli.errors import FAILED, OK, InputError
from dsh_host.cli.invocation import Invocation, command
from dsh_host.values.errors import describe_exception
lazy from dsh_host.cli.draw.text import plain
lazy from dsh_host.testing import ConformanceError, Report, check_plugin

_LOOPS = ("trio", "asyncio")
_STYLES = {"passed": "green", "not": "yellow", "FAILED": "bold red"}


@command
@click.argument("name")
@click.option(
    "--call", "calls", nargs=2, multiple=True, metavar="TOOL JSON", help="A call to run, many times."
)
@click.option("--tool", "tools", multiple=True, metavar="MODULE:NAME", help="A tool that the calls need.")
@click.option("--with", "plugins", multiple=True, metavar="PLUGIN", help="Another plugin to load.")
@click.option("--loop", "loops", multiple=True, metavar="LOOP", help="trio, asyncio or MODULE:FACTORY.")
@click.option("--express", metavar="MODULE:NAME", help="Turns a batch into what the executor takes.")
@click.option("--express-limit", type=click.IntRange(1), help="How many of those calls may run at once.")
@click.option("--seed", default=0, help="For generated arguments.")
@click.option(
    "--timeout", type=click.FloatRange(0, 86400, True), default=30, help="Seconds for each scenario."
)
@click.option("--strict", is_flag=True, help="Fail on a rule that was not exercised, too.")
def check(
    invocation: Invocation,
    name: str,
    tools: tuple[str, ...],
    loops: tuple[str, ...],
    express: str | None,
    **options: Any,
) -> int:
    """Run the conformance suite on an installed plugin.

    Its settings come from its table in the config.
    """
    options["tools"] = [_imported("--tool", each, ToolDefinition) for each in tools]
    options["loops"] = [each if each in _LOOPS else _imported("--loop", each) for each in loops or _LOOPS]
    options["express"] = express and _imported("--express", express)
    try:
        report, status = check_plugin(name, config=invocation.config_path, **options), OK
    except ConformanceError as error:
        report, status = error.report, FAILED
    invocation.show(report, lambda: _draw(report))
    return status


def _imported(option: str, reference: str, kind: type | None = None) -> Any:
    try:
        found = pkgutil.resolve_name(reference)
    except Exception as error:
        raise InputError(f"{option} {reference}: {describe_exception(error)}") from None
    if not (isinstance(found, kind) if kind else callable(found)):
        raise InputError(f"{option} {reference}: this is not a {kind.__name__ if kind else 'function'}")
    return found


def _draw(report: Report) -> RenderableType:
    return Group(*(plain(line, _STYLES.get(line.partition(" ")[0], "")) for line in str(report).split("\n")))
