"""Python types as JSON Schema, with the conversions between their values and JSON."""

from typing import Any

import attrs

from dsh_host.schema.hints.builder import new_scope
from dsh_host.schema.hints.errors import HintError, ShapeError
from dsh_host.schema.hints.node import Node
from dsh_host.schema.hints.scope import Mode, Scope
from dsh_host.values.frozen import JsonObject, JsonValue

__all__ = ["HintError", "Shape", "ShapeError", "shape_of"]


@attrs.frozen
class Shape:
    """The JSON form of a type. `schema` is frozen and self-contained, in the full dialect."""

    schema: JsonObject
    _node: Node

    @classmethod
    def of(cls, node: Node, scope: Scope) -> Shape:
        return cls(scope.definitions.attach(node.schema), node)

    @property
    def needs_dump(self) -> bool:
        """Whether `dump` ever changes a value."""
        return self._node.dump is not None

    def load(self, value: JsonValue) -> Any:
        """The declared Python value for JSON that `schema` accepts. Raises `ShapeError`."""
        return self._node.loaded(value)

    def dump(self, value: Any) -> Any:
        """The JSON form of `value`. A part of the wrong type stays as it is, for `schema` to refuse.

        Raises `ShapeError` for a fault that the schema would not see.
        """
        try:
            return self._node.dumped(value)
        except RecursionError:
            raise ShapeError.because("is circular, or nested too deep") from None


def shape_of(hint: Any, mode: Mode = "input") -> Shape:
    """The shape of what is sent for `hint` or, in output mode, returned. Raises `HintError`."""
    scope = new_scope(mode)
    return Shape.of(scope.node(hint), scope)
