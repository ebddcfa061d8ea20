"""The `read` tool."""

import base64
import math
import re
from codecs import BOM_UTF8
from io import BufferedReader
from pathlib import PurePosixPath
from typing import Annotated, Literal

import anyio.to_thread

from dsh_host import (
    ContentBlock,
    FileLocation,
    GenericCallView,
    Image,
    JsonValue,
    ReadFileLine,
    ReadResultView,
    ToolDefinition,
    ToolError,
    ToolResult,
    ToolRunContext,
    tool,
)
from dsh_host_fs.engine.content import SNIFFED_BYTES, clip, is_binary
from dsh_host_fs.lines import LineReader
from dsh_host_fs.output import READ_ONLY, File, capped, counted, quoted, shown, too_large, with_notes
from dsh_host_fs.settings import FsSettings
from dsh_host_fs.versions import Seen, version_of_file
from dsh_host_fs.workspace import View, Workspace

# The formats that providers accept. They check the type against the bytes, so the name is no guide.
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.DOTALL
)


class TextFile(File):
    kind: Literal["text"]
    offset: int
    lines: list[str]
    total_lines: int
    next_offset: Annotated[int | None, "If set, `lines` is not the end of the file: read on from here."]
    clipped_lines: Annotated[list[int], "The numbers of the lines that are cut short in `lines`."]


class ImageFile(File):
    kind: Literal["image"]
    media_type: str
    data: str


class BinaryFile(File):
    kind: Literal["binary"]


def read_tool(workspace: Workspace, seen: Seen, settings: FsSettings) -> ToolDefinition:
    @tool(
        concurrency_safe=True,
        hints=READ_ONLY,
        subjects=workspace.subjects,
        render=_render,
        presentation_meta=_meta,
        present_call=_call_card,
        present_result=_result_card,
    )
    async def read(
        context: ToolRunContext,
        path: Annotated[str, "The file, relative to the workspace."],
        offset: Annotated[int, "The first line to show, counted from 1.", {"minimum": 1}] = 1,
        limit: Annotated[int, "How many lines to show.", {"minimum": 1}] = settings.max_lines,
    ) -> TextFile | ImageFile | BinaryFile:
        """Read a text file, with line numbers, or look at a PNG, JPEG, GIF or WebP image."""
        value = await anyio.to_thread.run_sync(_read, workspace.view(context), offset, limit, settings)
        await seen.note(context.agent, value["path"], value["version"])
        return value

    return read


def _read(view: View, offset: int, limit: int, settings: FsSettings) -> TextFile | ImageFile | BinaryFile:
    with view.visit() as place:
        if place.is_folder:
            raise ToolError(f"{quoted(place.path)} is a folder; list it with glob", "IS_A_FOLDER")
        descriptor, status = place.tree.open(place.path)
        with open(descriptor, "rb") as file:
            # The version first: a change from here on makes it stale, which is the safe way round.
            version = version_of_file(file, status, settings.max_file_bytes)
            about = File(path=place.path, size=status.st_size, version=version)
            file.seek(0)
            head = file.read(SNIFFED_BYTES)
            if is_binary(head):
                return _not_text(about, head, file, settings)
            file.seek(len(BOM_UTF8) if head.startswith(BOM_UTF8) else 0)
            return _text(about, LineReader(file, view.check_signal), offset, limit, settings)


def _not_text(about: File, head: bytes, file: BufferedReader, settings: FsSettings) -> ImageFile | BinaryFile:
    image = _IMAGE.match(head)
    if not image:
        return {"kind": "binary", **about}
    file.seek(0)
    data = file.read(settings.max_image_bytes + 1)
    if len(data) > settings.max_image_bytes:
        raise too_large(f"the image {quoted(about['path'])}", about["size"], settings, "max_image_bytes")
    encoded = base64.b64encode(data).decode()
    return {"kind": "image", **about, "media_type": f"image/{image.lastgroup}", "data": encoded}


def _text(about: File, reader: LineReader, offset: int, limit: int, settings: FsSettings) -> TextFile:
    width = settings.max_line_length
    reader.skip(offset - 1)
    lines = ((number, clip(line, width)) for number, line in reader.lines(width))
    window = capped(lines, _numbered, min(limit, settings.max_lines), settings.max_output_bytes)
    reader.skip(math.inf)
    following = offset + len(window)
    return {
        "kind": "text",
        **about,
        "offset": offset,
        "lines": [line for _, line in window],
        "total_lines": reader.passed,
        "next_offset": following if following <= reader.passed else None,
        "clipped_lines": [number for number, line in window if len(line) > width],
    }


def _numbered(line: tuple[int, str]) -> str:
    return f"{line[0]}\t{line[1]}"


def _render(arguments: JsonValue, value: JsonValue) -> list[ContentBlock]:
    if value["kind"] == "text":
        return [*with_notes(map(_numbered, enumerate(value["lines"], value["offset"])), _notes(value))]
    name, size = shown(value["path"]), counted(value["size"], "byte")
    if value["kind"] == "binary":
        return [*with_notes((), [f"{name} is a binary file of {size}."])]
    return [*with_notes((), [f"{name} is an image of {size}."]), Image(value["data"], value["media_type"])]


def _notes(value: TextFile) -> list[str]:
    total, offset, following = value["total_lines"], value["offset"], value["next_offset"]
    if not total:
        return ["The file is empty."]
    if not value["lines"]:
        return [f"There is no line {offset}: the file has {counted(total, 'line')}."]
    notes = []
    if clipped := value["clipped_lines"]:
        notes.append(f"{counted(len(clipped), 'long line')} cut at …; grep shows the text round a match.")
    if following:
        notes.append(f"Lines {offset}-{following - 1} of {total}. Continue with offset={following}.")
    return notes


def _meta(arguments: JsonValue, value: JsonValue) -> JsonValue:
    return {key: member for key, member in value.items() if key != "data"}


def _call_card(arguments: JsonValue) -> GenericCallView:
    path = arguments["path"]
    return GenericCallView(f"Read {path}", "read", locations=[FileLocation(path, arguments["offset"])])


def _result_card(arguments: JsonValue, result: ToolResult) -> ReadResultView | None:
    match result.meta:
        case {"path": str(path), "offset": int(offset), "lines": [*lines], "total_lines": int(total)}:
            numbered = [ReadFileLine(*line) for line in enumerate(lines, offset)]
            return ReadResultView(
                path, offset, numbered, total, PurePosixPath(path).suffix[1:].lower() or None
            )
    return None
