"""What `write` and `edit` have in common as tools."""

from collections.abc import Callable

from dsh_host import (
    DiffCallView,
    FileDiff,
    FileLocation,
    JsonValue,
    Text,
    ToolDefinition,
    ToolError,
    ToolHints,
    tool,
)
from dsh_host_fs.hunks import diff_card
from dsh_host_fs.workspace import Workspace


def change_tool(
    verb: str,
    workspace: Workspace,
    render: Callable[[JsonValue, JsonValue], list[Text]],
    *,
    old: str | None,
    new: str,
    idempotent: bool,
) -> Callable[[Callable[..., object]], ToolDefinition]:
    """`@tool` for a change to one file. `old` and `new` name the arguments that its pending card shows."""

    def call_card(arguments: JsonValue) -> DiffCallView:
        path = arguments["path"]
        diff = FileDiff(path, old and arguments[old], arguments[new])
        return DiffCallView(f"{verb} {path}", [diff], [FileLocation(path)])

    return tool(
        needs_approval=True,
        hints=ToolHints(read_only=False, destructive=True, idempotent=idempotent, open_world=False),
        subjects=lambda arguments: workspace.subjects(arguments, "write"),
        render=render,
        presentation_meta=lambda arguments, value: value,
        present_call=call_card,
        present_result=diff_card,
    )


def encoded(text: str, name: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        place = f"U+{ord(text[error.start]):04X} at character {error.start + 1}"
        raise ToolError(f"{name} has half of a surrogate pair, {place}", "INVALID_TEXT") from None
