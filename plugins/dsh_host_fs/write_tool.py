"""The `write` tool."""

from codecs import BOM_UTF8
from typing import Annotated

from dsh_host import JsonValue, Text, ToolDefinition, ToolError, ToolRunContext
from dsh_host_fs.change_tool import change_tool, encoded
from dsh_host_fs.editor import Editor
from dsh_host_fs.engine.content import clip, decode, is_utf8
from dsh_host_fs.hunks import Diff, diff_of_contents
from dsh_host_fs.output import File, counted, quoted, shown, with_notes


class Outcome(Diff):
    created: bool
    dropped: list[str]


class Written(File, Outcome):
    pass


def write_tool(editor: Editor) -> ToolDefinition:
    @change_tool("Write", editor.workspace, _render, old=None, new="content", idempotent=True)
    async def write(
        context: ToolRunContext,
        path: Annotated[str, "The file, relative to the workspace. Missing folders are made."],
        content: Annotated[str, "All of the file's text."],
    ) -> Written:
        """Create a file, or replace all of one that you have read. To change a part, use edit."""
        after = encoded(content, "content")

        def revise(path: str, before: bytes | None) -> tuple[bytes, Outcome]:
            if before and "\ufffd" in content and not is_utf8(before):
                raise ToolError(
                    f"{quoted(path)} is not in UTF-8, and writing \ufffd would lose the characters that it "
                    "stands for; use edit, or convert the file first",
                    "NOT_UTF8",
                )
            if before and (number := _line_cut_short(before, content, editor.settings.max_line_length)):
                raise ToolError(
                    f"line {number} of {quoted(path)} is longer than read shows, and writing it back as "
                    "shown would lose the rest; use edit",
                    "LINE_CUT_SHORT",
                )
            diff = diff_of_contents(before, after, editor.settings.max_output_bytes)
            return after, {"created": before is None, "dropped": _dropped(before or b"", after), **diff}

        file, outcome = await editor.change(context, revise, whole=True)
        return {**file, **outcome}

    return write


def _line_cut_short(before: bytes, content: str, width: int) -> int | None:
    """The first long line that `content` holds only as `read` shows it."""
    if "…" in content:
        kept = set(content.replace("\r\n", "\n").split("\n"))
        lines = decode(before.removeprefix(BOM_UTF8)).replace("\r\n", "\n").split("\n")
        for number, line in enumerate(lines, 1):
            if line not in kept and clip(line, width) in kept:
                return number
    return None


def _dropped(before: bytes, after: bytes) -> list[str]:
    """What `read` does not show, so that a model cannot know that it has left it out."""
    lost = {
        "a byte order mark": before.startswith(BOM_UTF8) and not after.startswith(BOM_UTF8),
        "CRLF line endings": b"\r\n" in before and b"\n" in after and b"\r\n" not in after,
        "bytes that are not UTF-8": not is_utf8(before),
    }
    return [name for name, is_lost in lost.items() if is_lost]


def _render(arguments: JsonValue, value: Written) -> list[Text]:
    name = shown(value["path"])
    if not value["hunks"]:
        return [Text(f"{name} already has this content.")]
    line = f"{'Created' if value['created'] else 'Replaced'} {name} ({counted(value['size'], 'byte')})."
    return with_notes([line], [f"The file had {each}, and now does not." for each in value["dropped"]])
