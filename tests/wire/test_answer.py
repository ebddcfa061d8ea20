"""Turns and their answers, sent back through the real SDKs to servers that enforce the rules."""

import base64
import json

import pytest

from dsh_host import (
    Audio,
    Image,
    Resource,
    Text,
    ToolExecutionFailure,
    ToolExecutionSuccess,
    ToolFailure,
    UserMessage,
)
from dsh_host.wire.formats import get_format
from provider_servers import PROVIDERS, serve

PNG, WAV, PDF, SVG = (base64.b64encode(each).decode() for each in (b"png", b"wav", b"pdf", b"svg"))
EVERY_BLOCK = [
    Text("first"),
    Text(""),
    Image(PNG, "image/PNG"),
    Image(SVG, "image/svg+xml"),
    Audio(WAV, "audio/x-wav"),
    Resource("file:///a.pdf", media_type="application/pdf", data=PDF),
    Resource("file:///a.txt", text="inside"),
    Resource("file:///a.zip", media_type="application/zip", data=SVG),
    Resource("file:///link", name="a link"),
]


def success(*content):
    return ToolExecutionSuccess(None, content)


def context(*content):
    return UserMessage(content, {"kind": "test"})


def accepted(provider, reply, results, contexts=(), form=lambda reply: reply):
    """The answer to `reply`, once the provider has taken it back."""
    wire, messages = get_format(provider.name), [provider.user("hi")]
    with serve(provider, reply, provider.saying("done")) as server:
        turn = wire.read(form(server.ask(messages)))
        answer = wire.answer(turn, results, contexts)
        server.ask(json.loads(json.dumps([*messages, *turn.messages, *answer, provider.user("go on")])))
    return answer


def test_results_come_in_order_and_contexts_after_them(provider):
    reply = provider.calling(("c1", "a", {}), ("c2", "b", {}))
    results = [success(Text("one"), Text("more")), ToolExecutionFailure(ToolFailure("two"))]
    answer = accepted(provider, reply, results, [context(Text("a note")), context(Text(" ")), context()])
    assert provider.results_in(answer) == [("c1", "one\nmore"), ("c2", "Error: two")]
    assert answer[-1]["role"] == "user"
    assert "a note" in json.dumps(answer).partition("Error: two")[2]


def test_a_dump_of_the_sdks_object_is_replayed_acceptably(provider):
    reply = provider.calling(("c1", "a", {}))
    answer = accepted(provider, reply, [success(Text("one"))], form=lambda reply: reply.model_dump())
    assert provider.results_in(answer) == [("c1", "one")]


def test_errors_use_the_formats_flag():
    def answer(name):
        results = [success(Text("fine")), ToolExecutionFailure(ToolFailure("no"))]
        return accepted(PROVIDERS[name], PROVIDERS[name].calling(("c1", "a", {}), ("c2", "b", {})), results)[
            0
        ]

    assert [block.get("is_error") for block in answer("anthropic")["content"]] == [None, True]
    responses = [part["functionResponse"]["response"] for part in answer("gemini")["parts"]]
    assert responses == [{"output": "fine"}, {"error": "Error: no"}]


def test_empty_results_are_accepted(provider):
    results = [success(), success(Text(" \n")), ToolExecutionFailure(ToolFailure("no"), [Text("")])]
    reply = provider.calling(("c1", "a", {}), ("c2", "a", {}), ("c3", "a", {}))
    assert len(provider.results_in(accepted(provider, reply, results))) == 3


@pytest.mark.parametrize("text", ["", None])
def test_an_empty_turn_is_replayed_acceptably(provider, text):
    assert accepted(provider, provider.saying(text), []) == []


@pytest.mark.parametrize(
    ("name", "in_result", "in_context"),
    [
        ("openai-chat", [], [PNG, WAV, PDF]),
        ("openai-responses", [PNG, WAV, PDF], [PNG, PDF]),
        ("anthropic", [PNG, PDF], [PNG, PDF]),
        ("gemini", [PNG, WAV, PDF], [PNG, WAV, PDF]),
    ],
)
def test_each_block_is_carried_or_named(name, in_result, in_context):
    provider = PROVIDERS[name]
    reply = provider.calling(("c1", "a", {}))
    for carried, answer in (
        (in_result, accepted(provider, reply, [success(*EVERY_BLOCK)])),
        (in_context, accepted(provider, reply, [success()], [context(*EVERY_BLOCK)])),
    ):
        sent = json.dumps(answer)
        assert [data for data in (PNG, WAV, PDF, SVG) if data in sent] == carried
        assert ("[image not shown: image/PNG]" in sent) == (PNG not in carried)
        assert ("[audio not included: audio/x-wav]" in sent) == (WAV not in carried)
        for text in ("first", "image/svg+xml", "file:///a.txt]\\ninside", "a.zip", "file:///link, a link"):
            assert text in sent


def test_faulty_calls_are_replayed_acceptably(provider):
    calls = [("c1", None, {}), ("c2", "multi_tool_use.parallel", None), ("c3", "a", {"text": "\ud83d"})]
    if provider.name != "gemini":  # whose SDK refuses such a response itself
        calls += [("c4", "a", [1]), ("c5", "a", '{"path": "no'), ("c6", "a", {"x": float("nan")})]
    answer = accepted(provider, provider.calling(*calls), [success(Text("r"))] * len(calls))
    assert provider.results_in(answer) == [(call[0], "r") for call in calls]


def test_custom_tool_calls_are_answered_in_kind():
    chat, responses = PROVIDERS["openai-chat"], PROVIDERS["openai-responses"]
    results = [success(Text("one")), success(Text("two"))]
    reply = chat.calling(("c1", "a", {}))
    custom = {"name": "sql", "input": "select 1"}
    reply["choices"][0]["message"]["tool_calls"].append({"id": "c2", "type": "custom", "custom": custom})
    assert chat.results_in(accepted(chat, reply, results)) == [("c1", "one"), ("c2", "two")]
    reply = responses.calling(("c1", "a", {}))
    caller = {"type": "program", "caller_id": "p"}
    reply["output"].append({"type": "custom_tool_call", "call_id": "c2", "caller": caller, **custom})
    expected = {"type": "custom_tool_call_output", "call_id": "c2", "output": "two", "caller": caller}
    assert accepted(responses, reply, results)[1] == expected


def test_contexts_join_the_last_result_while_an_anthropic_server_tool_waits():
    provider = PROVIDERS["anthropic"]
    reply = provider.calling(("c1", "a", {}))
    reply["content"].insert(1, {"type": "server_tool_use", "id": "s", "name": "code_execution", "input": {}})
    (message,) = accepted(provider, reply, [success(Text("one"))], [context(Text("a note"))])
    (result,) = message["content"]
    assert [block["text"] for block in result["content"]] == ["one", "a note"]


def test_a_wrong_number_of_results_is_refused(provider, wire):
    with pytest.raises(ValueError, match="1 calls cannot be answered with 0 results"):
        wire.answer(wire.read(provider.calling(("c1", "a", {}))), [], [])
