"""Cards: how a tool asks for its call and its result to be shown, in any user interface."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import attrs

from dsh_host.values.content import ContentBlock
from dsh_host.values.frozen import NO_ITEMS, JsonValue

type ToolCallKind = Literal["read", "edit", "delete", "move", "search", "execute", "fetch", "other"]


@attrs.frozen
class FileLocation:
    """A place that a call reads or changes."""

    path: str
    line: int | None = None


@attrs.frozen
class FileDiff:
    """A change to one file. `old_text` is None for a new file."""

    path: str
    old_text: str | None
    new_text: str


@attrs.frozen
class ReadFileLine:
    """One line of a file, numbered from 1."""

    number: int
    text: str


@attrs.frozen
class SearchLineMatch:
    """One line that a search found."""

    line_number: int
    line: str


@attrs.frozen
class SearchFileMatches:
    """The lines that a search found in one file."""

    path: str
    matches: Sequence[SearchLineMatch]


@attrs.frozen
class WebSource:
    """One page that a web search found."""

    url: str
    title: str | None = None
    snippet: str | None = None
    published_at: str | None = None


@attrs.frozen
class GenericCallView:
    """A pending call of any kind."""

    json_tags: ClassVar = {"card": "generic"}
    title: str
    kind: ToolCallKind | None = None
    raw_input: JsonValue = None
    content: Sequence[ContentBlock] = NO_ITEMS
    locations: Sequence[FileLocation] = NO_ITEMS


@attrs.frozen
class TerminalCallView:
    """A pending shell command, which is the title."""

    json_tags: ClassVar = {"card": "terminal"}
    title: str
    description: str | None = None
    cwd: str | None = None


@attrs.frozen
class DiffCallView:
    """A pending change to files."""

    json_tags: ClassVar = {"card": "diff"}
    title: str
    diffs: Sequence[FileDiff]
    locations: Sequence[FileLocation] = NO_ITEMS


@attrs.frozen
class GenericResultView:
    """A result of any kind. What is left out stays as it was: the pending title, the result's content."""

    json_tags: ClassVar = {"card": "generic"}
    title: str | None = None
    content: Sequence[ContentBlock] = NO_ITEMS


@attrs.frozen
class TerminalResultView:
    """What a command printed, and how it ended."""

    json_tags: ClassVar = {"card": "terminal"}
    title: str | None = None
    output: str | None = None
    exit_code: int | None = None
    signal: str | None = None


@attrs.frozen
class DiffResultView:
    """The changes that were made to files."""

    json_tags: ClassVar = {"card": "diff"}
    diffs: Sequence[FileDiff]
    title: str | None = None


@attrs.frozen
class SearchMatchesResultView:
    """Lines found, by file. `total` counts those that were cut too."""

    json_tags: ClassVar = {"card": "search", "shape": "matches"}
    files: Sequence[SearchFileMatches]
    truncated: bool
    total: int
    title: str | None = None


@attrs.frozen
class SearchPathsResultView:
    """Paths found. `total` counts those that were cut too."""

    json_tags: ClassVar = {"card": "search", "shape": "paths"}
    paths: Sequence[str]
    truncated: bool
    total: int
    title: str | None = None


@attrs.frozen
class ReadResultView:
    """A window of a file that starts at line `offset`."""

    json_tags: ClassVar = {"card": "read"}
    path: str
    offset: int
    lines: Sequence[ReadFileLine]
    total_lines: int
    lang: str | None = None
    title: str | None = None
    content: Sequence[ContentBlock] = NO_ITEMS


@attrs.frozen
class WebSearchResultView:
    """The sources that a web search found."""

    json_tags: ClassVar = {"card": "web", "kind": "search"}
    sources: Sequence[WebSource]
    truncated: bool
    answer: str | None = None
    title: str | None = None


@attrs.frozen
class WebFetchResultView:
    """A page that was fetched. Its body is the result's content."""

    json_tags: ClassVar = {"card": "web", "kind": "fetch"}
    url: str
    status_code: int
    truncated: bool
    title: str | None = None


type ToolCallView = GenericCallView | TerminalCallView | DiffCallView
type ToolResultView = (
    GenericResultView
    | TerminalResultView
    | DiffResultView
    | SearchMatchesResultView
    | SearchPathsResultView
    | ReadResultView
    | WebSearchResultView
    | WebFetchResultView
)
