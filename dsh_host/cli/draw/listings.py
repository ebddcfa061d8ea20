"""What the commands show besides cards."""

from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dsh_host import PluginStatus, PolicyPreview, ToolBatchResult, ToolSchema
from dsh_host.cli.draw.bodies import verdict_block
from dsh_host.cli.draw.cards import framed, tally
from dsh_host.cli.draw.text import Block, Row, one_line, plain, rows_of

_OUTCOMES = {
    "allow": ("would run", "green"),
    "ask": ("would need approval", "yellow"),
    "refuse": ("would not run", "red"),
}
_STATE_STYLES = {"loaded": "green", "disabled": "dim", "failed": "red"}


def draw_summary(batch: ToolBatchResult) -> RenderableType:
    if not batch.results:
        return plain("The reply has no tool calls.", "dim")
    counts = tally([each.result.is_error for each in batch.results], "call")
    return plain(f"{counts}. Use --json for the messages to send back.", "dim")


def draw_preview(name: str, preview: PolicyPreview) -> RenderableType:
    outcome, colour = _OUTCOMES[preview.outcome]
    rows = [*verdict_block(preview.verdicts).rows, *rows_of(preview.error.message if preview.error else "")]
    block = Block(rows or [Row("No plugin objects.")])
    return framed(one_line(f"{name} {outcome}", "bold"), [block.draw(None)], colour)


def draw_tools(schemas: Sequence[ToolSchema], system: str) -> RenderableType:
    if not schemas:
        return plain("No tools. Turn a plugin on with its table in the config, such as [plugins.fs].")
    table = _table("Tool", "Parameters", "Description")
    table.show_lines = True
    for schema in schemas:
        required = schema.parameters.get("required", ())
        names = [name if name in required else f"{name}?" for name in schema.parameters.get("properties", ())]
        parameters = Text("\n").join(map(plain, names))
        table.add_row(
            plain(schema.name, "bold cyan"), parameters, Block(rows_of(schema.description)).draw(None)
        )
    if not system:
        return table
    return Group(table, framed(plain("System prompt"), [Block(rows_of(system)).draw(None)], "bright_black"))


def draw_plugins(statuses: Sequence[PluginStatus]) -> RenderableType:
    table = _table("Plugin", "State", "From", "Hooks and notes")
    for each in statuses:
        notes = rows_of(", ".join(each.hooks)) + rows_of(each.error or "", "red")
        notes += [row for report in each.reports for row in rows_of(report, "yellow")]
        state = plain(each.state, _STATE_STYLES[each.state])
        table.add_row(
            plain(each.name, "bold cyan"), state, plain(each.distribution or ""), Block(notes).draw(None)
        )
    return table


def _table(*headers: str) -> Table:
    """The last column takes the room that is left."""
    table = Table(*headers, box=box.ROUNDED, border_style="bright_black", expand=True)
    table.columns[-1].ratio = 1
    return table
