import subprocess
import sys
from typing import Literal

import pydantic
import pytest

from dsh_host import JsonSchemaError
from dsh_host.schema.validation import compile_schema
from dsh_host.values.frozen import freeze

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_4 = "http://json-schema.org/draft-04/schema#"


def violations(schema, value, dialect="full"):
    return compile_schema(schema, dialect).violations(freeze(value), "")


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"const": 1}, 1.0, True),
        ({"const": True}, True, 1),
        ({"const": {"$ref": "own://x"}, "default": {"$ref": "own://y"}}, {"$ref": "own://x"}, {}),
        ({"multipleOf": 0.1}, 0.3, 0.35),
        ({"multipleOf": 3}, 3e300, 1e308),
        ({"multipleOf": 1.5}, 3 * 10**400, 10**400),
        ({"maximum": 2**63 - 1}, 2**63 - 1, 2.0**63),
        pytest.param({"minimum": 1.5}, 10**5000, -(10**5000), id="thousands of digits"),
        ({"items": {"maxLength": 1}}, ["\ud800"], ["\ud800\ud800"]),
        ({"uniqueItems": True}, [1, True, [0], [False]], [{"a": 1}, {"a": 1.0}]),
        ({"type": "string", "format": "email", "contentEncoding": "base64", "x-vendor": 1}, "?", 1),
        ({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"required": ["a", "a"], "additionalProperties": False}, 1, {"a": 1}),
        ({"prefixItems": [{"type": "null"}], "unevaluatedItems": False}, [None], [None, 1]),
        ({"contains": {"const": 1}, "minContains": 2, "maxContains": 2}, [1, 1, 2], [1, 1, 1]),
        ({"$ref": "#/$defs/a~1b%25", "minimum": 1, "$defs": {"a/b%": {"maximum": 2}}}, 2, 0),
        ({"$ref": "#n", "$defs": {"x": {"$anchor": "n", "type": "null"}}}, None, 1),
        ({"$id": "T0", "type": "array", "items": {"$ref": "T0"}}, [[[]]], [[1]]),
        ({"items": {"$id": "in", "$ref": "#/$defs/x", "$defs": {"x": False}}, "$defs": {"x": {}}}, [], [1]),
        ({"$schema": DRAFT_7, "$ref": "#n", "definitions": {"x": {"$id": "#n", "type": "null"}}}, None, 1),
        ({"patternProperties": {r"^\d$": False}}, {"٣": 1, "1\n": 1}, {"1": 1}),
    ],
)
def test_hard_cases_get_the_right_verdict(backend, schema, good, bad):
    assert violations(schema, good) == []
    assert violations(schema, bad)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\d+$", "12", "٣"),
        (r"^\w+$", "a_1", "é"),
        (r"^a$", "a", "a\n"),
        (r"^a\\$", "a\\", "a\\\n"),
        (r"^.$", "😀", "\r"),
        (r"^\s\S$", "\ufeff\x1c", "\x1c\xa0"),
        (r"^[^\S\n]$", "\u3000", "\n"),
        (r"^[$.[&&|~~]+$", "$.[&|~", "Z"),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^(?<q>['x])a\k<q>$", "xax", "xa'"),
        (r"^(a)?b\1$", "b", "ab"),
        (r"(?<!a)b", "cb", "ab"),
        (r"^\p{Letter}\P{L}[\p{Nd}x]$", "é!٣", "éa٣"),
        (r"^\cJ\u{1F600}[\uD83D\uDE00]$", "\n😀😀", "J😀😀"),
        (r"^[^]a{,2}$|[]", "\na{,2}", "\naa"),
        (r"(?i)^abc$", "ABC", "ABD"),
    ],
)
def test_patterns_mean_what_they_do_in_javascript(backend, pattern, good, bad):
    schema = {"items": {"pattern": pattern}}
    assert violations(schema, [good, bad]) == [f'"[1]" must match the pattern {pattern}']


@pytest.mark.parametrize(
    ("schema", "fault"),
    [
        (None, "parameters must be a schema object or a boolean"),
        ({"default": {1}}, '"parameters.default" has the type set'),
        ({"properties": {"a": {"type": "float"}}}, "parameters.properties.a.type must be one of"),
        ({"required": True}, "parameters.required must be an array of strings"),
        ({"minLength": -1}, "parameters.minLength must be an integer"),
        ({"maximum": "1"}, "parameters.maximum must be a number"),
        ({"const": [10**5000]}, "parameters.const holds an integer that is too long"),
        ({"exclusiveMinimum": True}, "parameters.exclusiveMinimum must be a number, or stand beside"),
        ({"multipleOf": 0}, "parameters.multipleOf must be a number above 0"),
        ({"anyOf": []}, "parameters.anyOf must be a non-empty array"),
        ({"pattern": "("}, 'parameters.pattern "(" is not a supported regular expression'),
        ({"pattern": r"\p{Emoji}"}, "is not a general category"),
        ({"pattern": "[[:alpha:]]"}, "POSIX classes"),
        ({"pattern": "[[a"}, "is not closed"),
        ({"pattern": "(?s)."}, "inline flags"),
        ({"$ref": "own://elsewhere"}, "nothing is ever fetched"),
        ({"$ref": "#/$defs/missing"}, "is not in this schema"),
        ({"$ref": "#"}, "parameters is circular"),
        ({"items": {"anyOf": [{"not": {"$ref": "#/items"}}]}}, "is circular"),
        ({"$dynamicRef": "#a"}, "parameters.$dynamicRef is not supported"),
        ({"allOf": [{}], "unevaluatedProperties": False}, "would not be enforced beside allOf"),
        ({"prefixItems": [{}], "additionalItems": False}, "does not apply after prefixItems"),
        ({"$schema": DRAFT_7, "items": {"$ref": "#", "minItems": 1}}, "makes draft-07 ignore minItems"),
        ({"$schema": "own://dialect"}, "parameters.$schema must be a draft"),
    ],
)
def test_what_would_not_be_enforced_is_refused_at_once(schema, fault):
    with pytest.raises(JsonSchemaError) as caught:
        compile_schema(schema, "full", "parameters")
    (found,) = caught.value.violations
    assert fault in found


@pytest.mark.parametrize(("length", "width"), [(2000, 1), (25, 2)])
def test_references_that_chain_or_multiply_without_bound_are_refused(length, width):
    links = {str(i): {"allOf": [{"$ref": f"#/$defs/{i + 1}"}] * width} for i in range(length)}
    with pytest.raises(JsonSchemaError, match="too many schemas"):
        compile_schema({"$ref": "#/$defs/0", "$defs": links | {str(length): {}}}, "full")


@pytest.mark.parametrize(
    ("wrap_schema", "wrap_value"),
    [
        (lambda inner: {"type": "array", "items": inner}, lambda inner: [inner]),
        (lambda inner: {"type": "object", "properties": {"a": inner}}, lambda inner: {"a": inner}),
        (lambda inner: {"oneOf": [{"type": "null"}, inner]}, lambda inner: inner),
    ],
)
def test_a_schema_as_deep_as_any_value_works(backend, wrap_schema, wrap_value):
    schema, good, bad = {"type": "integer"}, 1, 1.5
    for _ in range(128):
        schema, good, bad = wrap_schema(schema), wrap_value(good), wrap_value(bad)
    assert violations(schema, good, "subset") == []
    (found,) = violations(schema, bad, "subset")
    assert found.endswith("an integer")


def test_a_wide_schema_works(backend):
    branches = [{"type": "integer", "const": number} for number in range(300)]
    properties = {f"p{number}": {"type": "null"} for number in range(300)}
    schema = {"type": "object", "properties": properties | {"n": {"oneOf": branches}}}
    assert violations(schema, {"p299": 1, "n": 299}, "subset") == ['"p299" must be null']


def test_a_recursive_union_takes_one_branch_at_each_level(backend):
    def branch(op):
        return {"type": "object", "properties": {"left": {"$ref": "#"}, "op": {"const": op}}}

    schema = {"oneOf": [branch("add"), branch("mul"), {"type": "integer"}]}
    good, bad = 1, "x"
    for _ in range(100):
        good, bad = {"left": good, "op": "mul"}, {"left": bad, "op": "mul"}
    assert violations(schema, good) == []
    assert violations(schema, bad)[0].endswith('.left" must be an object or an integer')


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


class Home(pydantic.BaseModel, extra="forbid"):
    pet: Cat | Dog | None = None
    size: Literal["s", "m"] = "s"
    point: tuple[int, str] = (0, "")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([], ['"arguments" must be an object']),
        ({"pet": 1}, ['"pet" must be an object or null']),
        ({"pet": {"kind": "cat", "lives": 10}}, ['"pet.lives" must be at most 9']),
        ({"pet": {"kind": "cow"}}, ['"pet.kind" must be "cat" or "dog"']),
        (
            {"pet": {"lives": 1.5}},
            [
                '"pet" must fit one of its 3 alternatives: either missing required property "pet.kind" '
                'and "pet.lives" must be an integer, or missing required property "pet.kind"'
            ],
        ),
        ({"size": "l", "point": [1, 2]}, ['"size" must be one of ["s","m"]', '"point[1]" must be a string']),
        (
            {"siez": 1},
            ['"siez" is not a declared property (additionalProperties: false): did you mean "size"?'],
        ),
    ],
)
def test_violations_say_where_and_what_was_expected(backend, value, expected):
    assert violations(Home.model_json_schema(), value) == expected


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ({"oneOf": [{}, {}]}, 1, '"arguments" must match exactly one oneOf branch (matched 2)'),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1}, 'missing required property "b" when "a" is present'),
        ({"propertyNames": {"maxLength": 1}}, {"ab": 1}, 'the name of "ab" must have a length of at most 1'),
        ({"not": {"const": 1}}, 1, '"arguments" must not be 1'),
        ({"contains": {"type": "null"}}, [], '"arguments" must have at least 1 item(s), each null'),
        ({"if": {"minimum": 0}, "then": {"multipleOf": 2}}, 1, '"arguments" must be a multiple of 2'),
    ],
)
def test_each_kind_of_rule_has_words(backend, schema, value, expected):
    assert violations(schema, value) == [expected]


def test_violations_stay_short_whatever_the_value(backend):
    found = violations({"items": {"type": "string"}}, [0] * 100_000)
    assert len(found) == 51
    assert found[-1].startswith("and more")
    (found,) = violations({"additionalProperties": {"maxLength": 1}}, {"\ud800" * 10_000: "x" * 10_000})
    assert len(found.encode()) < 500


def test_the_schema_is_a_frozen_copy_or_the_frozen_original():
    raw = {"enum": [1]}
    schema = compile_schema(raw, "full")
    raw["enum"].append(2)
    assert not schema.accepts(2)
    assert compile_schema(schema.json, "full").json is schema.json


def test_no_validator_is_imported_before_the_first_value():
    program = (
        "import sys; from dsh_host.schema.validation import compile_schema;"
        "compile_schema({'type': 'object'}, 'full');"
        "print({'fastjsonschema', 'jsonschema_rs'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_properties_without_their_object_are_refused():
    properties = {"city": {"type": "string", "required": True}, "title": {"type": "string"}}
    with pytest.raises(JsonSchemaError, match="parameters has names where keywords belong"):
        compile_schema(properties, "full", "parameters")
    assert violations({"type": "object", "x-shown-as": {"type": "form"}}, {}) == []
