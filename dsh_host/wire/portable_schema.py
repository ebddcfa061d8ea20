"""A tool's parameters in a form that every provider takes. Calls are still validated against the original."""

import re

from dsh_host.schema.references import HOLDS_NAMED
from dsh_host.values.frozen import JsonObject, JsonValue, thaw
from dsh_host.values.text import well_formed
from dsh_host.wire.plain import Record
from dsh_host.wire.root_schema import with_object_root
from dsh_host.wire.subschemas import DEFS_PREFIX, HOLDS_LIST, HOLDS_ONE, resolve, types_of

# References are rewritten, so nothing needs these, and the dialect is always 2020-12.
_LEFT_OUT = frozenset({"$schema", "$id", "$anchor", "$defs", "definitions"})
_AWKWARD_IN_POINTER = re.compile(r"[^A-Za-z0-9_.-]")


def portable_schema(parameters: JsonObject) -> Record:
    """A fresh copy: one object at the root, every object with `properties`, every array with `items`."""
    copier = _Copier(parameters)
    schema = copier.copy(with_object_root(parameters))
    definitions = {}
    while copier.pending:  # a loop, because a chain of references can be longer than the stack is deep
        name, target = copier.pending.pop(0)
        definitions[name] = copier.copy(target)
    if definitions:
        schema["$defs"] = definitions
    return schema


class _Copier:
    """Copies schemas, and points each reference at a member of the root's `$defs`."""

    def __init__(self, root: JsonObject) -> None:
        self.pending: list[tuple[str, JsonValue]] = []
        self._root = root
        self._names: dict[str, str] = {}

    def copy(self, schema: JsonObject | bool) -> Record:
        if isinstance(schema, bool):
            return {} if schema else {"not": {}}
        copy = {key: self._member(key, value) for key, value in schema.items() if key not in _LEFT_OUT}
        types = types_of(copy)
        if isinstance(copy.get("items"), list):  # draft-07's spelling of a tuple
            copy["prefixItems"] = copy["items"]
            copy["items"] = copy.pop("additionalItems", True)
        if copy.get("items") is False:
            length = len(copy.get("prefixItems", ()))
            copy["maxItems"] = min(length, copy.get("maxItems", length))
        if isinstance(copy.get("items", True if "array" in types else None), bool):
            copy["items"] = {}
        if "object" in types:
            copy.setdefault("properties", {})
        return copy

    def _member(self, keyword: str, value: JsonValue) -> JsonValue:
        if type(value) is str:
            return self._reference(value) if keyword == "$ref" else well_formed(value)
        if keyword in HOLDS_NAMED:
            return {
                name: list(each) if isinstance(each, list) else self.copy(each)
                for name, each in value.items()
            }
        if (keyword in HOLDS_ONE or keyword in HOLDS_LIST) and not isinstance(value, bool):
            return [self.copy(each) for each in value] if isinstance(value, list) else self.copy(value)
        return thaw(value)

    def _reference(self, ref: str) -> str:
        if ref == "#":
            return ref
        if ref not in self._names:
            name = _AWKWARD_IN_POINTER.sub("_", ref.rpartition("/")[2]) or "_"
            while name in self._names.values():
                name += "_"
            self._names[ref] = name
            self.pending.append((name, resolve(self._root, ref)))
        return DEFS_PREFIX + self._names[ref]
