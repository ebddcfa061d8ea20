"""Random schemas and values, judged by the `jsonschema` package as well."""

import json
import os
import random

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from dsh_host import JsonSchemaError
from dsh_host.schema.repair import repair_arguments
from dsh_host.schema.validation import compile_schema
from dsh_host.values.frozen import freeze

ROUNDS = int(os.environ.get("SCHEMA_FUZZ_ROUNDS", "300"))
KEYS = ["a", "b", "ab", "a-b", "", "$ref", "id", "keys", '{x}"\\\n', "é😀", "\ud800"]
NUMBERS = [0, 1, 1.0, -0.0, 2, 3, -1, 1.5, 2**53 + 1, 2.0**53, 2**64, 2.0**64, 10**23, 1e23, -(2**63) - 1]
SCALARS = [None, True, False, *NUMBERS, *KEYS, "1", "true", "[1]", '{"a": "1"}']
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
PATTERNS = ["^a", "b", "^[a-c]{2}", "[$]", "😀"]


def random_value(rng, depth=3):
    pick = rng.random() if depth else 1
    if pick < 0.25:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if pick < 0.55:
        return {random_key(rng): random_value(rng, depth - 1) for _ in range(rng.randrange(4))}
    return rng.choice(SCALARS)


def random_key(rng):
    return rng.choice(KEYS[:3] if rng.random() < 0.7 else KEYS)


def random_schema(rng, modern, depth):
    def one():
        return random_schema(rng, modern, depth - 1)

    def some():
        return [one() for _ in range(rng.randint(1, 3))]

    def keys():
        return list(dict.fromkeys(random_key(rng) for _ in range(rng.randrange(3))))

    def each(keywords, make):
        return dict.fromkeys(keywords.split(), make)

    if rng.random() < 0.08:
        return rng.random() < 0.6
    if rng.random() < 0.08:
        return {"$ref": rng.choice(["#", "#/$defs/Foo", "#/$defs/foo"])}
    if depth and rng.random() < 0.15:  # the usual shape, which has code of its own
        members = {key: one() for key in keys()}
        required = rng.choice([list(members), keys()])
        record = {"properties": members, "required": required, "additionalProperties": False}
        return record | rng.choice([{}, {"type": "object"}])
    makers = {
        "type": lambda: rng.choice([rng.choice(TYPES), rng.sample(TYPES, 3)]),
        "enum": lambda: [random_value(rng, 1) for _ in range(rng.randrange(6))],
        "required": keys,
        "pattern": lambda: rng.choice(PATTERNS),
        "uniqueItems": lambda: rng.random() < 0.8,
        **each("const default", lambda: random_value(rng, 1)),
        **each("minimum maximum exclusiveMinimum exclusiveMaximum", lambda: rng.choice(NUMBERS)),
        **each("minLength maxLength minItems maxItems minProperties maxProperties", lambda: rng.randrange(3)),
    }
    if depth:
        nested = {
            "properties": lambda: {key: one() for key in keys()},
            "patternProperties": lambda: {key: one() for key in rng.sample(PATTERNS, 2)},
            **each("items additionalProperties propertyNames contains not if then else", one),
            **each("allOf anyOf oneOf", some),
        }
        if modern:
            nested["dependentRequired"] = lambda: {key: keys() for key in keys()}
            nested["dependentSchemas"] = nested["properties"]
            nested["prefixItems"] = some
            nested |= each("minContains maxContains", makers["minItems"])
            nested |= each("unevaluatedItems unevaluatedProperties", one) if rng.random() < 0.2 else {}
        else:
            nested["dependencies"] = lambda: {key: rng.choice([keys, one])() for key in keys()}
            nested["items"] = lambda: rng.choice([some(), {"allOf": [one()]}])
            nested["additionalItems"] = one
        makers = rng.choice([nested, makers | nested])
    return {key: makers[key]() for key in rng.sample(list(makers), rng.choice([1, 1, 2, 2, 3, 5]))}


@pytest.mark.parametrize("oracle", [Draft7Validator, Draft202012Validator])
def test_verdicts_violations_and_repairs_agree_with_an_independent_validator(backend, oracle):
    rng, verdicts, repairs = random.Random(oracle.__name__), set(), 0
    for _ in range(ROUNDS):
        root, upper, lower = (random_schema(rng, oracle is not Draft7Validator, depth) for depth in (3, 1, 2))
        raw = {"allOf": [root], "$defs": {"Foo": upper, "foo": lower}}
        try:
            schema = compile_schema(raw, "full")
        except JsonSchemaError as error:
            reasons = ("is circular", "would not be enforced beside")
            assert all(any(reason in text for reason in reasons) for text in error.violations)  # noqa: PT017
            continue
        judge = oracle(raw)
        for value in (freeze(random_value(rng)) for _ in range(12)):
            case = json.dumps([raw, value])
            verdicts.add(valid := judge.is_valid(value))
            assert schema.accepts(value) is valid, case
            violations = schema.violations(value, "value")
            assert bool(violations) is not valid, case
            assert "too deeply" not in str(violations), case
            if not valid and (mended := repair_arguments(schema, value, 128)) is not None:
                repairs += 1
                assert judge.is_valid(mended), case
    assert verdicts == {True, False}
    assert repairs
