"""The console, and rows of text. All that a tool or a model wrote reaches the screen through `plain`."""

from collections.abc import Sequence
from typing import NamedTuple, TextIO

import attrs
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text
lazy from rich.syntax import Syntax

from dsh_host.cli.escaping import visible

_LONGEST_ROW = 400
"""Characters, in a card that may be shortened."""


def open_console(file: TextIO) -> Console:
    return Console(file=file, markup=False, emoji=False, highlight=False)


def plain(text: object, style: str = "") -> Text:
    """One line, with nothing in it for rich or the terminal to obey."""
    return Text(visible(str(text).expandtabs(4)), style, overflow="fold")


def one_line(text: object, style: str = "") -> Text:
    return plain(_clipped(str(text)), style)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def split_lines(text: str) -> list[str]:
    """Split at LF alone, so that any other line break is shown for what it is."""
    return text.removesuffix("\n").split("\n") if text else []


class Row(NamedTuple):
    text: str
    style: str = ""
    gutter: str = ""


def rows_of(text: str, style: str = "") -> list[Row]:
    return [Row(line, style) for line in split_lines(text.replace("\r\n", "\n"))]


@attrs.frozen
class Block:
    """Rows that are shortened together. `code` rows are cut at the edge, where prose wraps."""

    rows: Sequence[Row]
    code: bool = False
    language: str | None = None
    keep_end: bool = False

    def draw(self, limit: int | None) -> RenderableType:
        """At most `limit` rows, and a note of the rest. With None, every character."""
        if limit is None:
            return self._grid(self.rows, wrap=True)
        left_out = len(self.rows) - limit if len(self.rows) > limit + 1 else 0
        kept = self.rows[left_out:] if self.keep_end else self.rows[: len(self.rows) - left_out]
        grid = self._grid([row._replace(text=_clipped(row.text)) for row in kept], wrap=not self.code)
        if not left_out:
            return grid
        note = plain(f"… {left_out:,} {'earlier' if self.keep_end else 'more'} lines", "dim italic")
        return Group(note, grid) if self.keep_end else Group(grid, note)

    def _grid(self, rows: Sequence[Row], *, wrap: bool) -> Table:
        grid = Table.grid(padding=(0, 1), expand=True)
        if has_gutter := any(row.gutter for row in rows):
            grid.add_column(justify="right", no_wrap=True, style="dim")
        grid.add_column(ratio=1)
        for row, text in zip(rows, self._texts(rows), strict=True):
            text.no_wrap, text.overflow = not wrap, "fold" if wrap else "ellipsis"
            grid.add_row(*([plain(row.gutter)] if has_gutter else []), text)
        return grid

    def _texts(self, rows: Sequence[Row]) -> list[Text]:
        texts = [plain(row.text, row.style) for row in rows]
        if not self.language:
            return texts
        code = "".join(f"{text.plain}\n" for text in texts)
        coloured = Syntax(code, self.language, theme="ansi_dark").highlight(code)
        return list(coloured.split(allow_blank=True))[: len(texts)]


def _clipped(text: str) -> str:
    extra = len(text) - _LONGEST_ROW
    return f"{text[:_LONGEST_ROW]}… ({count(extra, 'more character')})" if extra > 0 else text
