"""Asking the person at the terminal whether a call may run."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager

import anyio
lazy from rich.console import RenderableType

from dsh_host import Agent, Answer, ApprovalOutcome, ApprovalRequest, Next, hookimpl
from dsh_host.cli.invocation import Invocation
from dsh_host.cli.terminal import POLL_SECONDS, Terminal, find_terminal, open_terminal
lazy from dsh_host.cli.draw.request import draw_request
lazy from dsh_host.cli.draw.text import open_console

_YES = Answer("allowed-once", by="terminal")
_ALWAYS = Answer("allowed-once", by="terminal", always=True)
_NO = Answer("rejected", by="terminal")
_ANSWERS = {"y": _YES, "yes": _YES, "a": _ALWAYS, "always": _ALWAYS, "n": _NO, "no": _NO, "": _NO}
_QUESTION = "Run it? [y]es / [a]lways / [N]o: "


class TerminalApprover:
    """The approver of last resort. `quiet()` stops other drawing while it asks.

    With no terminal it denies, unless it `defers`, which needs a stored session.
    """

    name = "command-line"

    def __init__(
        self, invocation: Invocation, quiet: Callable[[], AbstractContextManager[object]], *, defers: bool
    ) -> None:
        self._has_config = invocation.config_path is not None
        self._defers = defers
        self._quiet = quiet
        self._one_at_a_time = anyio.Lock()

    @hookimpl(trylast=True)
    async def approval_request(
        self, request: ApprovalRequest, call_next: Next[ApprovalOutcome | Answer]
    ) -> ApprovalOutcome | Answer:
        if (answer := await call_next()) != "unavailable":
            return answer
        if (path := find_terminal()) is None:
            if self._defers and request.execution.parent is None:  # a nested call cannot wait
                return "deferred"
            return Answer("unavailable", message=_how_to_allow(request, self._has_config))
        async with self._one_at_a_time:
            await anyio.sleep(POLL_SECONDS)  # so that the cards of earlier calls come first
            with self._quiet(), open_terminal(path) as terminal:
                return await _ask(terminal, _card(request))


class NoDeferral:
    """With no stored session nothing could resume, and the other calls would lose their results."""

    name = "command-line-no-log"

    @hookimpl(tryfirst=True)
    async def approval_request(self, call_next: Next[ApprovalOutcome | Answer]) -> ApprovalOutcome | Answer:
        answer = await call_next()
        if getattr(answer, "outcome", answer) == "deferred":
            return Answer("unavailable", message="it was deferred, which needs dsh-host run --log FILE")
        return answer


async def _ask(terminal: Terminal, card: RenderableType) -> Answer:
    console = open_console(terminal.screen)
    terminal.forget_typing()
    with console.capture() as drawn:
        console.print(card)
    terminal.screen.write(drawn.get())
    if (height := drawn.get().count("\n")) >= console.height:
        console.print(f"This card has {height} lines: scroll up to read it all.", style="yellow")
    while True:
        console.print(_QUESTION, style="bold", end="")
        typed = None
        try:
            typed = await terminal.read_line()
        finally:
            if typed is None:
                console.line()
        if answer := _ANSWERS.get((typed or "").lower()):
            return answer


def _card(request: ApprovalRequest) -> RenderableType:
    execution = request.execution
    assert isinstance(request.agent, Agent)
    arguments, reason = request.agent._shown_to_approver(request)
    return draw_request(request.tool_name, execution.card, arguments, reason, execution.verdicts)


def _how_to_allow(request: ApprovalRequest, has_config: bool) -> str:
    asks = [each for each in request.execution.verdicts if each.outcome == "ask"]
    if asks[-1].rule == "needs_approval":
        rule = f"allow = [{json.dumps(request.tool_name, ensure_ascii=False)}]"
        advice = f"to allow it, run dsh-host on a terminal, or put {rule} under [plugins.permissions] in "
        # Any config turns the default `fs` off.
        return advice + ("the config" if has_config else "a --config file that also has [plugins.fs]")
    return (
        f'plugin "{asks[-1].plugin}" asks about this call, and no allow rule lifts that: '
        "to allow it, run dsh-host on a terminal, or change that plugin's settings"
    )
