import pytest

from dsh_host.schema.validation import compile_schema
from dsh_host.testing.conformance.samples import samples


def generate(schema, seed=0):
    return samples(schema, compile_schema(schema, "full").accepts, seed)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "exclusiveMinimum": 1000, "maximum": 1002},
        {"type": "number", "exclusiveMinimum": 0.1, "exclusiveMaximum": 0.2},
        {"type": "integer", "minimum": 1, "multipleOf": 7},
        {"type": "string", "minLength": 40, "maxLength": 41},
        {"type": "string", "pattern": "^T-[0-9]{4}$", "examples": ["T-0001"]},
        {"type": "array", "prefixItems": [{"const": 1}, {"enum": ["a", "b"]}], "minItems": 2},
        {"oneOf": [{"type": "null"}, {"type": "object", "required": ["a"]}]},
        {"allOf": [{"type": "object", "required": ["a"]}, {"properties": {"a": {"const": 5}}}]},
        {
            "type": "object",
            "required": ["kids"],
            "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}},
        },
    ],
    ids=str,
)
def test_a_narrow_or_recursive_schema_still_gets_values(schema):
    assert generate(schema)


def test_a_schema_that_nothing_fits_gets_none():
    assert generate({"type": "object", "required": ["me"], "properties": {"me": {"$ref": "#"}}}) == []


def test_the_seed_decides_the_values_and_the_least_comes_first():
    schema = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "integer"}}}
    assert generate(schema, 1) == generate(schema, 1) != generate(schema, 2)
    assert generate(schema)[0] == {}
