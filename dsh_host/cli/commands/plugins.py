"""`dsh-host plugins`."""

from dsh_host import Host
from dsh_host.cli.invocation import Invocation, command
lazy from dsh_host.cli.draw.listings import draw_plugins


@command
def plugins(invocation: Invocation) -> None:
    """List the installed plugins in call order, with any errors."""

    async def work(host: Host) -> None:
        invocation.show(host.plugins, lambda: draw_plugins(host.plugins))

    invocation.with_host(work, tolerant=True)
