"""`dsh-host call`."""

import sys

import click

from dsh_host import GenericCallView, Host
from dsh_host.cli.errors import FAILED, OK, InputError
from dsh_host.cli.invocation import AGENT_ID, Invocation, command
from dsh_host.cli.running import run_step
lazy from dsh_host.cli.draw.cards import FinishedCall, draw_card
lazy from dsh_host.cli.draw.listings import draw_preview


@command
@click.argument("name")
@click.argument("arguments", metavar="[JSON]", default="{}")
@click.option("--dry-run", is_flag=True, help="Print what policy would do, and run nothing.")
def call(invocation: Invocation, name: str, arguments: str, dry_run: bool) -> int:
    """Call one tool.

    JSON is the object of arguments, or - to read that from stdin.
    """
    text = _read_stdin() if arguments == "-" else arguments
    work = _preview if dry_run else _call
    return invocation.with_host(lambda host: work(invocation, host, name, text))


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"stdin: the arguments are not UTF-8 (byte {error.start})") from None


async def _call(invocation: Invocation, host: Host, name: str, arguments: str) -> int:
    async with host.agent(AGENT_ID) as agent, agent.step("openai-chat") as step:
        if any(each.name == name for each in agent.tools.describe(step.tool_set).schemas):
            # Only a step has a live view, so the call goes in as a reply.
            entry = {"id": "call-1", "type": "function", "function": {"name": name, "arguments": arguments}}
            await run_step(invocation, host, step, {"role": "assistant", "tool_calls": [entry]})
            assert step.batch is not None
            result = step.batch.results[0].result
            if not invocation.draws:
                invocation.print_json(result)
        else:  # a step would respell an unknown name in its error
            result = await agent.tools.call(name, arguments, signal=invocation.signal, tool_set=step.tool_set)
            invocation.show(
                result,
                lambda: draw_card(
                    FinishedCall(name, GenericCallView(name), None, result.content, result.is_error)
                ),
            )
    return FAILED if result.is_error else OK


async def _preview(invocation: Invocation, host: Host, name: str, arguments: str) -> int:
    async with host.agent(AGENT_ID) as agent:
        preview = await agent.tools.preview(name, arguments, tool_set=await agent.tools.resolve())
        invocation.show(preview, lambda: draw_preview(name, preview))
    return FAILED if preview.outcome == "refuse" else OK
