"""One type inside a hint: its schema, and how its values cross to and from JSON."""

from collections.abc import Callable, Iterable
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
    """If set, None and values of exactly this type need no `load`: containers can save the call."""
    load_many: Callable[[list[Any]], list[Any] | None] | None = None
    """Loads a whole list with no Python step for each member, or gives None if this list needs one."""
    described: bool = False
    """Whether its description is about this use of the type, and so outranks a docstring's."""

    def loaded(self, value: Any) -> Any:
        return self.load(value) if self.load else value

    def dumped(self, value: Any) -> Any:
        return self.dump(value) if self.dump else value

    def with_keywords(self, keywords: JsonObject) -> Node:
        conversions = self.load, self.dump, self.can_fail, self.ready, self.load_many
        return Node({**self.schema, **keywords}, self.kinds, self.owns, *conversions, self.described)


def all_ready(ready: type | None, values: Iterable[Any]) -> bool:
    return {ready, type(None)}.issuperset(map(type, values))
