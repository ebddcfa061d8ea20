"""The stand-in providers refuse what the real ones do. Without that, their acceptance would prove nothing."""

import json

import anthropic
import openai
import pytest
from google.genai.errors import ClientError

from dsh_host import Text, ToolExecutionSuccess, ToolSchema
from dsh_host.wire.formats import WireNames, get_format
from provider_servers import PROVIDERS, serve


def refusal(provider, spoil):
    """What the provider says to a good request after `spoil` has changed its JSON text or its parts."""
    wire, reply = get_format(provider.name), provider.calling(("c1", "add", {}), ("c2", "add", {}))
    schema = {"type": "object", "properties": {"a": {"type": "array", "items": {"type": "string"}}}}
    tools = wire.declare([ToolSchema("add", "Adds.", schema)], WireNames(["add"]))
    with serve(provider, reply, provider.saying("ok"), provider.saying("ok")) as server:
        turn = wire.read(server.ask([provider.user("hi")], tools))
        answer = wire.answer(turn, [ToolExecutionSuccess(1, [Text("one")])] * 2, [])
        server.ask([provider.user("hi"), *turn.messages, *answer], tools)
        spoilt_turn, spoilt_answer, spoilt_tools = spoil(turn.messages, answer, tools)
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError, ClientError)) as refused:
            server.ask([provider.user("hi"), *spoilt_turn, *spoilt_answer], spoilt_tools)
    assert "400" in str(refused.value)
    return str(refused.value)


def replacing(old, new):
    return lambda *parts: json.loads(json.dumps(parts).replace(old, new))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda turn, answer, tools: (turn, [], tools), "no result for"),
        (lambda turn, answer, tools: ([], answer, tools), "must answer a preceding call"),
        (lambda turn, answer, tools: (turn, answer, tools * 2), "tool names must be unique"),
        (replacing('"c2"', '"c1"'), "call ids must be unique"),
        (replacing('"add"', '"a d d"'), "is not allowed"),
        (replacing('"items"', '"contains"'), "missing items"),
        (replacing('"properties"', '"$defs"'), "missing properties"),
        (replacing('"properties"', '"anyOf": [{}], "properties"'), "no union at the top level"),
    ],
)
def test_every_provider_refuses(provider, spoil, cause):
    assert cause in refusal(provider, spoil)


def interrupted(name):
    return lambda turn, answer, tools: (turn, [PROVIDERS[name].user("wait"), *answer], tools)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("openai-chat", interrupted("openai-chat"), "no result for"),
        ("openai-chat", replacing('"{}"', "{}"), "must be a string"),
        ("openai-chat", replacing('"description"', '"strict": true, "description"'), "must be closed"),
        ("openai-responses", replacing(', "strict": false', ""), "missing"),
        ("openai-responses", replacing("sealed", "opened"), "could not be verified"),
        ("anthropic", interrupted("anthropic"), "no result for"),
        (
            "anthropic",
            replacing('[{"type": "tool_r', '[{"type": "text", "text": "a"}, {"type": "tool_r'),
            "before",
        ),
        ("anthropic", replacing('"one"', '""'), "must not be blank"),
        ("anthropic", replacing("A tool", "No tool"), "thinking was modified"),
        ("gemini", interrupted("gemini"), "no result for"),
        ("gemini", replacing('"+//+', '"AAAA'), "thought signature"),
        (
            "gemini",
            replacing('[{"functionResponse', '[{"text": "a"}, {"functionResponse'),
            "only their results",
        ),
    ],
)
def test_one_provider_refuses(name, spoil, cause):
    assert cause in refusal(PROVIDERS[name], spoil)
