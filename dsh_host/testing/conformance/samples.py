"""Seeded values for a schema. They are guesses: the tool's own validator picks those that fit."""

import math
from collections.abc import Callable
from random import Random
from typing import Any

from dsh_host.values.frozen import JsonObject, JsonValue, freeze
from dsh_host.values.text import dump_json
from dsh_host.wire.subschemas import resolve, types_of

_COUNT = 30
_ATTEMPTS = 300
_DEEPEST = 5
_STRINGS = ("", "a", " ", "two words", "Zoë 日本 🙂", "a\r\nb\n", "../a/b.txt", "/", "0", "{'*[(", "x" * 300)
_INTEGERS = (0, 1, -1, 2, 100, 2**63)
_FORMATS = {
    "date": "2024-02-29",
    "date-time": "2024-02-29T23:59:59+00:00",
    "duration": "PT1S",
    "email": "someone@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "23:59:59+00:00",
    "uri": "https://example.com/a?b=c",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")


def samples(schema: JsonObject, accepts: Callable[[JsonValue], bool], seed: int) -> list[JsonValue]:
    """Distinct frozen values that fit. The first guess is the least: empty, with nothing optional."""
    found: dict[str, JsonValue] = {}
    for attempt in range(_ATTEMPTS):
        value = freeze(_Guess(schema, Random(f"{seed}:{attempt}"), least=not attempt).value(schema, 0))
        if accepts(value):
            found[dump_json(value)] = value
            if len(found) == _COUNT:
                break
    return list(found.values())


class _Guess:
    def __init__(self, root: JsonObject, random: Random, *, least: bool) -> None:
        self._root, self._random, self._least = root, random, least

    def _pick(self, choices: Any, depth: int = 0) -> Any:
        return choices[0] if self._least or depth > _DEEPEST else self._random.choice(choices)

    def value(self, schema: Any, depth: int) -> Any:
        if depth > 4 * _DEEPEST:  # a schema that requires itself
            return None
        schema = self._flattened(schema, 0)
        if "const" in schema:
            return schema["const"]
        if choices := schema.get("enum") or self._pick((None, None, schema.get("examples"))):
            return self._pick(choices)
        match self._pick(types_of(schema) or (["object"] if "properties" in schema else _TYPES), depth):
            case "object":
                return self._object(schema, depth + 1)
            case "array":
                return self._array(schema, depth + 1)
            case "string":
                return self._string(schema)
            case "integer":
                return math.ceil(self._number(schema, _INTEGERS))
            case "number":
                return self._number(schema, (*_INTEGERS, 0.5, -1e-9, 1e100))
            case "boolean":
                return self._pick((False, True))
        return None

    def _flattened(self, schema: Any, hops: int) -> dict[str, Any]:
        """One schema in place of its reference, its `allOf` and one branch of each union."""
        if not isinstance(schema, dict) or hops > _DEEPEST:
            return {}
        parts = [*schema.get("allOf", ())]
        parts += [self._pick(schema[union]) for union in ("anyOf", "oneOf") if union in schema]
        parts += [resolve(self._root, schema["$ref"])] if "$ref" in schema else []
        merged = dict(schema)
        for part in (self._flattened(each, hops + 1) for each in parts):
            required = [*merged.get("required", ()), *part.get("required", ())]
            properties = merged.get("properties", {}) | part.get("properties", {})
            merged |= part | {"required": required} | ({"properties": properties} if properties else {})
        return merged

    def _object(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        properties, others = schema.get("properties", {}), schema.get("additionalProperties", True)
        optional = [*properties, *(["other key"] if others is not False else [])]
        keys = [*schema.get("required", ()), *(key for key in optional if self._pick((False, True), depth))]
        return {key: self.value(properties.get(key, others), depth) for key in dict.fromkeys(keys)}

    def _array(self, schema: dict[str, Any], depth: int) -> list[Any]:
        items = schema.get("items", True)
        first = items if isinstance(items, list) else schema.get("prefixItems", [])
        wanted = max(schema.get("minItems", 0), len(first)) + self._pick((0, 1, 3), depth)
        length = int(min(wanted, schema.get("maxItems", wanted), 100))
        return [self.value(first[at] if at < len(first) else items, depth) for at in range(length)]

    def _string(self, schema: dict[str, Any]) -> str:
        text: str = _FORMATS.get(schema.get("format", "")) or self._pick(_STRINGS)
        least = int(min(schema.get("minLength", 0), 10_000))
        return text.ljust(least, "a")[: int(schema.get("maxLength", 10_000))]

    def _number(self, schema: dict[str, Any], usual: tuple[float, ...]) -> float:
        steps = {"minimum": 0, "maximum": 0, "exclusiveMinimum": 1, "exclusiveMaximum": -1, "multipleOf": 0}
        edges = [schema[key] + step for key, step in steps.items() if key in schema]
        between = [sum(schema[key] for key in steps if key in schema) / len(edges)] if edges else []
        number: float = self._pick(self._pick([[*edges, *between], usual]) or usual)
        return number
