"""The `grep` tool."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Annotated, TypedDict

from dsh_host import (
    JsonValue,
    SearchFileMatches,
    SearchLineMatch,
    SearchMatchesResultView,
    Text,
    ToolDefinition,
    ToolResult,
    ToolRunContext,
)
from dsh_host_fs.output import capped, shown, with_notes
from dsh_host_fs.pool import Pool
from dsh_host_fs.search import MAX_COUNTED, Search
from dsh_host_fs.search_tool import search_tool, unreadable_notes
from dsh_host_fs.settings import FsSettings
from dsh_host_fs.workspace import Workspace


class Match(TypedDict):
    path: str
    line: int
    text: str


class Matches(TypedDict):
    matches: list[Match]
    total: int
    truncated: Annotated[bool, "Whether some matches are left out."]
    unreadable: list[str]


def grep_tool(workspace: Workspace, pool: Pool, settings: FsSettings) -> ToolDefinition:
    @search_tool("Grep", workspace, _render, _result_card)
    def grep(
        context: ToolRunContext,
        pattern: Annotated[str, "A Python regular expression, tried on each line. (?i) ignores case."],
        path: Annotated[str, "The file or folder to search, relative to the workspace."] = ".",
        glob: Annotated[str, 'Which of the folder\'s files to search, such as "*.{js,ts}" or "!*.md".'] = "",
    ) -> Matches:
        """Find the lines that match a regular expression, skipping binary and git-ignored files."""
        view = workspace.view(context)
        with view.visit() as place, pool.crew(context.signal) as crew:
            search = Search(view, crew)
            files = (
                list(search.files(place, glob or None, with_links=False)) if place.is_folder else [place.path]
            )
            hits, total = search.hits(pattern, files, settings.max_match_length, settings.max_matches)
        found = (Match(path=file, line=line, text=text) for file, line, text in hits)
        matches = capped(found, _with_heading, settings.max_matches, settings.max_output_bytes)
        return Matches(
            matches=matches, total=total, truncated=len(matches) < total, unreadable=search.unreadable
        )

    return grep


def _line(match: Match) -> str:
    return f"{match['line']}:{match['text']}"


def _with_heading(match: Match) -> str:
    """The most that a match can add to the text."""
    return f"{shown(match['path'])}\n{_line(match)}"


def _by_file(matches: list[Match]) -> Iterator[tuple[str, Iterator[Match]]]:
    return groupby(matches, itemgetter("path"))


def _render(arguments: JsonValue, value: Matches) -> list[Text]:
    total = value["total"]
    lines = [line for path, found in _by_file(value["matches"]) for line in (shown(path), *map(_line, found))]
    notes = [] if total else ["No lines match."]
    if value["truncated"]:
        count = f"{len(value['matches'])} of {total}{' or more' if total >= MAX_COUNTED else ''}"
        notes.append(f"First {count} matching lines. Narrow the pattern, path or glob for the rest.")
    return with_notes(lines, notes + unreadable_notes(value["unreadable"]))


def _result_card(arguments: JsonValue, result: ToolResult) -> SearchMatchesResultView | None:
    match result.meta:
        case {"matches": [*matches], "truncated": bool(truncated), "total": int(total)}:
            files = [
                SearchFileMatches(path, [SearchLineMatch(match["line"], match["text"]) for match in found])
                for path, found in _by_file(matches)
            ]
            return SearchMatchesResultView(files, truncated, total)
    return None
