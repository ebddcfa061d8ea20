"""Unions. The type of a value usually names its branch; where it does not, the branches' schemas do."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from dsh_host.schema.hints.definitions import Definitions
from dsh_host.schema.hints.errors import ShapeError
from dsh_host.schema.hints.node import NUMBERS, Node
from dsh_host.values.frozen import FrozenDict, FrozenList, NotJsonError, freeze
lazy from dsh_host.schema.validation import Schema, compile_schema


def union_node(branches: Sequence[Node], definitions: Definitions) -> Node:
    kinds = frozenset[type]().union(*(branch.kinds for branch in branches))
    union = _Union(branches, kinds, definitions)
    not_null = [branch for branch in branches if branch.ready is not type(None)]
    return Node(
        {"anyOf": [option for branch in branches for option in _options(branch)]},
        kinds,
        tuple(kind for branch in branches for kind in branch.owns),
        union.load if any(branch.load for branch in branches) else None,
        union.dump if any(branch.dump for branch in branches) else None,
        any(branch.can_fail for branch in branches),
        not_null[0].ready if len(not_null) == 1 else None,
    )


def _options(branch: Node) -> Sequence[Any]:
    return branch.schema["anyOf"] if branch.schema.keys() == {"anyOf"} else [branch.schema]


class _Union:
    def __init__(self, branches: Sequence[Node], kinds: frozenset[type], definitions: Definitions) -> None:
        self._branches = branches
        self._by_kind = {kind: self._taking(kind) for kind in kinds}
        self._by_kind[FrozenList] = self._taking(list)
        self._by_kind[FrozenDict] = self._taking(dict)

        @cache
        def schema_of(branch: Node) -> Schema:
            return compile_schema(definitions.attach(branch.schema), "full")

        self._schema_of = schema_of

    def _taking(self, kind: type) -> list[Node]:
        """The branches for this JSON type as declared, except that `float | int` leaves 1 an int."""
        branches = [branch for branch in self._branches if kind in branch.kinds]
        return sorted(branches, key=lambda branch: branch.ready in NUMBERS - {kind})

    def load(self, value: Any) -> Any:
        branches = self._by_kind[type(value)]
        if len(branches) == 1:
            return branches[0].loaded(value)
        faults = []
        for branch in branches:
            if self._schema_of(branch).accepts(value):
                try:
                    return branch.loaded(value)
                except ShapeError as error:
                    faults += error.faults
        raise ShapeError(faults or [((), "fits none of its types")])

    def dump(self, value: Any) -> Any:
        branches = [branch for branch in self._branches if isinstance(value, branch.owns)]
        if len(branches) == 1:
            return branches[0].dumped(value)
        # The value's own class comes before its bases. Text that no branch owns may stand for a date.
        branches.sort(key=lambda branch: type(value) not in branch.owns)
        faults = []
        for branch in branches or self._by_kind.get(type(value), []):
            try:
                dumped = freeze(branch.dumped(value))
            except NotJsonError:
                continue
            except ShapeError as error:
                faults += error.faults
                continue
            if self._schema_of(branch).accepts(dumped):
                return dumped
        if faults:
            raise ShapeError(faults)
        return branches[0].dumped(value) if branches else value
