"""`dsh-host resume`."""

from collections.abc import Sequence
from contextlib import nullcontext

import click

from dsh_host import Agent, Answer, ApprovalPending, Host
from dsh_host.cli.approval import TerminalApprover
from dsh_host.cli.errors import OK, InputError, complain
from dsh_host.cli.invocation import AGENT_ID, Invocation, command
from dsh_host.cli.sessions import report_pending, session_file
from dsh_host.host.replies import messages_of
from dsh_host.session.history import LoggedStep, position_of
lazy from dsh_host.cli.draw.replay import draw_replay
lazy from dsh_host.cli.replay import replay

_APPROVED = Answer("allowed-once", by="dsh-host resume")
_REJECTED = Answer("rejected", by="dsh-host resume")


@command
@click.argument("file")
@click.option("--approve", metavar="ID", multiple=True, help="Let this waiting call run, once.")
@click.option("--reject", metavar="ID", multiple=True, help="Refuse this waiting call.")
def resume(invocation: Invocation, file: str, approve: tuple[str, ...], reject: tuple[str, ...]) -> int:
    """Finish a step after a crash or an approval.

    FILE is a session from `run --log`. Prints what `run` would have.
    """
    if both := sorted(set(approve) & set(reject)):
        raise InputError(f'call "{both[0]}" is given to both --approve and --reject')
    answers = dict.fromkeys(approve, _APPROVED) | dict.fromkeys(reject, _REJECTED)
    store = session_file(file, must_exist=True)

    async def work(host: Host) -> int:
        await host.use(TerminalApprover(invocation, nullcontext, defers=True))
        async with host.agent(AGENT_ID, session=store) as agent:
            steps = agent.session.unfinished[:]
            try:
                await agent.resume(answers, signal=invocation.signal)
            except ApprovalPending as pending:
                return report_pending(invocation, store, pending.requests)
            except BaseException:
                if steps and all(step.is_finished for step in steps):  # as when the disk is full
                    _report(invocation, agent, steps)
                raise
            _report(invocation, agent, steps)
        return OK

    return invocation.with_host(work)


def _report(invocation: Invocation, agent: Agent, steps: Sequence[LoggedStep]) -> None:
    if steps:
        messages = [message for step in steps for message in messages_of(step)[1]]
        positions = {step.position for step in steps}
    else:  # a crash may have come between storing the results and printing them
        history = agent.history()
        messages = history[-1].result_messages if history else []
        replies = agent.session.of_type("step/reply")[-1:]
        positions = set(map(position_of, replies))
        complain("nothing was unfinished" + (": these are the last step's results" if messages else ""))
    invocation.show(
        messages,
        lambda: draw_replay(
            [each for each in replay(agent.session.events) if each.position in positions],
            " Use --json for the messages to send back.",
        ),
    )
