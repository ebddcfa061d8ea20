"""`dsh-host log`."""

import anyio
import click

from dsh_host.cli.invocation import AGENT_ID, Invocation, command
from dsh_host.cli.sessions import session_file
lazy from dsh_host.cli.draw.replay import draw_replay
lazy from dsh_host.cli.replay import replay


@command
@click.argument("file")
def log(invocation: Invocation, file: str) -> None:
    """Show the calls in a session.

    It only reads FILE, and loads no config or plugin. As JSON, it prints the events.
    """
    events = anyio.run(session_file(file, must_exist=True).load, AGENT_ID)
    invocation.show(events, lambda: draw_replay(replay(events)))
