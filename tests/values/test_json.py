"""Frozen JSON, and JSON text."""

import copy
import enum
import json
import pickle
import random
import re
from collections import OrderedDict

import pytest

from dsh_host import ToolArgsError
from dsh_host.values import fast_json
from dsh_host.values.frozen import NotJsonError, freeze
from dsh_host.values.text import dump_json, parse_json, well_formed

Colour = enum.StrEnum("Colour", "red")
CIRCLE = []
CIRCLE += [CIRCLE, CIRCLE]


def test_a_frozen_value_is_plain_json_that_shares_nothing_with_its_source():
    inner = [1]
    frozen = freeze(OrderedDict({Colour.red: (Colour.red, inner, -0.0), "a": frozendict(b=2**70)}))
    inner.clear()
    assert repr(frozen) == f"{{'red': ['red', [1], -0.0], 'a': {{'b': {2**70}}}}}"


@pytest.mark.parametrize("make", [freeze, lambda value: parse_json(json.dumps(value))])
def test_a_frozen_value_refuses_changes_but_its_copy_takes_them(make):
    frozen = make({"a": [{}]})
    for change in (frozen.clear, frozen["a"].pop, frozen["a"].sort, frozen["a"][0].update):
        with pytest.raises(TypeError, match="read-only"):
            change()
    for own in (copy.deepcopy(frozen), pickle.loads(pickle.dumps(frozen))):
        own["a"][0]["b"] = 1
    assert frozen == {"a": [{}]}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [0, b""]}, '"value.a[1]" has the type bytes'),
        ([{1: 2}], '"value[0]" has a key of type int'),
        ([float("-inf")], '"value[0]" is -inf'),
        ([0.5] * 20 + [float("nan")], '"value[20]" is nan'),
        ([{"a": 1}] * 20 + [{"a": float("inf")}], '"value[20].a" is inf'),
        ([{"a": 1}] * 20 + [{"a": {1}}], '"value[20].a" has the type set'),
        ([{"a": 1}] * 20 + [{1: 1}], '"value[20]" has a key of type int'),
        (CIRCLE, "is circular, or nested more than 128 deep"),
    ],
)
def test_a_refusal_names_the_path_and_the_fault(value, message):
    with pytest.raises(NotJsonError, match=re.escape(message)):
        freeze(value)


def test_the_depth_of_text_is_measured_exactly_whatever_its_strings_hold():
    rng = random.Random(0)

    def build(depth):
        text = "".join(rng.choices('[]{}"\\é', k=rng.randint(0, 4)))
        if not depth:
            return text
        members = [build(depth - 1), build(rng.randrange(depth))][:: rng.choice([1, -1])]
        return members if rng.random() < 0.5 else dict(zip([text, text + "x"], members, strict=True))

    for depth in [2, 3, 4, 5, 6] * 60:
        value = build(depth)
        text = json.dumps(value, ensure_ascii=False)
        assert parse_json(text, depth) == value
        with pytest.raises(ValueError, match="max_json_depth"):
            parse_json(text, depth - 1)


def test_a_long_list_is_frozen_like_a_short_one():
    inner = [1]
    for last in ({"a": 1e308}, {"a": inner}, {Colour.red: Colour.red}, 1):
        rows = [{"a": 1e308} for _ in range(20)] + [last]
        frozen, expected = freeze(rows), json.dumps(rows)
        rows[0].clear()
        inner.append(1)
        assert repr(frozen) == repr(json.loads(expected))
        with pytest.raises(TypeError, match="read-only"):
            frozen[0].clear()
    with pytest.raises(NotJsonError, match="nested more than 1 deep"):
        freeze([{}] * 20, 1)


@pytest.mark.parametrize("has_extra", [False, True])
def test_text_is_the_same_with_and_without_the_fast_extra(has_extra, monkeypatch):
    monkeypatch.setattr(fast_json, "INSTALLED", has_extra)
    rng = random.Random(0)
    floats = [
        sign * digits * 10.0**power for sign in (1, -1) for digits in (1, 0.123) for power in range(-30, 30)
    ]
    texts = [chr(code) for code in (*range(256), 0x2028, 0xD800, 0xFFFF, 0x1F600)]
    for scalar in [*floats, *texts, -0.0, 2**64, -(10**40), True, None, *(rng.random() for _ in range(200))]:
        value = freeze({str(scalar): [scalar]})
        assert dump_json(value) == json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def test_only_lone_surrogates_are_replaced():
    assert well_formed("é \ud83d \ud83d\ude00 \ude00") == "é \ufffd \U0001f600 \ufffd"


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(ToolArgsError(["a", "b"])))
    assert (str(error), error.code, error.violations) == (
        "invalid arguments: a; b",
        "INVALID_ARGS",
        ["a", "b"],
    )
