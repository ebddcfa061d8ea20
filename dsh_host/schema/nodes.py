"""The normal form of a schema, and the validator of each of its nodes.

A node's `rules` are draft-07 keywords, with nodes in place of subschemas. They hold no annotation and no
`$ref`, so no library ever resolves an address. `type` is a list, `const` is an `enum`, and patterns are
in Python's syntax.
"""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import chain, repeat
from typing import Any

from dsh_host.schema.subset import is_number
from dsh_host.values.frozen import JsonValue
lazy from dsh_host.schema.generator import generate
lazy from dsh_host.schema.rust import rust_validator

type Predicate = Callable[[JsonValue], bool]

# Python compiles at most 20 nested blocks, and one level of a schema can take three.
_INLINE_DEPTH = 5
_MAPS_OF_NODES = frozenset({"properties", "patternProperties", "dependencies"})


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
        return _guarded(rust_validator(self) or self.accepts_in_python, self)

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
            return to_document(node, write, depth)

        return generate(to_document(self, write, 0), called)

    @cached_property
    def alone(self) -> dict[str, Node]:
        """For each rule, a node that holds nothing else."""
        return {keyword: Node({keyword: rule}) for keyword, rule in self.rules.items()}

    @cached_property
    def parts(self) -> list[Node]:
        """This node, and all that `allOf` joins to it."""
        return [self, *(each for part in self.rules.get("allOf", ()) for each in part.parts)]

    @cached_property
    def tags(self) -> dict[str, Node]:
        """The properties with fixed values, such as a `kind`, which tell a union's branches apart."""
        return {
            key: each.alone["enum"]
            for part in self.parts
            for key, child in part.rules.get("properties", {}).items()
            for each in child.parts
            if "enum" in each.rules
        }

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


def to_document(node: Node, write: Callable[[Node, int], JsonValue], depth: int) -> dict[str, Any]:
    """The node as a draft-07 schema, with each subschema as `write` gives it."""

    def plain(rule: Any) -> JsonValue:
        if not isinstance(rule, Node):
            return rule
        return rule is not NOTHING and (not rule.rules or write(rule, depth + 1))

    document: dict[str, Any] = {}
    for keyword, rule in node.rules.items():
        if keyword in _MAPS_OF_NODES:
            document[keyword] = {key: plain(child) for key, child in rule.items()}
        elif keyword in {"anyOf", "oneOf"}:
            document[keyword] = [plain(_tags_first(branch)) for branch in rule]
        else:
            document[keyword] = list(map(plain, rule)) if isinstance(rule, list) else plain(rule)
    return document


def _tags_first(branch: Node) -> Node:
    """A wrong branch must fail before it descends, or each level of a recursive union doubles the time."""
    return Node({"allOf": [Node({"properties": branch.tags}), branch]}) if branch.tags else branch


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
