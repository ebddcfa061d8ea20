"""The normal form of a schema, and its validators from either library.

A node's `rules` are draft-07 keywords, with nodes in place of subschemas. They hold no annotation and no
`$ref`, so no library ever resolves an address. `type` is a list, `const` is an `enum`, and patterns are
in Python's syntax.
"""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, repeat
from typing import Any

from dsh_host.schema.subset import is_number
from dsh_host.values.frozen import JsonValue
lazy from dsh_host.schema.generator import generate

type Predicate = Callable[[JsonValue], bool]

# Python compiles at most 20 nested blocks, and one level of a schema can take three.
_INLINE_DEPTH = 5
_MAPS_OF_NODES = frozenset({"properties", "patternProperties", "dependencies"})
# jsonschema-rs has other regular expressions, and rounds large numbers in a schema.
_NOT_FOR_RUST = frozenset({"pattern", "patternProperties", "multipleOf", "contains"})


class Node:
    """One subschema. `multipleOf` and `contains`, which we check ourselves, have a node to themselves."""

    shared = False
    """Whether several places lead here, as one node of every cycle does."""

    def __init__(self, rules: dict[str, Any]) -> None:
        self.rules = rules

    @cached_property
    def accepts(self) -> Predicate:
        if not self.rules:
            return lambda value: True
        quick = _rust_validator(self) if _rust() else None
        return _guarded(quick, self) if quick else _guarded(self.accepts_in_python, self)

    @cached_property
    def accepts_in_python(self) -> Predicate:
        """The verdict without jsonschema-rs. It raises `RecursionError` when the stack runs out."""
        if "multipleOf" in self.rules:
            return _multiple_of(self.rules["multipleOf"])
        if "contains" in self.rules:
            return _contains(**self.rules)
        called: list[Node] = []

        def write(node: Node, depth: int) -> JsonValue:
            if node.shared or depth > _INLINE_DEPTH or "multipleOf" in node.rules or "contains" in node.rules:
                called.append(node)
                return {"$ref": len(called) - 1}
            return _document(node, write, depth)

        return generate(_document(self, write, 0), called)

    @cached_property
    def alone(self) -> dict[str, Node]:
        """For each rule, a node that holds nothing else."""
        return {keyword: Node({keyword: rule}) for keyword, rule in self.rules.items()}

    def peers(self) -> Iterator[Node]:
        """The subschemas that apply to the value itself, not to a member of it."""
        for keyword in ("allOf", "anyOf", "oneOf"):
            yield from self.rules.get(keyword, ())
        yield from (self.rules[key] for key in ("not", "if", "then", "else") if key in self.rules)
        yield from self.rules.get("dependencies", {}).values()

    def members(self, value: JsonValue) -> Iterator[tuple[Any, Node]]:
        """Each key or index of `value` with a subschema that applies to it: declared properties first."""
        rules = self.rules
        if isinstance(value, list):
            first, rest = rules.get("items", []), rules.get("additionalItems")
            if isinstance(first, Node):
                first, rest = [], first
            yield from zip(range(len(value)), chain(first, repeat(rest) if rest else ()), strict=False)
        elif isinstance(value, dict):
            declared, patterns = rules.get("properties", {}), rules.get("patternProperties", {})
            yield from ((key, node) for key, node in declared.items() if key in value)
            for key in value:
                nodes = [node for pattern, node in patterns.items() if re.search(pattern, key)]
                yield from ((key, node) for node in nodes)
                if not nodes and key not in declared and "additionalProperties" in rules:
                    yield key, rules["additionalProperties"]

    def conjuncts(self, value: JsonValue) -> Iterator[Node]:
        """The other subschemas that `value` must fit: `allOf`, and the branch that `if` picks."""
        yield from self.rules.get("allOf", ())
        if "if" in self.rules:
            yield self.rules.get("then" if self.rules["if"].accepts(value) else "else", ANYTHING)


ANYTHING = Node({})
NOTHING = Node({"not": ANYTHING})


def _document(node: Node, write: Callable[[Node, int], JsonValue], depth: int) -> dict[str, Any]:
    """The node as a draft-07 schema, with each subschema as `write` gives it."""

    def plain(rule: Any) -> JsonValue:
        if not isinstance(rule, Node):
            return rule
        return rule is not NOTHING and (not rule.rules or write(rule, depth + 1))

    document = {}
    for keyword, rule in node.rules.items():
        if keyword in _MAPS_OF_NODES:
            document[keyword] = {key: plain(child) for key, child in rule.items()}
        else:
            document[keyword] = list(map(plain, rule)) if isinstance(rule, list) else plain(rule)
    return document


def _guarded(validate: Predicate, node: Node) -> Predicate:
    def accepts(value: JsonValue) -> bool:
        try:
            try:
                return validate(value)
            except ValueError:  # Rust cannot read a lone surrogate, or an integer of thousands of digits.
                return node.accepts_in_python(value)
        except RecursionError:
            return False

    return accepts


def _multiple_of(step: float) -> Predicate:
    # Both libraries round. A float stands for its shortest decimal, so that 0.3 is a multiple of 0.1.
    def exact(number: float) -> int | Fraction:
        return number if isinstance(number, int) else Fraction(repr(number))

    divisor = exact(step)
    return lambda value: not is_number(value) or exact(value) % divisor == 0


def _contains(contains: Node, minContains: int, maxContains: float) -> Predicate:
    return lambda value: (
        not isinstance(value, list)
        or minContains <= sum(map(contains.accepts_in_python, value)) <= maxContains
    )


@cache
def _rust() -> Any:
    return find_spec("jsonschema_rs") and import_module("jsonschema_rs")


def _rust_validator(root: Node) -> Predicate | None:
    """The validator from jsonschema-rs, which calls back for any node that it would judge differently."""
    if not _suits_rust(root):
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
        if not node.shared and depth <= 8 * _INLINE_DEPTH:
            return _document(node, write, depth)
        if places.setdefault(node, len(defined)) == len(defined):
            defined.append(node)
        return {"$ref": f"#/definitions/{places[node]}"}

    # `defined` grows as it is read.
    definitions = {str(place): _document(node, write, 0) for place, node in enumerate(defined)}
    document = definitions["0"]
    if root.shared or len(definitions) > 1:
        document = {"allOf": [{"$ref": "#/definitions/0"}], "definitions": definitions}
    try:
        validator = _rust().Draft7Validator(document, keywords={"inPython": InPython}, offline=True)
    except ValueError:  # A lone surrogate in the schema.
        return None
    return validator.is_valid  # type: ignore[no-any-return]


def _suits_rust(node: Node) -> bool:
    literals = (*node.rules.values(), *node.rules.get("enum", ()))
    return (
        _NOT_FOR_RUST.isdisjoint(node.rules)
        and not any(abs(each) >= 2**53 for each in literals if isinstance(each, (int, float)))
        and not any(isinstance(each, (list, dict)) for each in node.rules.get("enum", ()))
    )
