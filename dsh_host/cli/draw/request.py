"""A call that waits for approval. Nothing in it is shortened."""

from collections.abc import Mapping, Sequence

from rich.console import RenderableType

from dsh_host import DiffCallView, JsonValue, TerminalCallView, ToolCallView, Verdict
from dsh_host.cli.draw.bodies import call_blocks, value_rows, verdict_block
from dsh_host.cli.draw.cards import framed
from dsh_host.cli.draw.text import Block, Row, one_line, rows_of


def draw_request(
    name: str,
    view: ToolCallView,
    arguments: Mapping[str, JsonValue],
    reason: str | None,
    verdicts: Sequence[Verdict],
) -> RenderableType:
    """The whole card, then each argument that the card leaves out, then who asks and why."""
    title = [] if isinstance(view, TerminalCallView) else [Row(view.title, "bold")]
    blocks = [
        Block(title),
        *call_blocks(view),
        Block(value_rows(_left_out(view, arguments))),
        Block(rows_of(reason or "", "bold yellow")),
        verdict_block(verdicts),
    ]
    parts = [block.draw(None) for block in blocks if block.rows]
    return framed(one_line(f"? {name} needs approval", "bold"), parts, "yellow")


def _left_out(view: ToolCallView, arguments: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    shown: list[str | None]
    match view:
        case TerminalCallView():
            shown = [view.title, view.description, view.cwd]
        case DiffCallView():
            shown = [text for diff in view.diffs for text in (diff.path, diff.old_text, diff.new_text)]
        case _ if view.raw_input == arguments:
            return {}
        case _:
            shown = [view.raw_input]
    return {key: value for key, value in arguments.items() if not (isinstance(value, str) and value in shown)}
