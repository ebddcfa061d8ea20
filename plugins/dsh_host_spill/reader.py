"""The `read_spill` tool."""

import codecs
from collections.abc import Sequence

from dsh_host import (
    ContentBlock,
    Image,
    JsonValue,
    Text,
    ToolDefinition,
    ToolError,
    ToolHints,
    ToolOutput,
    ToolRunContext,
)
from dsh_host_spill.preview import is_image_id
from dsh_host_spill.store import Store
from dsh_host_spill.tokens import characters_in

_FOOTER_TOKENS = 32
_SMALLEST_PAGE = 256
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))

_PARAMETERS = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "description": "The id in the notice at the end of a shortened result."},
        "offset": {"type": "integer", "minimum": 0, "description": "The byte to start at. Default 0."},
    },
    "required": ["id"],
    "additionalProperties": False,
}


def _record(**fields: JsonValue) -> JsonValue:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


_STRING, _INTEGER = {"type": "string"}, {"type": "integer"}
_IMAGE = _record(data=_STRING, media_type=_STRING)
_PAGE = _record(
    text=_STRING, offset=_INTEGER, next_offset={"oneOf": [_INTEGER, {"type": "null"}]}, total_bytes=_INTEGER
)


def read_spill_tool(store: Store, max_tokens: int) -> ToolDefinition:
    page_bytes = max(characters_in(max_tokens - _FOOTER_TOKENS), _SMALLEST_PAGE)

    def execute(args: JsonValue, context: ToolRunContext) -> JsonValue:
        id, offset = args["id"], int(args.get("offset", 0))
        try:
            if is_image_id(id):
                media_type, _, data = store.read(context.agent, id, 0, -1)[0].decode().rpartition(",")
                return {"data": data, "media_type": media_type}
            return _page(offset, *store.read(context.agent, id, offset, page_bytes))
        except FileNotFoundError:
            raise ToolError(
                "no stored result has this id: it is mistyped or has been deleted", "SPILL_NOT_FOUND"
            ) from None

    return ToolDefinition(
        name="read_spill",
        description="Read one page of a tool result that was too long to show whole.",
        parameters=_PARAMETERS,
        output=ToolOutput({"oneOf": [_PAGE, _IMAGE]}, _render),
        execute=execute,
        is_concurrency_safe=True,
        hints=ToolHints(read_only=True, open_world=False),
    )


def _page(offset: int, data: bytes, size: int) -> JsonValue:
    """Whole characters only: a page starts at the next one, and leaves a split one for the next page."""
    if offset > size:
        raise ToolError(f"the offset is past the end: this result has {size} bytes", "SPILL_OFFSET")
    aligned = data.lstrip(_CONTINUATION_BYTES)
    start = offset + len(data) - len(aligned)
    text, used = codecs.utf_8_decode(aligned)
    following = start + used if start + used < size else None
    return {"text": text, "offset": start, "next_offset": following, "total_bytes": size}


def _render(args: JsonValue, page: JsonValue) -> Sequence[ContentBlock]:
    if "media_type" in page:
        return [Image(page["data"], page["media_type"])]
    onward = (
        "This is the end" if page["next_offset"] is None else f"Continue with offset={page['next_offset']}"
    )
    return [Text(page["text"]), Text(f"(From byte {page['offset']} of {page['total_bytes']}. {onward}.)")]
