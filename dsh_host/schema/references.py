"""Finds what a `$ref` points to, inside the schema that holds it and nowhere else."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple
lazy from urllib.parse import unquote, urljoin

from dsh_host.values.frozen import JsonValue

_DATA = frozenset({"const", "default", "enum", "examples"})
HOLDS_NAMED = frozenset(
    {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)


class Place(NamedTuple):
    schema: JsonValue
    path: str
    base: str
    """The address that references in `schema` are relative to."""


class References:
    def __init__(self, schema: JsonValue, path: str, id_keyword: str) -> None:
        self._id_keyword = id_keyword
        self.root = self.enter(schema, path, "")

    def enter(self, schema: JsonValue, path: str, base: str) -> Place:
        """The place of a subschema whose parent has this base."""
        if isinstance(schema, dict) and isinstance(address := schema.get(self._id_keyword), str):
            base, _ = _split(base, address)
        return Place(schema, path, base)

    def resolve(self, reference: str, base: str) -> Place | None:
        address, fragment = _split(base, reference)
        if fragment and fragment[0] != "/":
            return self._named.get((address, fragment))
        place = self.root if address == self.root.base else self._named.get((address, ""))
        for step in fragment.split("/")[1:]:
            place = place and self._step(place, step.replace("~1", "/").replace("~0", "~"))
        return place

    def _step(self, place: Place, step: str) -> Place | None:
        schema, path, base = place
        if isinstance(schema, list):
            schema = {str(index): member for index, member in enumerate(schema)}
        if isinstance(schema, dict) and step in schema:
            return self.enter(schema[step], f"{path}.{step}", base)
        return None

    @cached_property
    def _named(self) -> dict[tuple[str, str], Place]:
        """Each subschema that has an id or an anchor, by address and anchor."""
        named: dict[tuple[str, str], Place] = {}
        places = [self.root]
        for place in places:
            schema, path, base = place
            if isinstance(schema, list):
                places += (self.enter(each, f"{path}[{index}]", base) for index, each in enumerate(schema))
            elif isinstance(schema, dict):
                if isinstance(address := schema.get(self._id_keyword), str):
                    named.setdefault((base, address.partition("#")[2]), place)
                for keyword, value in schema.items():
                    if keyword in {"$anchor", "$dynamicAnchor"} and isinstance(value, str):
                        named.setdefault((base, value), place)
                    elif keyword in HOLDS_NAMED and isinstance(value, dict):
                        places += (self.enter(value[key], f"{path}.{keyword}.{key}", base) for key in value)
                    elif keyword not in _DATA:
                        places.append(self.enter(value, f"{path}.{keyword}", base))
        return named


def _split(base: str, reference: str) -> tuple[str, str]:
    address, _, fragment = reference.partition("#")
    with suppress(ValueError):  # What is not a URL can still be a name.
        address = urljoin(base, address) if address else base
    return address, unquote(fragment) if "%" in fragment else fragment
