"""`dsh-host run`."""

import sys
from collections.abc import Iterable

import click

from dsh_host import Agent, ApprovalPending, Host, ReplyError, Step
from dsh_host.cli.errors import OK, InputError, complain
from dsh_host.cli.invocation import AGENT_ID, Invocation, command
from dsh_host.cli.reply import name_of, read_reply
from dsh_host.cli.running import run_step
from dsh_host.wire.formats import ModelTurn, detect_format, get_format
lazy from dsh_host.cli.draw.listings import draw_summary
lazy from dsh_host.cli.sessions import report_pending, resume_command, session_file
lazy from dsh_host.host.recovery import repeats_unfinished


@command
@click.argument("file", required=False)
@click.option("--log", metavar="FILE", help="Keep the session in this file, for `resume` and `log`.")
def run(invocation: Invocation, file: str | None, log: str | None) -> int:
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
        turn = get_format(format).read(reply)
    except ReplyError as error:
        raise InputError(f"{name_of(path)}: {error}") from None
    store = None if log is None else session_file(log, must_exist=False)

    async def work(host: Host) -> int:
        async with host.agent(AGENT_ID, session=store) as agent:
            if store is not None and agent.pending:
                complain("this reply was not run, because an earlier step is waiting")
                return report_pending(invocation, store, agent.pending)
            if store is not None and repeats_unfinished(agent, turn):
                raise InputError(
                    "these calls were begun already, and may have had effects: "
                    "once nothing is running them, "
                    f"get their results with: {resume_command(invocation, store)}"
                )
            async with agent.step(format) as step:
                if step.recovered:
                    complain("closed the calls that an earlier step left unanswered: see dsh-host log")
                try:
                    await run_step(invocation, host, step, reply, defers=store is not None)
                except ApprovalPending as pending:
                    assert store is not None
                    _name_new_ids(turn, _logged_ids(agent))
                    return report_pending(invocation, store, pending.requests)
                finally:
                    _report(invocation, step, turn)
        return OK

    return invocation.with_host(work)


def _report(invocation: Invocation, step: Step, turn: ModelTurn) -> None:
    if (batch := step.batch) is not None:
        _name_new_ids(turn, (each.call_id for each in batch.results))
        invocation.show(step.result_messages, lambda: draw_summary(batch))


def _logged_ids(agent: Agent) -> list[str]:
    return [each["id"] for each in agent.session.of_type("step/reply")[-1].data["calls"]]


def _name_new_ids(turn: ModelTurn, ids: Iterable[str]) -> None:
    if turn.renamed:
        listed = ", ".join(ids)
        complain(
            f"call ids were missing or repeated: send the model's turn back with these, in order: {listed}"
        )
