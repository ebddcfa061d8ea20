"""The `glob` tool."""

from itertools import islice
from typing import Annotated, TypedDict

from dsh_host import (
    JsonValue,
    SearchPathsResultView,
    Text,
    ToolDefinition,
    ToolError,
    ToolResult,
    ToolRunContext,
)
from dsh_host_fs.output import capped, quoted, shown, with_notes
from dsh_host_fs.pool import Pool
from dsh_host_fs.search import MAX_COUNTED, Search
from dsh_host_fs.search_tool import search_tool, unreadable_notes
from dsh_host_fs.settings import FsSettings
from dsh_host_fs.workspace import Workspace


class Paths(TypedDict):
    paths: list[str]
    total: int
    truncated: Annotated[bool, "Whether some paths are left out."]
    unreadable: list[str]


def glob_tool(workspace: Workspace, pool: Pool, settings: FsSettings) -> ToolDefinition:
    @search_tool("Glob", workspace, _render, _result_card)
    def glob(
        context: ToolRunContext,
        pattern: Annotated[
            str, 'Such as "src/**/*.{js,ts}". With no slash it matches names at any depth; "./*" does not.'
        ],
        path: Annotated[str, "The folder to search, relative to the workspace."] = ".",
    ) -> Paths:
        """List the files whose paths match a glob pattern, leaving out those that git ignores."""
        view = workspace.view(context)
        with view.visit() as place, pool.crew(context.signal) as crew:
            if not place.is_folder:
                raise ToolError(f"{quoted(place.path)} is a file, not a folder", "NOT_A_FOLDER")
            search = Search(view, crew)
            stop_at = max(MAX_COUNTED, settings.max_paths + 1) if view.hides else None
            found = list(islice(search.files(place, pattern, with_links=True), stop_at))
        paths = capped(found, shown, settings.max_paths, settings.max_output_bytes)
        return Paths(
            paths=paths, total=len(found), truncated=len(paths) < len(found), unreadable=search.unreadable
        )

    return glob


def _render(arguments: JsonValue, value: Paths) -> list[Text]:
    notes = [] if value["total"] else ["No files match."]
    if value["truncated"]:
        count = (
            f"{len(value['paths'])} of {value['total']}{' or more' if value['total'] == MAX_COUNTED else ''}"
        )
        notes.append(f"First {count} files. Narrow the pattern or path for the rest.")
    return with_notes(map(shown, value["paths"]), notes + unreadable_notes(value["unreadable"]))


def _result_card(arguments: JsonValue, result: ToolResult) -> SearchPathsResultView | None:
    match result.meta:
        case {"paths": [*paths], "truncated": bool(truncated), "total": int(total)}:
            return SearchPathsResultView(paths, truncated, total)
    return None
