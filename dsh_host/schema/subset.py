"""The portable subset of JSON Schema, in which the DSL and output schemas are written."""

from collections.abc import Callable, Iterator
from math import isfinite
from typing import Any

from dsh_host.values.errors import JsonSchemaError
from dsh_host.values.frozen import NotJsonError, freeze

MAX_SCHEMA_DEPTH = 260
"""Levels of JSON in a schema: two for each level of the deepest value, and a few for annotations."""

ANNOTATIONS = ("description", "title", "default", "examples")


def is_number(value: object) -> bool:
    return isfinite(value) if isinstance(value, float) else isinstance(value, int) and type(value) is not bool


def is_integer(value: Any) -> bool:
    return is_number(value) and value == int(value)


def is_array(value: object) -> bool:
    return isinstance(value, (list, tuple))


def is_object(value: object) -> bool:
    return isinstance(value, (dict, frozendict)) and all(isinstance(key, str) for key in value)


def is_strings(value: Any) -> bool:
    return is_array(value) and all(isinstance(member, str) for member in value)


SCALARS: dict[str, Callable[[Any], bool]] = {
    "string": lambda value: isinstance(value, str),
    "number": is_number,
    "integer": is_integer,
    "boolean": lambda value: isinstance(value, bool),
    "null": lambda value: value is None,
}
CONSTRAINTS_OF = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items",),
    **dict.fromkeys(SCALARS, ("enum", "const")),
}
_CONSTRAINTS = ("properties", "required", "additionalProperties", "items", "enum", "const")
_KEYWORDS = ("type", "oneOf", *_CONSTRAINTS)


def assert_supported_json_schema(schema: object) -> None:
    """Raise `JsonSchemaError`, with every violation, unless `schema` lies in the subset."""
    check_subset(schema, "schema")


def assert_object_json_schema(schema: Any) -> None:
    """As `assert_supported_json_schema`, and the root must have the type `object`."""
    check_subset(schema, "schema")
    if schema.get("type") != "object":
        raise JsonSchemaError(['schema.type must be "object" (structured output is object-rooted)'])


def check_subset(schema: object, root: str) -> None:
    if violations := list(_faults(schema, root, ())):
        raise JsonSchemaError(violations)


def nesting_fault(node: object, ancestors: tuple[int, ...]) -> str:
    """Why a walk cannot enter `node` from the nodes with these ids, or "" if it can."""
    if id(node) in ancestors:
        return "is circular"
    if len(ancestors) >= MAX_SCHEMA_DEPTH // 2:
        return f"is nested more than {len(ancestors)} schemas deep"
    return ""


def _faults(node: Any, path: str, ancestors: tuple[int, ...]) -> Iterator[str]:
    if fault := nesting_fault(node, ancestors) if is_object(node) else "must be a schema object":
        yield f"{path} {fault}"
        return
    ancestors += (id(node),)
    yield from _keyword_faults(node, path)
    present = [key for key in _CONSTRAINTS if key in node]
    kind = node.get("type")
    if "oneOf" in node:
        yield from _union_faults(node, path, present, ancestors)
    elif "type" not in node:
        yield from (f"{path}.{key} requires type or oneOf" for key in present)
    elif is_array(kind):
        yield f"{path}.type must be a single type string (type arrays are not supported)"
    elif not isinstance(kind, str) or kind not in CONSTRAINTS_OF:
        yield f"{path}.type must be one of {'/'.join(CONSTRAINTS_OF)}"
    else:
        for key in present:
            if key not in CONSTRAINTS_OF[kind]:
                yield f'{path}.{key} is not supported on type "{kind}"'
        if kind == "object":
            yield from _object_faults(node, path, ancestors)
        elif kind in SCALARS:
            yield from _scalar_faults(node, path, kind)
        elif "items" in node:
            yield from _faults(node["items"], f"{path}.items", ancestors)


def _keyword_faults(node: Any, path: str) -> Iterator[str]:
    for key, value in node.items():
        if key in ANNOTATIONS:
            try:
                freeze(value)
            except NotJsonError:
                yield f"{path}.{key} annotation must be lossless JSON data"
        elif key not in _KEYWORDS:
            yield f"{path}.{key} is not a supported keyword (subset: {'/'.join(_KEYWORDS)} + annotations)"
    for key in ("description", "title"):
        if not isinstance(node.get(key, ""), str):
            yield f"{path}.{key} must be a string"


def _union_faults(node: Any, path: str, present: list[str], ancestors: tuple[int, ...]) -> Iterator[str]:
    if "type" in node:
        yield f"{path} cannot declare both type and oneOf"
        return
    if is_array(branches := node["oneOf"]) and len(branches) >= 2:
        for index, branch in enumerate(branches):
            yield from _faults(branch, f"{path}.oneOf[{index}]", ancestors)
    else:
        yield f"{path}.oneOf must be an array of at least two schemas"
    yield from (f"{path}.{key} is not supported beside oneOf" for key in present)


def _object_faults(node: Any, path: str, ancestors: tuple[int, ...]) -> Iterator[str]:
    if not is_object(properties := node.get("properties", {})):
        yield f"{path}.properties must be an object of schemas"
        properties = {}
    for key, child in properties.items():
        yield from _faults(child, f"{path}.properties.{key}", ancestors)
    if not is_strings(required := node.get("required", ())):
        yield f"{path}.required must be an array of strings"
        required = ()
    for key in required:
        if key not in properties:
            yield f'{path}.required names "{key}" which is not in properties'
    if not isinstance(node.get("additionalProperties", True), bool):
        yield f"{path}.additionalProperties must be a boolean"


def _scalar_faults(node: Any, path: str, kind: str) -> Iterator[str]:
    fits, enum = SCALARS[kind], node.get("enum")
    has_enum = is_array(enum) and len(enum) > 0 and all(map(fits, enum))
    if "enum" in node and not has_enum:
        yield f"{path}.enum must be a non-empty array of {kind} values"
    if "const" in node:
        if not fits(node["const"]):
            yield f"{path}.const must be a {kind} value"
        elif has_enum and node["const"] not in enum:
            yield f"{path}.const must be one of {path}.enum when both are declared"
