"""What `glob` and `grep` have in common as tools."""

from collections.abc import Callable, Sequence

from dsh_host import GenericCallView, JsonValue, Text, ToolDefinition, ToolResult, ToolResultView, tool
from dsh_host_fs.output import READ_ONLY, quoted
from dsh_host_fs.workspace import Workspace


def search_tool(
    verb: str,
    workspace: Workspace,
    render: Callable[[JsonValue, JsonValue], list[Text]],
    result_card: Callable[[JsonValue, ToolResult], ToolResultView | None],
) -> Callable[[Callable[..., object]], ToolDefinition]:
    """`@tool` for a search, whose whole value is the meta for its card."""

    def call_card(arguments: JsonValue) -> GenericCallView:
        where = "" if arguments["path"] == "." else f" in {arguments['path']}"
        which = f" ({arguments['glob']})" if arguments.get("glob") else ""
        return GenericCallView(f"{verb} {arguments['pattern']}{where}{which}", "search")

    return tool(
        concurrency_safe=True,
        hints=READ_ONLY,
        subjects=workspace.subjects,
        render=render,
        presentation_meta=lambda arguments, value: value,
        present_call=call_card,
        present_result=result_card,
    )


def unreadable_notes(paths: Sequence[str]) -> list[str]:
    return [f"Could not read {', '.join(map(quoted, paths))}."] if paths else []
