"""OpenAI's and Anthropic's strict modes, and the limits past which they refuse a request."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
lazy import graphlib

from dsh_host.values.frozen import JsonObject
from dsh_host.wire.base import Declaration
from dsh_host.wire.strict_schema import StrictDialect
from dsh_host.wire.subschemas import DEFS_PREFIX, children, descendants, types_of

_STRING_FORMATS = ("date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid")
_BOUNDS = ("exclusiveMaximum", "exclusiveMinimum", "maxItems", "maximum", "minItems", "minimum", "multipleOf")
_OPENAI = StrictDialect(
    dict.fromkeys(("enum", "pattern", *_BOUNDS)) | {"format": _STRING_FORMATS}, requires_all=True
)
_ANTHROPIC = StrictDialect(
    {"enum": None, "format": (*_STRING_FORMATS, "uri"), "minItems": (0, 1)}, requires_all=False
)


def make_strict_for_openai(tools: Sequence[Declaration]) -> None:
    for tool in tools:
        with _naming(tool):
            tool.parameters = _OPENAI.narrow(tool.parameters)
            schemas = list(descendants(tool.parameters))
            for count, limit, what in (
                (sum(len(each.get("properties", ())) for each in schemas), 5000, "properties"),
                (sum(len(each.get("enum", ())) for each in schemas), 1000, "enum values"),
                (_nesting(tool.parameters), 10, "levels of nesting"),
            ):
                if count > limit:
                    raise ValueError(f"it has {count} {what}, and OpenAI takes {limit}")


def make_strict_for_anthropic(tools: Sequence[Declaration]) -> None:
    for tool in tools:
        with _naming(tool):
            tool.parameters = _ANTHROPIC.narrow(tool.parameters)
            _refuse_recursion(tool.parameters)
    schemas = [each for tool in tools for each in descendants(tool.parameters)]
    optional = sum(len(each.get("properties", ())) - len(each.get("required", ())) for each in schemas)
    unions = sum("anyOf" in each or len(types_of(each)) > 1 for each in schemas)
    for count, limit, what in (
        (len(tools), 20, "strict tools"),
        (optional, 24, "optional parameters of strict tools"),
        (unions, 16, "union parameters of strict tools"),
    ):
        if count > limit:
            raise ValueError(
                f"{count} {what}, and Anthropic takes {limit} in a request: name fewer tools in strict=[...]"
            )


@contextmanager
def _naming(tool: Declaration) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f'tool "{tool.tool_name}" cannot be strict: {error}. Name only the others in strict=[...]'
        ) from None


def _nesting(schema: JsonObject) -> int:
    inner = children({key: value for key, value in schema.items() if key != "$defs"})
    own = ("properties" in schema) + max(map(_nesting, inner), default=0)
    return max([own, *map(_nesting, schema.get("$defs", {}).values())])


def _refuse_recursion(schema: JsonObject) -> None:
    targets = {DEFS_PREFIX + name: each for name, each in schema.get("$defs", {}).items()} | {"#": schema}
    refers_to = {
        ref: [each["$ref"] for each in descendants(target) if "$ref" in each]
        for ref, target in targets.items()
    }
    try:
        graphlib.TopologicalSorter(refers_to).prepare()
    except graphlib.CycleError:
        raise ValueError("its parameters are recursive") from None
