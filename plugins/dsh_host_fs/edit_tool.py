"""The `edit` tool."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from dsh_host import AbortError, JsonValue, Text, ToolDefinition, ToolError, ToolRunContext
from dsh_host_fs.change_tool import change_tool, encoded
from dsh_host_fs.editor import Editor
from dsh_host_fs.engine.content import is_binary, is_utf8
from dsh_host_fs.hunks import Diff, Splice, diff_of_splices, spliced
from dsh_host_fs.misses import no_match, several_matches
from dsh_host_fs.output import File, counted, quoted, shown, too_large
from dsh_host_fs.replacing import Replacement


class Outcome(Diff):
    replacements: int
    line: int


class Edited(File, Outcome):
    pass


def edit_tool(editor: Editor) -> ToolDefinition:
    settings = editor.settings

    @change_tool("Edit", editor.workspace, _render, old="old_string", new="new_string", idempotent=False)
    async def edit(
        context: ToolRunContext,
        path: Annotated[str, "The file, relative to the workspace."],
        old_string: Annotated[str, "The exact text to replace, without line numbers.", {"minLength": 1}],
        new_string: Annotated[str, "The text to put in its place."],
        replace_all: Annotated[bool, "Replace every match. Otherwise there must be just one."] = False,
    ) -> Edited:
        """Replace text in a file. All else in it, line endings included, stays as it is."""
        old, new = encoded(old_string, "old_string"), encoded(new_string, "new_string")
        if old == new:
            raise ToolError("old_string and new_string are the same", "NO_CHANGE")

        def until_aborted(splices: Iterator[Splice]) -> Iterator[Splice]:
            for splice in splices:
                if context.signal.aborted:
                    raise AbortError
                yield splice

        def revise(path: str, before: bytes | None) -> tuple[bytes, Outcome]:
            assert before is not None
            if is_binary(before):
                raise ToolError(f"{quoted(path)} is a binary file, or text in UTF-16", "NOT_TEXT")
            found = Replacement(before, old, new)
            starts = list(islice(found.starts(overlapping=True), 2))
            if not starts:
                raise no_match(path, before, old_string)
            if len(starts) > 1 and not replace_all:
                raise several_matches(path, before, found.starts(overlapping=True), found.count)
            if old.isascii() and not new.isascii() and not is_utf8(before):
                raise ToolError(
                    f"{quoted(path)} is not in UTF-8, so new_string would mix two encodings; "
                    "keep to ASCII, or convert the file first",
                    "NOT_UTF8",
                )
            if found.least_size > settings.max_file_bytes:
                raise too_large("the new content", found.least_size, settings, "max_file_bytes")
            diff = diff_of_splices(before, found.splices(), settings.max_output_bytes)
            outcome: Outcome = {
                "replacements": found.count,
                "line": before.count(10, 0, starts[0]) + 1,
                **diff,
            }
            return spliced(before, until_aborted(found.splices())), outcome

        file, outcome = await editor.change(context, revise, whole=False)
        return {**file, **outcome}

    return edit


def _render(arguments: JsonValue, value: Edited) -> list[Text]:
    count = value["replacements"]
    where = f"{'the first ' if count > 1 else ''}at line {value['line']}"
    return [Text(f"Edited {shown(value['path'])}: {counted(count, 'replacement')}, {where}.")]
