"""`dsh-host run`."""

import sys

import click

from dsh_host import Host, ReplyError, Step
from dsh_host.cli.errors import InputError, complain
from dsh_host.cli.invocation import AGENT_ID, Invocation, command
from dsh_host.cli.reply import name_of, read_reply
from dsh_host.cli.running import run_step
from dsh_host.wire.formats import detect_format, get_format
lazy from dsh_host.cli.draw.listings import draw_summary


@command
@click.argument("file", required=False)
def run(invocation: Invocation, file: str | None) -> None:
    """Run the tool calls in a model's reply.

    FILE, or else stdin, holds a response from Anthropic, OpenAI or Gemini, or just its message.
    Prints the messages to send back.
    """
    if file is None and sys.stdin.isatty():
        raise InputError("run needs a model's reply: name a FILE, or pipe one in")
    path = "-" if file is None else file
    reply = read_reply(path)
    try:
        format = detect_format(reply)
        renamed = get_format(format).read(reply).renamed
    except ReplyError as error:
        raise InputError(f"{name_of(path)}: {error}") from None

    async def work(host: Host) -> None:
        async with host.agent(AGENT_ID) as agent, agent.step(format) as step:
            try:
                await run_step(invocation, host, step, reply)
            finally:
                _report(invocation, step, renamed)

    invocation.with_host(work)


def _report(invocation: Invocation, step: Step, renamed: bool) -> None:
    if (batch := step.batch) is None:
        return
    if renamed:
        ids = ", ".join(each.call_id for each in batch.results)
        complain(f"call ids were missing or repeated: send the model's turn back with these, in order: {ids}")
    invocation.show(step.result_messages, lambda: draw_summary(batch))
