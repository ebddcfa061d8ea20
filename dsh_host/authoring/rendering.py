"""How the value of a `@tool` function becomes content."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from dsh_host.contract.definitions import Renderer, render_value
from dsh_host.schema.hints import Shape, shape_of
from dsh_host.values.content import ContentBlock, Text
from dsh_host.values.frozen import JsonObject, JsonValue
lazy from dsh_host.schema.validation import Schema, compile_schema

type LooseRenderer = Callable[[Any, Any], Sequence[ContentBlock] | str]


def renderer_for(output: Shape, render: LooseRenderer | None) -> Renderer:
    """The author's `render`; or else the default, which gives back any blocks that the hint promises."""
    if render is None:
        return _render_blocks if output.needs_dump and _offers_blocks(output.schema) else render_value

    def render_text_too(arguments: Any, value: JsonValue) -> Sequence[ContentBlock]:
        content = render(arguments, value)
        return [Text(content)] if isinstance(content, str) else content

    return render_text_too


@cache
def _blocks() -> Shape:
    return shape_of(ContentBlock, "output")


@cache
def _block_schema() -> Schema:
    return compile_schema(_blocks().schema, "full")


def _offers_blocks(schema: JsonObject) -> bool:
    """Whether the value may be a block, or a list with one in it."""
    if "type" in schema.get("properties", ()):
        return any(schema["properties"] == block["properties"] for block in _blocks().schema["anyOf"])
    inner = [*schema.get("anyOf", ()), *schema.get("prefixItems", ()), schema.get("items")]
    return any(_offers_blocks(each) for each in inner if isinstance(each, dict))


def _render_blocks(arguments: Any, value: JsonValue) -> Sequence[ContentBlock]:
    content: list[ContentBlock] = []
    for member in value if isinstance(value, list) else [value]:
        is_block = _block_schema().accepts(member)
        content += [_blocks().load(member)] if is_block else render_value(arguments, member)
    return content
