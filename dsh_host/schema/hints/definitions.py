"""The named types of one schema. Only recursive ones go in `$defs`: models read inline types best."""

import re
from collections.abc import Callable, Hashable
from itertools import count

from dsh_host.schema.hints.node import Node
from dsh_host.values.frozen import JsonObject, freeze

REF_PREFIX = "#/$defs/"


class Definitions:
    """Builds each named type once, and ties the knot where it is met inside itself."""

    def __init__(self) -> None:
        self.schemas: dict[str, JsonObject] = {}
        self._built: dict[Hashable, Node] = {}
        self._names: dict[Hashable, str | None] = {}
        """The types being built, each with its name in `$defs` once it is known to need one."""

    def once(
        self, key: Hashable, name: str, kinds: frozenset[type], owns: type, build: Callable[[], Node]
    ) -> Node:
        """The node that `build` makes. `kinds` and `owns` describe it until then."""
        if key in self._built:
            return self._built[key]
        if key in self._names:
            reserved = self._names[key] = self._names[key] or self._reserve(name)
            return Node(
                {"$ref": REF_PREFIX + reserved},
                kinds,
                (owns,),
                lambda value: self._built[key].loaded(value),
                lambda value: self._built[key].dumped(value),
                can_fail=True,
            )
        self._names[key] = None
        try:
            node = build()
        finally:
            used = self._names.pop(key)
        if used:
            self.schemas[used] = node.schema
            node = node.with_keywords({})
            node.schema = {"$ref": REF_PREFIX + used}
        self._built[key] = node
        return node

    def attach(self, schema: JsonObject) -> JsonObject:
        """`schema`, frozen, with all that it may refer to."""
        if self.schemas:
            schema = {**self.followed(schema), "$defs": self.schemas}
        frozen: JsonObject = freeze(schema)
        return frozen

    def followed(self, schema: JsonObject) -> JsonObject:
        """`schema` with the definition that it refers to, if any, in place of the reference."""
        own = dict(schema)
        return {**self.schemas.get(own.pop("$ref", "").removeprefix(REF_PREFIX), {}), **own}

    def _reserve(self, name: str) -> str:
        stem = re.sub(r"\W", "_", name, flags=re.ASCII)
        free = next(each for n in count(1) if (each := f"{stem}{n if n > 1 else ''}") not in self.schemas)
        self.schemas[free] = {}
        return free
