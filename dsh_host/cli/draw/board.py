"""The live view: running calls at the foot of the screen, and a card above as each one finishes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import attrs
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from dsh_host import (
    ApprovalAsked,
    CallFinished,
    CallStarted,
    GenericCallView,
    LiveEvent,
    Progress,
    TerminalCallView,
)
from dsh_host.cli.draw.cards import FinishedCall, draw_card, heading
from dsh_host.cli.draw.text import Block, plain, rows_of

_TAIL_CHARACTERS, _TAIL_ROWS = 2000, 4


@attrs.define
class _Running:
    started: CallStarted
    depth: int
    nested: list[FinishedCall] = attrs.Factory(list)
    waiting: bool = False
    tail: str = ""
    done: float | None = None
    total: float | None = None

    def advance(self, progress: Progress) -> None:
        self.waiting = False
        if message := progress.message:
            # A command's output comes in chunks, and any other tool's reports in lines.
            is_chunk = isinstance(self.started.card, TerminalCallView) or "\n" in message
            self.tail = (self.tail + message + ("" if is_chunk else "\n"))[-_TAIL_CHARACTERS:]
        self.done, self.total = _number(progress.done, self.done), _number(progress.total, self.total)

    def draw(self, spinner: Text) -> RenderableType:
        title = heading(self.started.card)
        title.no_wrap, title.overflow = True, "ellipsis"
        line = Table.grid(padding=(0, 1), expand=True)
        line.add_column()
        line.add_column(ratio=1)
        line.add_row(spinner, title, *self._status())
        tail = Block(rows_of(self.tail, "dim")[-_TAIL_ROWS:], code=True)
        return Padding(Group(line, Padding(tail.draw(_TAIL_ROWS), (0, 0, 0, 2))), (0, 0, 0, 2 * self.depth))

    def _status(self) -> list[RenderableType]:
        if self.waiting:
            return [plain("approval asked", "yellow")]
        if self.done is None:
            return []
        if not self.total:
            return [plain(f"{self.done:,.10g}", "dim")]
        return [
            ProgressBar(self.total, self.done, width=20),
            plain(f"{self.done:,.10g}/{self.total:,.10g}", "dim"),
        ]


def _number(given: object, otherwise: float | None) -> float | None:
    usable = isinstance(given, (int, float)) and abs(given) < sys.float_info.max  # so not NaN either
    return given if usable else otherwise  # type: ignore[return-value]


class Board:
    """Use it as a context manager, and give it each event of a step."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._running: dict[str, _Running] = {}
        self._spinner = Spinner("dots", style="cyan")
        self._live: Live | None = None
        self._held: list[FinishedCall] = []

    def __enter__(self) -> None:
        self._live = Live(
            console=self._console,
            get_renderable=self._draw_running,
            refresh_per_second=10,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=sys.stderr.isatty(),
        )
        self._live.start()
        self._console.show_cursor()  # a second Ctrl-C leaves no time to bring it back
        self._print_held()

    def __exit__(self, *error: object) -> None:
        live, self._live = self._live, None
        if live is not None:
            live.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the screen to a question. Cards wait until it has been answered."""
        was_live = self._live is not None
        self.__exit__()
        try:
            yield
        finally:
            if was_live:
                self.__enter__()

    def take(self, event: LiveEvent) -> None:
        running = self._running.get(event.call_id)
        match event:
            case CallStarted():
                parent = self._running.get(event.parent_call_id or "")
                self._running[event.call_id] = _Running(event, parent.depth + 1 if parent else 0)
            case Progress() if running:
                running.advance(event)
            case ApprovalAsked() if running:
                running.waiting = True
            case CallFinished():
                self._finish(event)

    def _finish(self, event: CallFinished) -> None:
        running = self._running.pop(event.call_id, None)
        finished = FinishedCall(
            event.name,
            running.started.card if running else GenericCallView(event.name),
            event.card,
            event.result.content,
            event.result.is_error,
            event.verdicts,
            running.nested if running else (),
        )
        parent = self._running.get(event.parent_call_id or "")
        (parent.nested if parent else self._held).append(finished)
        self._print_held()

    def _print_held(self) -> None:
        while self._live is not None and self._held:
            self._console.print(draw_card(self._held.pop(0)))

    def _draw_running(self) -> RenderableType:
        # rich calls this from its own thread, hence the copy.
        calls = list(self._running.values())
        spinner = self._spinner.render(self._console.get_time())
        assert isinstance(spinner, Text)
        shown = islice(_under(None, calls), self._console.height - 1)
        # The cursor rests on an empty row: after a full one, the echo of ^C would wrap and spoil the redraw.
        return Group(*(each.draw(spinner) for each in shown), Text())


def _under(parent: str | None, calls: list[_Running]) -> Iterator[_Running]:
    """The calls that `parent` made, each followed by its own."""
    for each in calls:
        if each.started.parent_call_id == parent:
            yield each
            yield from _under(each.started.call_id, calls)
