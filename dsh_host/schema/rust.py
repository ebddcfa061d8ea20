"""Validators from jsonschema-rs, which the `fast` extra installs."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from dsh_host.schema.nodes import Node, Predicate, to_document
from dsh_host.values.frozen import JsonValue

# It reads schemas to a limited depth.
_INLINE_DEPTH = 40
_NOT_FOR_RUST = frozenset({"pattern", "patternProperties", "multipleOf", "contains"})


@cache
def _library() -> Any:
    return find_spec("jsonschema_rs") and import_module("jsonschema_rs")


def rust_validator(root: Node) -> Predicate | None:
    """The validator from jsonschema-rs, which calls back for any node that it would judge differently."""
    if not _library() or not _suits_rust(root):
        return None
    called: list[Node] = []
    defined: list[Node] = [root]
    places = {root: 0}

    class InPython:
        def __init__(self, parent: object, index: int, path: object) -> None:
            self.node = called[index]

        def validate(self, value: JsonValue) -> None:
            if not self.node.accepts_in_python(value):
                raise ValueError

    def write(node: Node, depth: int) -> JsonValue:
        if not _suits_rust(node):
            called.append(node)
            return {"inPython": len(called) - 1}
        if not node.shared and depth <= _INLINE_DEPTH:
            return to_document(node, write, depth)
        if places.setdefault(node, len(defined)) == len(defined):
            defined.append(node)
        return {"$ref": f"#/definitions/{places[node]}"}

    # `defined` grows as it is read.
    definitions = {str(place): to_document(node, write, 0) for place, node in enumerate(defined)}
    document = definitions["0"]
    if root.shared or len(definitions) > 1:
        document = {"allOf": [{"$ref": "#/definitions/0"}], "definitions": definitions}
    try:
        validator = _library().Draft7Validator(document, keywords={"inPython": InPython}, offline=True)
    except ValueError:  # A lone surrogate in the schema.
        return None
    return validator.is_valid  # type: ignore[no-any-return]


def _suits_rust(node: Node) -> bool:
    """Rust has other regular expressions, and a large number may not reach it exactly."""
    literals = (*node.rules.values(), *node.rules.get("enum", ()))
    return (
        _NOT_FOR_RUST.isdisjoint(node.rules)
        and not any(abs(each) >= 2**53 for each in literals if isinstance(each, (int, float)))
        and not any(isinstance(each, (list, dict)) for each in node.rules.get("enum", ()))
    )
