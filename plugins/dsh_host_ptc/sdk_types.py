"""JSON Schemas as Python types. Whatever a schema says stays inside a string or a comment."""

import json
import keyword
import re
from collections.abc import Mapping
from itertools import count
from typing import Any
from urllib.parse import unquote

import attrs

type Schema = Mapping[str, Any]

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# In a class body, a member with one of these names would hide the type.
_TYPE_NAMES = frozenset({"str", "int", "float", "bool", "list", "dict"})
_NOTED_KEYWORDS = ("default", "format", "pattern", "minimum", "maximum", "minItems", "maxItems")
_MAX_DEPTH = 32
_MAX_TYPE_LENGTH = 4000


def one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def literal(value: object) -> str:
    """Python source, on one line, for a string, an integer, a bool or None."""
    if not isinstance(value, str):
        return repr(value)
    return json.dumps(value, ensure_ascii=False) if value.isprintable() else repr(value)


def is_plain_name(name: str) -> bool:
    """Python normalizes names outside ASCII, and mangles some with a leading underscore."""
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name[0] != "_"


def camel_case(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", name))


@attrs.frozen
class Shape:
    """One generated `TypedDict`."""

    name: str
    keys: tuple[str, ...]
    is_open: bool
    source: str


class TypeWriter:
    """Writes the types of one schema. `taken` holds the class names that the whole SDK has used."""

    def __init__(self, root: Schema, taken: set[str]) -> None:
        self._root = root
        self._taken = taken
        self._written: dict[int, list[str]] = {}
        self.shapes: list[Shape] = []
        """Inner ones first."""

    def write(self, schema: object, name: str, depth: int = 0) -> str:
        return " | ".join(self._options(schema, name, depth))

    def _options(self, schema: object, name: str, depth: int) -> list[str]:
        if not isinstance(schema, Mapping) or depth > _MAX_DEPTH:
            return ["Any"]
        if id(schema) not in self._written:
            self._written[id(schema)] = ["Any"]  # where it refers to itself
            options = list(dict.fromkeys(self._new_options(schema, name, depth + 1)))
            if options and "Any" not in options and sum(map(len, options)) <= _MAX_TYPE_LENGTH:
                self._written[id(schema)] = options
        return self._written[id(schema)]

    def _new_options(self, schema: Schema, name: str, depth: int) -> list[str]:
        if values := [schema["const"]] if "const" in schema else schema.get("enum"):
            exact = all(isinstance(each, (str, int, type(None))) for each in values)
            return [f"Literal[{', '.join(map(literal, values))}]" if exact else "Any"]
        if "properties" not in schema:
            if "$ref" in schema:
                return self._options(self._target(schema["$ref"]), name, depth)
            if len(schema.get("allOf", ())) == 1:
                return self._options(schema["allOf"][0], name, depth)
            if branches := schema.get("oneOf") or schema.get("anyOf"):
                return [option for each in branches for option in self._options(each, name, depth)]
        kinds = schema.get("type") or ("object" if "properties" in schema else [])
        return [self._of_kind(k, schema, name, depth) for k in ([kinds] if isinstance(kinds, str) else kinds)]

    def _target(self, reference: str) -> object:
        start, *steps = unquote(reference).split("/")
        target: object = self._root if start == "#" else None
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, Mapping) else None
        return target

    def _of_kind(self, kind: str, schema: Schema, name: str, depth: int) -> str:
        if kind == "array":
            items = None if "prefixItems" in schema else schema.get("items")
            return f"list[{self.write(items, name, depth)}]"
        if kind != "object":
            return _SCALARS.get(kind, "Any")
        if schema.get("properties") or not _is_open(schema):
            return self._typed_dict(schema, name, depth)
        values = None if "patternProperties" in schema else schema.get("additionalProperties")
        return f"dict[str, {self.write(values, name, depth)}]"

    def _typed_dict(self, schema: Schema, wanted: str, depth: int) -> str:
        name = next(each for n in count(1) if (each := f"{wanted}{n if n > 1 else ''}") not in self._taken)
        self._taken.add(name)
        fields = schema.get("properties", {})
        as_class = all(is_plain_name(key) and key not in _TYPE_NAMES for key in fields)
        lines = []
        for key, field in fields.items():
            kind = self.write(field, name + camel_case(key), depth)
            kind = kind if key in schema.get("required", ()) else f"NotRequired[{kind}]"
            if note := _note(field):
                lines.append(f"# {note}")
            lines.append(f"{key}: {kind}" if as_class else f"{literal(key)}: {kind},")
        if _is_open(schema):
            lines.append("# Other keys are allowed.")
        body = "".join(f"\n    {line}" for line in lines or ["pass"])
        source = (
            f"class {name}(TypedDict):{body}" if as_class else f'{name} = TypedDict("{name}", {{{body}\n}})'
        )
        self.shapes.append(Shape(name, tuple(fields), _is_open(schema), source))
        return name


def _is_open(schema: Schema) -> bool:
    return schema.get("additionalProperties") is not False or "patternProperties" in schema


def _note(schema: object) -> str:
    """A field's description, and what its type cannot say."""
    if not isinstance(schema, Mapping):
        return ""
    facts = [
        f"{key}: {json.dumps(schema[key], ensure_ascii=False)}" for key in _NOTED_KEYWORDS if key in schema
    ]
    return one_line(f"{schema.get('description', '')} {f'({", ".join(facts)})' if facts else ''}")
