"""Running a step's calls for the person at the command line."""

from contextlib import nullcontext

from dsh_host import Host, Step
from dsh_host.cli.approval import NoDeferral, TerminalApprover
from dsh_host.cli.invocation import Invocation
lazy from dsh_host.cli.draw.board import Board


async def run_step(
    invocation: Invocation, host: Host, step: Step, reply: object, *, defers: bool = False
) -> None:
    """Run `reply` until it ends or is interrupted, asking for approvals and drawing cards where it can."""
    if not defers:
        await host.use(NoDeferral())
    if not invocation.draws:
        await host.use(TerminalApprover(invocation, nullcontext, defers=defers))
        await step.run(reply, signal=invocation.signal)
        return
    board = Board(invocation.console)
    await host.use(TerminalApprover(invocation, board.paused, defers=defers))
    with board:
        async with step.stream(reply, signal=invocation.signal) as events:
            async for event in events:
                board.take(event)
