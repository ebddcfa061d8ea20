"""What every command has: the shared options, the way to stdout, a host, and an exit status."""

import functools
import json
import os
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, TextIO
lazy import traceback

import click
lazy import anyio
lazy from rich.console import Console, RenderableType

from dsh_host.cli.errors import OK, PIPE_CLOSED, complain, explain
from dsh_host.cli.interrupts import Interrupts, keep_asyncio_awake
from dsh_host.cli.streams import LogLines, reserved_stdout
from dsh_host.host.config import Config, ConfigSource
from dsh_host.host.host import Host, hosting
from dsh_host.loop.signal import Signal
from dsh_host.values.serialize import to_json
lazy from dsh_host.cli.draw.text import open_console

AGENT_ID = "main"
_WITHOUT_A_CONFIG: ConfigSource = {"plugins": {"fs": {"root": "."}}}


class Invocation:
    """One run of one command."""

    def __init__(self, out: TextIO, *, config_path: str | None, as_json: bool, verbose: bool) -> None:
        self.out = out
        self.config_path = config_path
        self.verbose = verbose
        self.draws = out.isatty() and not as_json
        self._config: Config | None = None
        self._interrupts = Interrupts()
        self._pipe_closed = False

    @property
    def signal(self) -> Signal:
        """Fires on Ctrl-C or SIGTERM, while the host is open."""
        return self._interrupts.signal

    @functools.cached_property
    def console(self) -> Console:
        return open_console(self.out)

    def show(self, value: object, draw: Callable[[], RenderableType]) -> None:
        """The command's result: drawn on a terminal, and otherwise as JSON."""
        if self.draws:
            self.console.print(draw())
        else:
            self.print_json(value)

    def print_json(self, value: object) -> None:
        """In ASCII, which suits any locale and leaves a terminal nothing to obey."""
        try:
            print(
                json.dumps(to_json(value), indent=2 if self.out.isatty() else None), file=self.out, flush=True
            )
        except BrokenPipeError:
            self._pipe_closed = True

    def with_host[T](self, work: Callable[[Host], Awaitable[T]], *, tolerant: bool = False) -> T:
        """Open the host on the configured loop, and return what `work` makes of it."""
        source = _WITHOUT_A_CONFIG if self.config_path is None else self.config_path
        config = self._config = Config(source)
        loop = self._config.settings.loop

        async def hosted() -> T:
            if loop == "asyncio":
                keep_asyncio_awake()
            async with hosting((), (), config, True, tolerant=tolerant) as host:
                return await work(host)

        with self._interrupts.caught():
            return anyio.run(hosted, backend=loop)

    def scrub(self, text: str) -> str:
        """`text` without the values that the config took from the environment."""
        return self._config.scrub(text) if self._config else text

    def carry_out(self, action: Callable[[], int | None]) -> int:
        """Run the command, and give its exit status."""
        try:
            with LogLines(self.verbose, self.scrub).installed():
                status = action() or OK
        except click.ClickException:
            raise
        except Exception as error:
            status, message = explain(error)
            trace = "".join(traceback.format_exception(error)) if self.verbose else ""
            complain(self.scrub(message), self.scrub(trace))
        return self._interrupts.status or status or (PIPE_CLOSED if self._pipe_closed else OK)


def shared_options[F: Callable[..., Any]](function: F) -> F:
    """The options that may come before or after the command's name."""
    for option in (
        click.option("-v", "--verbose", is_flag=True, help="Show tracebacks."),
        click.option("--json", "as_json", is_flag=True, help="Print JSON, even on a terminal."),
        click.option("--config", metavar="FILE", help="The TOML settings. Default: $DSH_HOST_CONFIG."),
    ):
        function = option(function)
    return function


def command(function: Callable[Concatenate[Invocation, ...], int | None]) -> click.Command:
    """Make a command of `function(invocation, **its_own_parameters)`, which may return an exit status."""

    @functools.wraps(function)
    def invoke(*, config: str | None, as_json: bool, verbose: bool, **own: object) -> int:
        before = click.get_current_context().find_root().params
        paths = (config, before["config"], os.environ.get("DSH_HOST_CONFIG") or None)
        with reserved_stdout() as out:
            invocation = Invocation(
                out,
                config_path=next((path for path in paths if path is not None), None),
                as_json=as_json or before["as_json"],
                verbose=verbose or before["verbose"],
            )
            return invocation.carry_out(lambda: function(invocation, **own))

    return shared_options(click.command(invoke))
