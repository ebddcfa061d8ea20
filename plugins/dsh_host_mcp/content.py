"""MCP's content blocks as the host's."""

from collections.abc import Sequence
from typing import Any

from dsh_host import Audio, ContentBlock, Image, Resource, Text, ToolOutput

render_json = ToolOutput({}).render


def blocks_of(content: Sequence[Any]) -> list[ContentBlock]:
    return [_block(each) for each in content]


def render_untyped(args: object, value: Any) -> Sequence[ContentBlock]:
    """For a tool with no output schema, whose value may be its blocks."""
    if isinstance(value, list) and value and all(isinstance(each, dict) and "type" in each for each in value):
        return blocks_of(value)
    return render_json(args, value)


def _block(raw: Any) -> ContentBlock:
    match raw:
        case {"type": "text", "text": str(text)}:
            return Text(text)
        case {"type": "image", "data": str(data), "mimeType": str(media_type)}:
            return Image(data, media_type)
        case {"type": "audio", "data": str(data), "mimeType": str(media_type)}:
            return Audio(data, media_type)
        case {"type": "resource_link", "uri": str(uri), **facts} | {
            "type": "resource",
            "resource": {"uri": str(uri), **facts},
        }:
            known = map(facts.get, ("name", "description", "mimeType", "text", "blob"))
            return Resource(uri, *[each if isinstance(each, str) else None for each in known])
    return render_json(None, raw)[0]
