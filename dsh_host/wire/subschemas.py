"""Finding and describing the parts of a JSON Schema."""

from collections.abc import Iterator
lazy from urllib.parse import unquote

from dsh_host.schema.references import HOLDS_NAMED
from dsh_host.values.frozen import JsonObject, JsonValue
from dsh_host.values.text import dump_json
from dsh_host.wire.plain import Record

HOLDS_ONE = frozenset(
    {"additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then"}
    | {"additionalItems", "contentSchema", "unevaluatedItems", "unevaluatedProperties"}
)
HOLDS_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
DEFS_PREFIX = "#/$defs/"


def children(schema: JsonObject) -> Iterator[JsonObject]:
    """The object schemas directly inside `schema`."""
    for keyword, value in schema.items():
        if keyword in HOLDS_NAMED:
            yield from (each for each in value.values() if isinstance(each, dict))
        elif keyword in HOLDS_ONE or keyword in HOLDS_LIST:
            members = value if isinstance(value, list) else [value]
            yield from (each for each in members if isinstance(each, dict))


def descendants(schema: JsonObject) -> Iterator[JsonObject]:
    """`schema` and every object schema inside it. References are not followed."""
    yield schema
    for child in children(schema):
        yield from descendants(child)


def types_of(schema: JsonObject) -> list[str]:
    declared = schema.get("type", [])
    return [declared] if isinstance(declared, str) else declared


def resolve(root: JsonObject, ref: str) -> JsonValue:
    """What a `$ref` points at inside `root`. If that is not there, the schema that allows anything."""
    resource, _, fragment = ref.partition("#")
    target: JsonValue = root
    if resource:
        named = (each for each in descendants(root) if each.get("$id", "").rstrip("#").endswith(resource))
        target = next(named, {})
    if fragment and not fragment.startswith("/"):
        anchors = (fragment, f"#{fragment}")
        return next(
            (each for each in descendants(target) if each.get("$anchor", each.get("$id")) in anchors), {}
        )
    try:
        for step in unquote(fragment).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except LookupError, TypeError, ValueError:
        return {}
    return target


def add_note(schema: Record, note: str) -> None:
    schema["description"] = "\n\n".join(filter(None, (schema.get("description"), note)))


def note_keywords(schema: Record, keywords: JsonObject) -> None:
    """Tell the model in words of keywords that its provider does not take."""
    if keywords:
        add_note(schema, f"JSON Schema also applies: {dump_json(keywords)}")


def any_of(schemas: list[JsonValue]) -> JsonValue:
    """A schema that allows what any of these allows."""
    distinct = list({dump_json(schema): schema for schema in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
