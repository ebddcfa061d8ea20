"""Checks a schema of any draft from 4 to 2020-12, and turns it into the normal form."""

import re
from collections.abc import Callable
from math import inf
from typing import Any
lazy import graphlib

from dsh_host.schema.nodes import ANYTHING, NOTHING, Node
from dsh_host.schema.references import Place, References
from dsh_host.schema.subset import CONSTRAINTS_OF, is_integer, is_number, is_strings
from dsh_host.values.errors import JsonSchemaError
from dsh_host.values.frozen import JsonValue
from dsh_host.values.text import dump_json
lazy from dsh_host.schema.patterns import translate

_MAX_CHAIN = 64
_MAX_EXPANSION = 1_000_000
_DRAFT = re.compile(r"https?://json-schema\.org/(?:draft-0([4-7])/|draft/(?:2019-09|2020-12)/)?schema#?")
_PEERS = frozenset({"$ref", "allOf", "anyOf", "oneOf", "if", "dependencies", "dependentSchemas"})


class _Refused(Exception):
    """What is wrong with the keyword at hand."""


def lower(schema: JsonValue, root: str) -> Node:
    """The normal form of a frozen schema. Raises `JsonSchemaError` with every fault."""
    return _Lowering(schema, root).run()


def _is_bare_properties(schema: JsonValue) -> bool:
    """Whether this is like `{"city": {"type": "string"}}`: all unknown keywords, which check nothing."""
    if not isinstance(schema, dict) or not schema or not schema.keys().isdisjoint(_HANDLERS):
        return False
    return all(isinstance(each, dict) and ("type" in each or "oneOf" in each) for each in schema.values())


class _Lowering:
    def __init__(self, schema: JsonValue, root: str) -> None:
        declared = schema.get("$schema") if isinstance(schema, dict) else None
        draft = _DRAFT.fullmatch(declared) if isinstance(declared, str) else None
        self.old_draft = draft and draft[1]
        self.references = References(schema, root, "id" if self.old_draft == "4" else "$id")
        self.has_references = False
        self.faults: list[str] = []
        self.nodes: dict[tuple[int, str], Node] = {}
        self.places: list[tuple[Node, Place]] = []

    def run(self) -> Node:
        root = self.node_at(self.references.root)
        for node, place in self.places:  # It grows as subschemas are met, so no chain overflows the stack.
            _Keywords(self, node, place).lower()
        if _is_bare_properties(self.references.root.schema):
            advice = 'put them in {"type": "object", "properties": ...}'
            self.faults.append(f"{self.references.root.path} has names where keywords belong: {advice}")
        if self.has_references:
            self._check_chains()
        if self.faults:
            raise JsonSchemaError(self.faults)
        return root

    def node_at(self, place: Place) -> Node:
        if isinstance(place.schema, bool):
            return ANYTHING if place.schema else NOTHING
        if not isinstance(place.schema, dict):
            self.faults.append(f"{place.path} must be a schema object or a boolean")
            return ANYTHING
        key = id(place.schema), place.base
        if node := self.nodes.get(key):
            node.shared = True
        else:
            node = self.nodes[key] = Node({})
            self.places.append((node, place))
        return node

    def _check_chains(self) -> None:
        """References that reach no member of the value must come to an end, and soon."""
        paths = {node: place.path for node, place in self.places}
        graph, pending = {}, list(paths)
        for node in pending:
            graph[node] = list(node.peers())
            pending += (peer for peer in graph[node] if peer not in paths)
        length: dict[Node, int] = {}
        size: dict[Node, int] = {}
        try:
            for node in graphlib.TopologicalSorter(graph).static_order():
                length[node] = 1 + max((length[peer] for peer in graph[node]), default=0)
                size[node] = 1 + sum(size[peer] for peer in graph[node])
                if node in paths and (length[node] > _MAX_CHAIN or size[node] > _MAX_EXPANSION):
                    limits = f"{_MAX_CHAIN} deep or {_MAX_EXPANSION} in all"
                    self.faults.append(f"{paths[node]} applies too many schemas to one value (over {limits})")
                    return
        except graphlib.CycleError as error:
            path = next(paths[node] for node in error.args[1] if node in paths)
            self.faults.append(f"{path} is circular: its $ref leads back to it on the same value")


class _Keywords:
    """Lowers the keywords of one subschema into the rules of its node."""

    def __init__(self, whole: _Lowering, node: Node, place: Place) -> None:
        self.whole = whole
        self.rules = node.rules
        self.schema, self.path, self.base = place

    def lower(self) -> None:
        for keyword, value in self.schema.items():
            if handler := _HANDLERS.get(keyword):
                try:
                    handler(self, keyword, value)
                except _Refused as refusal:
                    self.whole.faults.append(f"{self.path}.{keyword} {refusal}")

    def child(self, schema: JsonValue, step: str) -> Node:
        return self.whole.node_at(self.whole.references.enter(schema, f"{self.path}.{step}", self.base))

    def also(self, *nodes: Node) -> None:
        self.rules.setdefault("allOf", []).extend(nodes)

    def add(self, keyword: str, rule: object) -> None:
        if keyword in self.rules:
            self.also(Node({keyword: rule}))
        else:
            self.rules[keyword] = rule

    def types(self, keyword: str, value: Any) -> None:
        names = list(dict.fromkeys(value)) if value and is_strings(value) else [value]
        if not all(isinstance(name, str) and name in CONSTRAINTS_OF for name in names):
            raise _Refused(f"must be one of {'/'.join(CONSTRAINTS_OF)}, or a non-empty array of them")
        self.rules[keyword] = names

    def enum(self, keyword: str, value: Any) -> None:
        members = [value] if keyword == "const" else value
        _require(isinstance(members, list), "an array")
        self.add("enum", _writable(members))

    def bound(self, keyword: str, value: Any) -> None:
        if isinstance(value, bool) and keyword.startswith("exclusive"):  # Draft 4's flag on the bound.
            inclusive = keyword.removeprefix("exclusive").lower()
            _require(not value or inclusive in self.schema, f"a number, or stand beside {inclusive}")
            if not value:
                return
            value = self.schema[inclusive]
        _require(is_number(value), "a number")
        self.rules[keyword] = _writable(value)

    def size(self, keyword: str, value: Any) -> None:
        self.rules[keyword] = _count(value)

    def multiple_of(self, keyword: str, value: Any) -> None:
        _require(is_number(value) and value > 0, "a number above 0")
        self.also(Node({keyword: _writable(value)}))

    def pattern(self, keyword: str, value: Any) -> None:
        self.rules[keyword] = _pattern(value)

    def unique_items(self, keyword: str, value: Any) -> None:
        _require(isinstance(value, bool), "a boolean")
        self.rules[keyword] = value

    def required(self, keyword: str, value: Any) -> None:
        _require(is_strings(value), "an array of strings")
        names, declared = list(dict.fromkeys(value)), self.schema.get("properties")
        if isinstance(declared, dict) and all(name in declared for name in names):
            self.rules[keyword] = names
        else:  # fastjsonschema will not compile a name that `additionalProperties` forbids.
            self.also(Node({keyword: names}))

    def subschema(self, keyword: str, value: Any) -> None:
        self.rules[keyword] = self.child(value, keyword)

    def subschemas(self, keyword: str, value: Any) -> None:
        _require(isinstance(value, list) and len(value) > 0, "a non-empty array of schemas")
        self.rules.setdefault(keyword, []).extend(self._children(keyword, value))

    def _children(self, keyword: str, schemas: list[JsonValue]) -> list[Node]:
        return [self.child(schema, f"{keyword}[{index}]") for index, schema in enumerate(schemas)]

    def properties(self, keyword: str, value: Any) -> None:
        _require(isinstance(value, dict), "an object of schemas")
        rule = self.rules[keyword] = {}
        for name, schema in value.items():
            key, node = (
                name if keyword == "properties" else _pattern(name),
                self.child(schema, f"{keyword}.{name}"),
            )
            rule[key] = Node({"allOf": [rule[key], node]}) if key in rule else node

    def dependencies(self, keyword: str, value: Any) -> None:
        _require(isinstance(value, dict), "an object")
        rule = {}
        for name, needs in value.items():
            if keyword != "dependentSchemas" and is_strings(needs):
                rule[name] = Node({"required": list(dict.fromkeys(needs))})
            else:
                _require(keyword != "dependentRequired", "an object of arrays of strings")
                rule[name] = self.child(needs, f"{keyword}.{name}")
        self.add("dependencies", rule)

    def items(self, keyword: str, value: Any) -> None:
        if keyword == "items" and "prefixItems" in self.schema:
            self.rules["additionalItems"] = self.child(value, keyword)
        elif isinstance(value, list):
            self.rules["items"] = self._children(keyword, value)
        else:
            _require(keyword == "items", "an array of schemas")
            self.subschema(keyword, value)

    def additional_items(self, keyword: str, value: Any) -> None:
        if isinstance(self.schema.get("items"), list):
            self.subschema(keyword, value)
        elif "prefixItems" in self.schema and value is not True:
            raise _Refused("does not apply after prefixItems: use items")

    def contains(self, keyword: str, value: Any) -> None:
        if keyword != "contains":
            _count(value)
            return
        limits = {
            key: self.schema.get(key, usual) for key, usual in [("minContains", 1), ("maxContains", inf)]
        }
        self.also(Node({keyword: self.child(value, keyword), **limits}))

    def unevaluated(self, keyword: str, value: Any) -> None:
        """With no other schema to evaluate members, these mean the same as the plain keywords."""
        plain = "items" if keyword == "unevaluatedItems" else "additionalProperties"
        if value is True or not isinstance(self.schema.get(plain, []), list):
            return
        if rivals := (_PEERS | ({"contains"} if plain == "items" else set())) & self.schema.keys():
            raise _Refused(f"would not be enforced beside {min(rivals)}: use {plain}")
        if plain == "items" and ("prefixItems" in self.schema or "items" in self.schema):
            if "additionalItems" in self.schema:
                return
            plain = "additionalItems"
        self.rules[plain] = self.child(value, keyword)

    def reference(self, keyword: str, value: Any) -> None:
        _require(isinstance(value, str), "a string")
        if self.whole.old_draft and (
            ignored := (_HANDLERS.keys() & self.schema.keys()) - {"$ref", "$schema"}
        ):
            draft = f"draft-0{self.whole.old_draft}"
            raise _Refused(f"makes {draft} ignore {min(ignored)} beside it: put the two in an allOf")
        if not (target := self.whole.references.resolve(value, self.base)):
            raise _Refused(f"{dump_json(value[:200])} is not in this schema, and nothing is ever fetched")
        self.whole.has_references = True
        self.also(self.whole.node_at(target))

    def draft(self, keyword: str, value: Any) -> None:
        _require(isinstance(value, str) and bool(_DRAFT.fullmatch(value)), "a draft from 4 to 2020-12")

    def unsupported(self, keyword: str, value: Any) -> None:
        raise _Refused("is not supported, and would not be enforced")


def _require(holds: bool, wanted: str) -> None:
    if not holds:
        raise _Refused(f"must be {wanted}")


def _count(value: Any) -> int:
    _require(is_integer(value) and value >= 0, "an integer, 0 or more")
    return int(_writable(value))


def _writable(value: Any) -> Any:
    try:
        dump_json(value)
    except ValueError:
        raise _Refused("holds an integer that is too long to write") from None
    return value


def _pattern(source: Any) -> str:
    _require(isinstance(source, str), "a string")
    try:
        return translate(source)
    except ValueError as error:
        raise _Refused(f"{dump_json(source[:200])} is not a supported regular expression: {error}") from None


# Any other keyword is an annotation.
_HANDLERS: dict[str, Callable[[_Keywords, str, Any], None]] = {
    keyword: handler
    for handler, keywords in {
        _Keywords.types: "type",
        _Keywords.enum: "enum const",
        _Keywords.bound: "minimum maximum exclusiveMinimum exclusiveMaximum",
        _Keywords.size: "minLength maxLength minItems maxItems minProperties maxProperties",
        _Keywords.multiple_of: "multipleOf",
        _Keywords.pattern: "pattern",
        _Keywords.unique_items: "uniqueItems",
        _Keywords.required: "required",
        _Keywords.subschema: "additionalProperties propertyNames not if then else",
        _Keywords.subschemas: "allOf anyOf oneOf",
        _Keywords.properties: "properties patternProperties",
        _Keywords.dependencies: "dependencies dependentRequired dependentSchemas",
        _Keywords.items: "items prefixItems",
        _Keywords.additional_items: "additionalItems",
        _Keywords.contains: "contains minContains maxContains",
        _Keywords.unevaluated: "unevaluatedItems unevaluatedProperties",
        _Keywords.reference: "$ref",
        _Keywords.draft: "$schema",
        _Keywords.unsupported: "$dynamicRef $recursiveRef disallow divisibleBy extends",
    }.items()
    for keyword in keywords.split()
}
