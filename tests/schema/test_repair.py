import json

import pytest

from dsh_host.schema.repair import repair_arguments
from dsh_host.schema.validation import compile_schema
from dsh_host.values.frozen import FrozenDict, FrozenList, freeze

INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
PARAMETERS = {
    "type": "object",
    "properties": {
        "text": STRING,
        "limit": INTEGER,
        "all": {"type": "boolean"},
        "maybe": {"anyOf": [INTEGER, NULL]},
        "size": {"enum": ["s", "m"]},
        "ids": {"type": "array", "items": INTEGER},
        "counts": {"type": "object", "additionalProperties": INTEGER},
        "child": {"$ref": "#"},
        "needy": {"properties": {"n": INTEGER}, "required": ["n"]},
        "either": {
            "anyOf": [
                {"properties": {"a": STRING, "b": INTEGER}},
                {"properties": {"a": INTEGER, "b": INTEGER}},
            ]
        },
    },
}


def repair(arguments, schema=PARAMETERS, max_depth=128):
    return repair_arguments(compile_schema(schema, "full"), freeze(arguments), max_depth)


@pytest.mark.parametrize(
    ("sent", "used"),
    [
        ('{"text": "A"}', {"text": "A"}),
        ('{"limit": "5"}', {"limit": 5}),
        ({"ids": "[1]", "limit": "5", "all": "true"}, {"ids": [1], "limit": 5, "all": True}),
        ({"limit": "9007199254740995"}, {"limit": 9007199254740995}),
        ({"text": "90001", "maybe": "5"}, {"text": "90001", "maybe": 5}),
        ({"limit": None, "maybe": None}, {"maybe": None}),
        ({"child": '{"ids": ["1", 2], "text": null}'}, {"child": {"ids": [1, 2]}}),
        ({"counts": {"a": "1"}}, {"counts": {"a": 1}}),
        ({"either": {"a": "x", "b": "2"}}, {"either": {"a": "x", "b": 2}}),
        ({"either": {"b": "2"}}, {"either": {"b": 2}}),
    ],
)
def test_a_slip_with_one_reading_is_mended(backend, sent, used):
    assert json.dumps(repair(sent)) == json.dumps(used)


@pytest.mark.parametrize(
    "sent",
    [
        json.dumps(json.dumps({"limit": 1})),
        {"text": 5},
        {"limit": True},
        {"limit": "true"},
        {"limit": "1.5"},
        {"limit": "007"},
        {"limit": "1e999"},
        {"limit": "null"},
        {"all": "True"},
        {"size": '"s"'},
        {"ids": "1"},
        {"ids": [None]},
        {"counts": {"a": None}},
        {"needy": {"n": None}},
        {"limit": "5", "size": "l"},
        {"either": {"a": "1", "b": "2"}},
    ],
)
def test_a_real_fault_or_a_second_reading_is_not_guessed_at(backend, sent):
    assert repair(sent) is None


def test_mended_arguments_are_frozen():
    mended = repair({"ids": ["1"]})
    assert (type(mended), type(mended["ids"])) == (FrozenDict, FrozenList)


def test_decoding_keeps_to_the_depth_limit():
    sent = {"child": {"child": '{"ids": []}'}}
    assert repair(sent, max_depth=4) == {"child": {"child": {"ids": []}}}
    assert repair(sent, max_depth=3) is None


def test_a_recursive_union_is_mended_without_trying_every_path(backend):
    def branch(op):
        return {"type": "object", "properties": {"left": {"$ref": "#"}, "op": {"const": op}}}

    sent, used = "1", 1
    for _ in range(60):
        sent, used = {"left": sent, "op": "mul"}, {"left": used, "op": "mul"}
    assert repair(sent, {"anyOf": [branch("add"), branch("mul"), INTEGER]}) == used
