"""Words why a value was refused. Every verdict is a validator's: this only finds the rules that fail."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from math import inf
from typing import Any

from dsh_host.schema.nodes import NOTHING, Node
from dsh_host.values.frozen import JsonValue
from dsh_host.values.text import did_you_mean, dump_json, well_formed

MAX_VIOLATIONS = 50
_MAX_ALTERNATIVES = 5
_TYPES = {"object": "an object", "array": "an array", "integer": "an integer", "null": "null"}
_EXPECTED = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be greater than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have a length of at least {}",
    "maxLength": "must have a length of at most {}",
    "pattern": "must match the pattern {}",
    "minItems": "must have at least {} item(s)",
    "maxItems": "must have at most {} item(s)",
    "uniqueItems": "must not hold the same item twice",
    "minProperties": "must have at least {} key(s)",
    "maxProperties": "must have at most {} key(s)",
}


def list_violations(node: Node, value: JsonValue, root: str) -> list[str]:
    """The violations of a value that `node` refuses. The search stops at `MAX_VIOLATIONS`."""
    found: list[str] = []
    with suppress(RecursionError):
        found += islice(_explain(node, value, root, False), MAX_VIOLATIONS + 1)
    if len(found) > MAX_VIOLATIONS:
        found[-1] = f"and more: the search stopped after {MAX_VIOLATIONS} violations"
    violations = list(dict.fromkeys(map(well_formed, found)))
    return violations or [f"{_quote(root)} is nested too deeply to check against its schema"]


def _explain(node: Node, value: JsonValue, path: str, brief: bool) -> Iterator[str]:
    """`brief` is set inside one alternative of a union, where further unions are not spelt out."""
    rules, name = node.rules, _quote(path)
    if node is NOTHING:
        yield f"{name} is not allowed"
        return
    for keyword in ("type", "enum"):
        if _breaks(node, keyword, value):
            yield f"{name} must be {_summary(node)}"
            return
    for keyword, rule in rules.items():
        if keyword in _EXPECTED and _breaks(node, keyword, value):
            yield f"{name} {_EXPECTED[keyword].format(_clip(str(getattr(rule, 'source', rule)), 300))}"
    if isinstance(value, dict):
        yield from _explain_keys(node, value, path, brief)
    for part in node.conjuncts(value):
        yield from _explain(part, value, path, brief)
    yield from _explain_members(node, value, path, brief)
    for keyword in ("anyOf", "oneOf"):
        if _breaks(node, keyword, value):
            yield from _explain_union(rules[keyword], value, path, brief)
    if _breaks(node, "not", value):
        yield f"{name} must not be {_description(rules['not'])}"
    if "contains" in rules and not node.accepts(value):
        least, most = rules["minContains"], rules["maxContains"]
        count = f"at least {least}" if most == inf else f"{least} to {most}"
        yield f"{name} must have {count} item(s), each {_description(rules['contains'])}"


def _breaks(node: Node, keyword: str, value: JsonValue) -> bool:
    return keyword in node.rules and not node.alone[keyword].accepts(value)


def _explain_keys(node: Node, value: dict[str, Any], path: str, brief: bool) -> Iterator[str]:
    for key in node.rules.get("required", ()):
        if key not in value:
            yield f"missing required property {_quote(_join(path, key))}"
    for key, needs in node.rules.get("dependencies", {}).items():
        if key in value and not needs.accepts(value):
            reason = f"when {_quote(_join(path, key))} is present"
            yield from (f"{text} {reason}" for text in _explain(needs, value, path, brief))
    if names := node.rules.get("propertyNames"):
        for key in value:
            if not names.accepts(key):
                yield from (f"the name of {text}" for text in _explain(names, key, _join(path, key), brief))


def _explain_members(node: Node, value: JsonValue, path: str, brief: bool) -> Iterator[str]:
    declared = node.rules.get("properties", {})
    for place, child in node.members(value):
        if child.accepts(value[place]):
            continue
        if child is NOTHING and isinstance(place, str) and place not in declared:
            hint = did_you_mean(place, (key for key in declared if key not in value))
            text = f"{_quote(_join(path, place))} is not a declared property (additionalProperties: false)"
            yield f"{text}: {hint}" if hint else text
        else:
            yield from _explain(child, value[place], _join(path, place), brief)


def _explain_union(branches: list[Node], value: JsonValue, path: str, brief: bool) -> Iterator[str]:
    name = _quote(path)
    if matched := sum(branch.accepts(value) for branch in branches):
        yield f"{name} must match exactly one oneOf branch (matched {matched})"
        return
    of_its_kind = [branch for branch in branches if _admits(branch, value)]
    meant = [branch for branch in of_its_kind if len(of_its_kind) == 1 or not _wrong_tags(branch, value)]
    if len(meant) == 1:
        yield from _explain(meant[0], value, path, brief)
    elif not of_its_kind:
        yield f"{name} must be {_either(branches)}"
    elif not meant and (tags := _common_tag(of_its_kind, value)):
        yield f"{_quote(_join(path, tags[0]))} must be {_either(tags[1])}"
    elif brief:
        yield f"{name} must fit one of its {len(branches)} alternatives"
    else:
        closest = (meant or of_its_kind)[:_MAX_ALTERNATIVES]
        fixes = (" and ".join(islice(_explain(branch, value, path, True), 3)) for branch in closest)
        yield f"{name} must fit one of its {len(branches)} alternatives: either {', or '.join(fixes)}"


def _admits(node: Node, value: JsonValue) -> bool:
    return not any(_breaks(part, keyword, value) for part in node.parts for keyword in ("type", "enum"))


def _wrong_tags(node: Node, value: JsonValue) -> dict[str, Node]:
    """The tags which show that `value` is not meant for this branch."""
    present = value.keys() if isinstance(value, dict) else ()
    return {key: tag for key, tag in node.tags.items() if key in present and not tag.accepts(value[key])}


def _common_tag(branches: list[Node], value: JsonValue) -> tuple[str, list[Node]] | None:
    tags = [_wrong_tags(branch, value) for branch in branches]
    return next(
        ((key, [each[key] for each in tags]) for key in tags[0] if all(key in each for each in tags)), None
    )


def _either(nodes: list[Node]) -> str:
    return _clip(" or ".join(dict.fromkeys(map(_summary, nodes))), 1000)


def _summary(node: Node) -> str:
    """What fits `node`, in a few words. It may leave rules out."""
    rules = {keyword: rule for part in reversed(node.parts) for keyword, rule in part.rules.items()}
    if (enum := rules.get("enum")) is not None:
        return _clip(dump_json(enum[0]) if len(enum) == 1 else f"one of {dump_json(enum)}", 1000)
    if "type" in rules:
        return " or ".join(_TYPES.get(name, f"a {name}") for name in rules["type"])
    if branches := rules.get("anyOf") or rules.get("oneOf"):
        return _either(branches)
    if "required" in rules:
        return f"an object with {_clip(' and '.join(map(dump_json, rules['required'])), 1000)}"
    return "a value"


def _description(node: Node) -> str:
    """A summary that says so when it leaves rules out."""
    keywords = [keyword for part in node.parts for keyword in part.rules if keyword != "allOf"]
    is_whole = keywords in ([], ["type"], ["enum"], ["required"])
    return _summary(node) + ("" if is_whole else " that fits the subschema given for it")


def _join(path: str, place: str | int) -> str:
    if isinstance(place, int):
        return f"{path}[{place}]"
    key = _clip(place, 100) or '""'
    return f"{path}.{key}" if path else key


def _quote(path: str) -> str:
    return dump_json(f"{path[:150]}...{path[-150:]}" if len(path) > 300 else path or "arguments")


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}..."
