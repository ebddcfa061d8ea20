"""Folding a union or a reference at the root of a schema into the one object that providers want there."""

from collections.abc import Sequence

from dsh_host.values.frozen import JsonObject, JsonValue
from dsh_host.values.text import dump_json
from dsh_host.wire.plain import Record
from dsh_host.wire.subschemas import add_note, any_of, note_keywords, resolve

_FOLDED = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
_ONLY_NOTED = frozenset({"const", "enum", "not"})


def with_object_root(schema: JsonObject) -> JsonObject:
    """`schema` as one object, looser where it must be. The two may share members."""
    if _FOLDED.isdisjoint(schema) and _ONLY_NOTED.isdisjoint(schema):
        return schema if schema.get("type") == "object" else {**schema, "type": "object"}
    folded = _Folder(schema).fold(schema)
    folded.pop("unevaluatedProperties", None)  # it counted on what the folded parts evaluated
    root = {key: value for key, value in folded.items() if key not in _ONLY_NOTED} | {"type": "object"}
    note_keywords(root, {key: value for key, value in folded.items() if key in _ONLY_NOTED})
    return root


class _Folder:
    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._targets: dict[str, Record] = {}

    def fold(self, schema: JsonObject | bool) -> Record:
        if isinstance(schema, bool):
            return {}
        folded = {key: value for key, value in schema.items() if key not in _FOLDED}
        if "$ref" in schema:
            _merge(folded, self._target(schema["$ref"]))
        for part in schema.get("allOf", ()):
            _merge(folded, self.fold(part))
        for keyword, how_many in (("anyOf", "at least"), ("oneOf", "exactly")):
            forms = [self.fold(form) for form in schema.get(keyword, ()) if form is not False]
            forms = [form for form in forms if "object" in form.get("type", "object")]
            if len(forms) == 1:
                _merge(folded, forms[0])
            elif forms:
                _merge(folded, _union(forms))
                outlines = "".join(f"\n- {_outline(form)}" for form in forms)
                add_note(folded, f"The arguments must fit {how_many} one of these forms:{outlines}")
        return folded

    def _target(self, ref: str) -> Record:
        if ref not in self._targets:
            self._targets[ref] = {}  # what a circular reference finds
            self._targets[ref] = self.fold(resolve(self._root, ref))
        return self._targets[ref]


def _merge(whole: Record, part: JsonObject) -> None:
    """Add to `whole` what `part` also demands. Where both speak, `whole` stands: that only allows more."""
    for keyword, value in part.items():
        if keyword == "properties":
            known = whole.get(keyword, {})
            whole[keyword] = {**known} | {name: _both(known.get(name), each) for name, each in value.items()}
        elif keyword == "required":
            whole[keyword] = list(dict.fromkeys([*whole.get(keyword, ()), *value]))
        elif keyword == "description" and value not in whole.get(keyword, ""):
            add_note(whole, value)
        else:
            whole.setdefault(keyword, value)


def _both(first: JsonValue, second: JsonValue) -> JsonValue:
    if isinstance(first, dict) and isinstance(second, dict):
        return {**second, **first}
    return second if first is None or first is True else first


def _union(forms: Sequence[JsonObject]) -> Record:
    """One object with every form's properties, which requires only what all of them do."""
    choices: dict[str, list[JsonValue]] = {}
    for form in forms:
        for name, schema in form.get("properties", {}).items():
            choices.setdefault(name, []).append(schema)
    union: Record = {"properties": {name: any_of(schemas) for name, schemas in choices.items()}}
    demands = [form.get("required", ()) for form in forms]
    if required := [name for name in demands[0] if all(name in demand for demand in demands)]:
        union["required"] = required
    return union


def _outline(form: JsonObject) -> str:
    """Such as `kind="circle", radius, colour (optional)`."""
    properties, required = form.get("properties", {}), form.get("required", ())
    words = []
    for name in dict.fromkeys([*properties, *required]):
        schema = properties.get(name)
        allowed = (schema.get("enum") or [schema["const"]]) if _is_literal(schema) else ()
        value = f"={'|'.join(map(dump_json, allowed))}" if allowed else ""
        words.append(f"{name}{value}" if name in required else f"{name}{value} (optional)")
    outline = ", ".join(words) or "no arguments"
    return f"{outline}: {form['description']:.1000}" if form.get("description") else outline


def _is_literal(schema: JsonValue) -> bool:
    return isinstance(schema, dict) and bool(schema.get("enum") or "const" in schema)
