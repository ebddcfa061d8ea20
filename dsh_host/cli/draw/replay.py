"""Calls as a session's log has them: each card under a line that says when."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding

from dsh_host import PendingApproval, SessionError
from dsh_host.cli.draw.cards import draw_card, framed, heading, tally
from dsh_host.cli.draw.request import draw_request
from dsh_host.cli.draw.text import one_line, plain
from dsh_host.cli.replay import ReplayedCall
from dsh_host.values.errors import describe_exception

_DEEPEST_INDENT = 8


def draw_replay(calls: Sequence[ReplayedCall], advice: str = "") -> RenderableType:
    if not calls:
        return plain("No tool calls.", "dim")
    counts = tally([bool(each.finished and each.finished.is_error) for each in calls], "call")
    if unanswered := sum(each.finished is None for each in calls):
        counts += f", {unanswered:,} with no result"
    cards = (
        Padding(Group(one_line(_when(call), "dim"), _card(call)), (0, 0, 0, 2 * min(depth, _DEEPEST_INDENT)))
        for depth, call in _with_nested(calls)
    )
    return Group(*cards, plain(f"{counts}.{advice}", "dim"))


def draw_pending(requests: Sequence[PendingApproval]) -> RenderableType:
    return Group(*map(_request, requests))


def _with_nested(calls: Sequence[ReplayedCall]) -> Iterator[tuple[int, ReplayedCall]]:
    """Unlike the live view, the log leaves no nested call out."""
    stack = [(0, each) for each in reversed(calls)]
    while stack:
        depth, call = stack.pop()
        yield depth, call
        stack += [(depth + 1, each) for each in reversed(call.nested)]


def _when(call: ReplayedCall) -> str:
    if call.started is None:
        return call.id
    line = f"{call.started.isoformat(' ', 'seconds')}  {call.id}"
    if call.ended is None:
        return line
    return f"{line}  result after {(call.ended - call.started).total_seconds():,.3f} s"


def _card(call: ReplayedCall) -> RenderableType:
    if call.finished is not None:
        return draw_card(call.finished)
    if call.request is not None:
        return _request(call.request)
    if call.started is None:
        state = "Not started."
    elif call.dispatched is None:
        state = "No result is logged."
    else:
        state = "No result is logged: it is still running, or its process died."
    return framed(heading(call.card), [plain(state, "yellow")], "yellow")


def _request(request: PendingApproval) -> RenderableType:
    try:
        return draw_request(request.tool_name, request.card, request.arguments, request.reason, ())
    except (TypeError, AttributeError) as error:
        cause = describe_exception(error)
        raise SessionError(f'the request for call "{request.id}" is damaged: {cause}') from error
