"""Rules that several providers share. They use nothing from the code under test."""

import re

import jsonschema


class Refusal(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refusal(message)


def require_keys(record, required, optional=()):
    require(set(required) <= set(record), f"missing {sorted(set(required) - set(record))}")
    unknown = set(record) - {*required, *optional}
    require(not unknown, f"unknown parameters {sorted(unknown)}")


def require_name(name, pattern=r"[A-Za-z0-9_-]{1,64}"):
    require(isinstance(name, str) and re.fullmatch(pattern, name), f"the name {name!r} is not allowed")


def require_unique(values, what):
    require(all(values), f"{what} must not be empty")
    require(len(set(values)) == len(values), f"{what} must be unique")


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        inner = [schema.get("items"), schema.get("additionalProperties")]
        inner += [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
        inner += [each for key in ("anyOf", "oneOf", "allOf", "prefixItems") for each in schema.get(key, ())]
        for each in inner:
            yield from subschemas(each)


def has_type(schema, name):
    declared = schema.get("type", [])
    return name in ([declared] if isinstance(declared, str) else declared)


def check_parameters(schema):
    require(schema.get("type") == "object", "the root must have the type object")
    require(not {"anyOf", "oneOf", "allOf", "enum", "not", "$ref"} & set(schema), "no union at the top level")
    require("properties" in schema, "object schema missing properties")
    try:
        jsonschema.Draft202012Validator.check_schema(schema, format_checker=None)
    except jsonschema.SchemaError as error:
        raise Refusal(f"the schema is not valid 2020-12: {error.message}") from None
    known = {"#", *(f"#/$defs/{name}" for name in schema.get("$defs", ()))}
    for each in subschemas(schema):
        require("items" in each or not has_type(each, "array"), "array schema missing items")
        require(each.get("$ref", "#") in known, f"{each.get('$ref')} is not a top-level definition")


def check_strict(schema, refused_keywords):
    for each in subschemas(schema):
        require(
            not set(refused_keywords) & set(each), f"strict: a keyword of {sorted(each)} is not permitted"
        )
        require({"type", "anyOf", "$ref"} & set(each), "strict: a schema must have a type")
        if has_type(each, "object"):
            require(each.get("additionalProperties") is False, "strict: objects must be closed")
