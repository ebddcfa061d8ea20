"""One type inside a hint: its schema, and how its values cross to and from JSON."""

from collections.abc import Callable
from typing import Any

import attrs

from dsh_host.values.frozen import JsonObject

type Convert = Callable[[Any], Any]

JSON_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
EVERY_KIND = frozenset(JSON_TYPES)
NUMBERS = frozenset({int, float})


@attrs.define(eq=False)
class Node:
    """Shared between hints, so never changed. A conversion that is None leaves the value as it is."""

    schema: JsonObject
    kinds: frozenset[type]
    """The types of the JSON values that the schema may accept."""
    owns: tuple[type, ...]
    """The types of the Python values that it stands for."""
    load: Convert | None = None
    dump: Convert | None = None
    can_fail: bool = False
    """Whether `load` may raise for a value that the schema accepts."""
    ready: type | None = None
    """A value of exactly this type needs no `load`, which saves a call for each member of a container."""
    described: bool = False
    """Whether its description is about this use of the type, and so outranks a docstring's."""

    def loaded(self, value: Any) -> Any:
        return self.load(value) if self.load else value

    def dumped(self, value: Any) -> Any:
        return self.dump(value) if self.dump else value

    def with_keywords(self, keywords: JsonObject) -> Node:
        schema = {**self.schema, **keywords}
        return Node(
            schema, self.kinds, self.owns, self.load, self.dump, self.can_fail, self.ready, self.described
        )
