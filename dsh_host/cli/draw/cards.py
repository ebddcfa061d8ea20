"""A finished call as a card. It needs no host, so it serves a session's log as well as a live run."""

import logging
from collections.abc import Iterable, Sequence

import attrs
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.text import Text

from dsh_host import (
    ContentBlock,
    DiffCallView,
    GenericCallView,
    TerminalCallView,
    ToolCallView,
    ToolResultView,
    Verdict,
)
from dsh_host.cli.draw.bodies import as_json, command_block, content_block, result_body, verdict_block
from dsh_host.cli.draw.text import Block, count, one_line, plain

logger = logging.getLogger("dsh_host")

_ROWS, _NESTED_ROWS, _NESTED_CARDS = 12, 4, 8
_ICONS = {"read": "≡", "edit": "±", "delete": "✗", "move": "→", "search": "◎", "execute": "$", "fetch": "↓"}


@attrs.frozen
class FinishedCall:
    """All that a card shows. `nested` are the calls that this one made."""

    name: str
    call: ToolCallView
    result: ToolResultView | None
    content: Sequence[ContentBlock]
    is_error: bool
    verdicts: Sequence[Verdict] = ()
    nested: Sequence[FinishedCall] = ()


def draw_card(finished: FinishedCall, rows: int = _ROWS) -> RenderableType:
    """The card, with each part shortened to about `rows` rows, above the cards of its nested calls."""
    try:
        card = _card(finished, rows)
    except Exception:  # nothing checks the types of a card's fields
        logger.warning("a card of tool %r cannot be drawn", finished.name, exc_info=True)
        card = _card(attrs.evolve(finished, call=GenericCallView(finished.name), result=None), rows)
    below = [draw_card(each, _NESTED_ROWS) for each in finished.nested[:_NESTED_CARDS]]
    if rest := finished.nested[_NESTED_CARDS:]:
        below.append(plain(f"… {tally([each.is_error for each in rest], 'more nested call')}", "dim italic"))
    return Group(card, Padding(Group(*below), (0, 0, 0, 2))) if below else card


def tally(errors: Sequence[bool], noun: str) -> str:
    return count(len(errors), noun) + (f", {sum(errors):,} failed" if any(errors) else "")


def heading(view: ToolCallView, title: object = None) -> Text:
    """A call in one line. `title` replaces the view's own."""
    text = one_line(title or view.title, "bold")
    if isinstance(view, GenericCallView) and view.raw_input and not title:
        return Text.assemble(text, " ", one_line(as_json(view.raw_input), "dim"))
    return text


def framed(title: Text, parts: Iterable[RenderableType], colour: str, footer: Text | None = None) -> Panel:
    title.overflow = "ellipsis"
    return Panel(
        Group(*parts),
        title=title,
        title_align="left",
        subtitle=footer,
        subtitle_align="right",
        border_style=colour,
    )


def _card(finished: FinishedCall, rows: int) -> Panel:
    call, result, failed = finished.call, finished.result, finished.is_error
    content = content_block(finished.content, "red" if failed else "")
    body = result_body(result, content)
    blocks: list[Block] = [*body.blocks, verdict_block(finished.verdicts)]
    if failed and not any(block is content for block in blocks):
        blocks.insert(-1, content)  # a card must not hide why its call failed
    title = result.title if result else None
    if isinstance(call, TerminalCallView):
        blocks.insert(0, command_block(title or call.title, call.cwd))
        title = call.description or finished.name
    colour = "red" if failed else "yellow" if body.bad else "green"
    footer = ", ".join(filter(None, ["failed" if failed else "", body.footer]))
    return framed(
        Text.assemble((f"{_icon(call)} ", f"bold {colour}"), heading(call, title), style="default"),
        [block.draw(rows) for block in blocks if block.rows],
        "red" if failed else "bright_black",
        one_line(footer, colour) if footer else None,
    )


def _icon(view: ToolCallView) -> str:
    match view:
        case TerminalCallView():
            return _ICONS["execute"]
        case DiffCallView():
            return _ICONS["edit"]
        case _:
            return _ICONS.get(view.kind or "", "•")
