"""Narrowing a portable schema to what a provider's strict mode can enforce."""

import attrs

from dsh_host.values.frozen import JsonObject, JsonValue
from dsh_host.wire.plain import Record
from dsh_host.wire.subschemas import any_of, note_keywords, types_of

_STRUCTURE = frozenset(
    {"$defs", "$ref", "additionalProperties", "anyOf", "items", "properties", "required", "type"}
    | {"description", "title"}
)
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


@attrs.frozen
class StrictDialect:
    """One provider's strict mode. What it does not take moves to the description."""

    keywords: JsonObject
    """The constraints that it takes, each with the values allowed, or None for any."""
    requires_all: bool
    """Whether an optional property must be written as a required one that may be null."""

    def narrow(self, schema: Record, path: str = "parameters") -> Record:
        """The strict form of `schema`, which it uses up. Raises `ValueError`, naming the place."""
        schema = _with_one_shape(schema, path)
        if "object" in types_of(schema):
            self._close(schema, path)
        if "array" in types_of(schema):
            members = [*schema.get("prefixItems", ()), *filter(None, [schema.get("items")])]
            schema["items"] = self.narrow(dict(any_of(members)) if members else {}, f"{path}[]")
        else:
            schema.pop("items", None)
        if "anyOf" in schema:
            schema["anyOf"] = [self.narrow(dict(each), path) for each in schema["anyOf"]]
        if "$defs" in schema:
            schema["$defs"] = {name: self.narrow(each, name) for name, each in schema["$defs"].items()}
        strict = {key: value for key, value in schema.items() if self._takes(key, value)}
        note_keywords(strict, {key: value for key, value in schema.items() if key not in strict})
        if "$ref" in strict and len(strict) > 1 and self.requires_all:
            strict["anyOf"] = [{"$ref": strict.pop("$ref")}]  # OpenAI takes nothing beside a reference
        return strict

    def _takes(self, keyword: str, value: JsonValue) -> bool:
        if keyword not in self.keywords:
            return keyword in _STRUCTURE
        return self.keywords[keyword] is None or value in self.keywords[keyword]

    def _close(self, schema: Record, path: str) -> None:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        others = schema.get("additionalProperties")
        is_map = not properties and (others is not False if path != "parameters" else others in (True, {}))
        if is_map or "patternProperties" in schema or (others and others is not True):
            raise ValueError(f"{path} is an object whose keys are not all listed")
        if undeclared := [name for name in required if name not in properties]:
            raise ValueError(f"{path}.{undeclared[0]} is required but has no schema")
        narrowed = {name: self.narrow(dict(each), f"{path}.{name}") for name, each in properties.items()}
        if self.requires_all:
            narrowed = {name: each if name in required else _or_null(each) for name, each in narrowed.items()}
            schema["required"] = list(narrowed)
        schema |= {"properties": narrowed, "additionalProperties": False}


def _with_one_shape(schema: Record, path: str) -> Record:
    """`schema` as exactly one of a type, a union and a reference."""
    if len(schema.get("allOf", ())) == 1 and not _has_shape(schema):
        (only,) = schema.pop("allOf")
        return _with_one_shape(only | schema, path)
    if "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "allOf" in schema or sum(key in schema for key in ("$ref", "anyOf", "properties")) > 1:
        raise ValueError(f"{path} must fit several schemas at once")
    if "$ref" in schema or "anyOf" in schema:
        schema.pop("type", None)
        return schema
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    literal_types = list(dict.fromkeys(_TYPE_NAMES.get(type(each)) for each in schema.get("enum", ())))
    if None in literal_types:
        raise ValueError(f"{path} has an object or an array among its allowed values")
    if "type" not in schema:
        implied = literal_types or (["object"] if "properties" in schema else [])
        if not implied:
            raise ValueError(f"{path} has no type")
        schema["type"] = implied[0] if len(implied) == 1 else implied
    return schema


def _has_shape(schema: JsonObject) -> bool:
    return any(key in schema for key in ("$ref", "anyOf", "oneOf", "properties"))


def _or_null(schema: Record) -> Record:
    null = {"type": "null"}
    if "anyOf" in schema:
        return schema if null in schema["anyOf"] else schema | {"anyOf": [*schema["anyOf"], null]}
    if "null" in types_of(schema) and None in schema.get("enum", [None]):
        return schema
    outer = {"description": schema.pop("description")} if "description" in schema else {}
    return {"anyOf": [schema, null], **outer}
