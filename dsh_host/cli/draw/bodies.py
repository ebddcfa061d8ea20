"""What goes inside each type of card."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import attrs

import dsh_host
from dsh_host import ContentBlock, JsonValue, ToolCallView, ToolResultView, Verdict
from dsh_host.cli.draw.diffs import diff_rows
from dsh_host.cli.draw.text import Block, Row, count, rows_of, split_lines


@attrs.frozen
class Body:
    """`footer` goes in the card's lower edge. `bad` marks a result that is no error, but is bad news."""

    blocks: Sequence[Block]
    footer: str = ""
    bad: bool = False


def call_blocks(view: ToolCallView) -> list[Block]:
    """All that a pending card says, but for the title of one that is not a command."""
    match view:
        case dsh_host.TerminalCallView():
            return [Block(rows_of(view.description or "", "dim")), command_block(view.title, view.cwd)]
        case dsh_host.DiffCallView():
            return [Block(diff_rows(view.diffs, pending=True))]
        case _:
            places = [each.path + (f":{each.line}" if each.line else "") for each in view.locations]
            given = Block([] if view.raw_input is None else value_rows(view.raw_input))
            return [content_block(view.content), given, Block([Row(place, "cyan") for place in places])]


def command_block(command: str, cwd: str | None) -> Block:
    rows = [Row(line, "bold", ">" if index else "$") for index, line in enumerate(split_lines(command))]
    folder = _from_here(cwd or ".")
    return Block(rows if folder == "." else [Row(f"in {folder}", "dim"), *rows])


def _from_here(folder: str) -> str:
    with suppress(ValueError, OSError):
        return str(Path(folder).relative_to(Path.cwd()))
    return folder


def value_rows(value: JsonValue) -> list[Row]:
    """A value in full, with each member of an object on a row of its own."""
    if isinstance(value, dict):
        return [Row(f"{key}: {as_json(member)}") for key, member in value.items()]
    return [Row(line) for line in split_lines(value if isinstance(value, str) else as_json(value))]


def as_json(value: JsonValue) -> str:
    return json.dumps(dsh_host.to_json(value), ensure_ascii=False)


def content_block(content: Sequence[ContentBlock], style: str = "") -> Block:
    rows = []
    for block in content:
        match block:
            case dsh_host.Text():
                rows += rows_of(block.text, style)
            case dsh_host.Resource():
                rows += [Row(f"[resource {block.uri}]", "cyan"), *rows_of(block.text or "", style)]
            case _:
                size = count(len(block.data.rstrip("=")) * 3 // 4, "byte")
                rows.append(Row(f"[{block.media_type}, {size}]", "cyan"))
    return Block(rows)


def verdict_block(verdicts: Sequence[Verdict]) -> Block:
    def row(verdict: Verdict) -> Row:
        plugin = f" by {verdict.plugin}" if verdict.plugin else ""
        rule = f" (rule {verdict.rule})" if verdict.rule and verdict.stage != "approval" else ""
        return Row(f"{verdict.stage}: {verdict.outcome}{plugin}{rule}", "yellow")

    return Block([row(verdict) for verdict in verdicts])


def result_body(view: ToolResultView | None, content: Block) -> Body:
    """`content` is the result's own, for a card that leaves it out."""
    match view:
        case dsh_host.TerminalResultView():
            return _terminal(view, content)
        case dsh_host.DiffResultView():
            return _diff(view)
        case dsh_host.SearchMatchesResultView():
            return _matches(view)
        case dsh_host.SearchPathsResultView():
            rows = [Row(path, "cyan") for path in view.paths]
            return Body([Block(rows)], _share(len(rows), count(view.total, "path"), view.truncated))
        case dsh_host.ReadResultView():
            return _read(view)
        case dsh_host.WebSearchResultView():
            return _sources(view)
        case dsh_host.WebFetchResultView():
            footer = f"HTTP {view.status_code}{_cut(view.truncated)}"
            return Body([Block([Row(view.url, "cyan")]), content], footer, view.status_code >= 400)
        case _:
            return Body([content_block(view.content) if view and view.content else content])


def _terminal(view: dsh_host.TerminalResultView, content: Block) -> Body:
    output = content if view.output is None else Block(rows_of(view.output), keep_end=True)
    if view.signal:
        return Body([output], f"killed by {view.signal}", bad=True)
    return Body([output], "" if view.exit_code is None else f"exit {view.exit_code}", bool(view.exit_code))


def _diff(view: dsh_host.DiffResultView) -> Body:
    rows = diff_rows(view.diffs)
    styles = [row.style for row in rows]
    return Body([Block(rows)], f"+{styles.count('green')} -{styles.count('red')}")


def _matches(view: dsh_host.SearchMatchesResultView) -> Body:
    rows = []
    for file in view.files:
        rows.append(Row(file.path, "cyan"))
        rows += [Row(match.line, gutter=str(match.line_number)) for match in file.matches]
    shown = len(rows) - len(view.files)
    return Body(
        [Block(rows, code=True)], _share(shown, count(view.total, "match", "matches"), view.truncated)
    )


def _read(view: dsh_host.ReadResultView) -> Body:
    if not view.lines:
        footer = f"nothing from line {view.offset:,} of {view.total_lines:,}"
        return Body([content_block(view.content)], footer)
    rows = [Row(line.text, gutter=str(line.number)) for line in view.lines]
    footer = f"lines {view.lines[0].number:,}-{view.lines[-1].number:,} of {view.total_lines:,}"
    return Body([Block(rows, code=True, language=view.lang)], footer)


def _sources(view: dsh_host.WebSearchResultView) -> Body:
    rows = []
    for number, source in enumerate(view.sources, 1):
        date = f" ({source.published_at})" if source.published_at else ""
        rows.append(Row((source.title or source.url) + date, "bold", f"{number}."))
        rows += [Row(source.url, "cyan")] if source.title else []
        rows += rows_of(source.snippet or "", "dim")
    footer = count(len(view.sources), "source") + _cut(view.truncated)
    return Body([Block(rows_of(view.answer or "")), Block(rows)], footer)


def _share(shown: int, total: str, truncated: bool) -> str:
    return f"{shown:,} of {total}{_cut(truncated)}" if truncated else total


def _cut(truncated: bool) -> str:
    return ", truncated" if truncated else ""
