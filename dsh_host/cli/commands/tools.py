"""`dsh-host tools`."""

from typing import get_args

import click

from dsh_host import Host
from dsh_host.cli.invocation import AGENT_ID, Invocation, command
from dsh_host.wire.shapes import FormatName
lazy from dsh_host.cli.draw.listings import draw_tools


@command
@click.option(
    "--format",
    type=click.Choice(get_args(FormatName.__value__), case_sensitive=False),
    help="Print the JSON for this provider's request.",
)
@click.option("--system", is_flag=True, help="Print the text for the system prompt, as a JSON string.")
def tools(invocation: Invocation, format: FormatName | None, system: bool) -> None:
    """List the tools that a model would be shown."""

    async def work(host: Host) -> None:
        async with host.agent(AGENT_ID) as agent, agent.step(format or "openai-chat") as step:
            if system:
                invocation.print_json(step.system)
            elif format:
                invocation.print_json(step.tools)
            else:
                schemas = sorted(agent.tools.describe(step.tool_set).schemas, key=lambda each: each.name)
                invocation.show(schemas, lambda: draw_tools(schemas, step.system))

    invocation.with_host(work)
