"""Reading replies, as dicts and as the SDKs' own objects."""

import copy
import json
import random
import subprocess
import sys

import openai
import pydantic
import pytest

from dsh_host import ToolCall
from dsh_host.values.errors import ReplyError
from dsh_host.wire.formats import FORMATS, detect_format, get_format
from provider_servers import PROVIDERS, serve
from provider_servers.gemini_generate import SIGNATURE

CHAT, RESPONSES, ANTHROPIC, GEMINI = FORMATS.values()
MESSAGE_OF = {
    "openai-chat": lambda reply: reply.choices[0].message,
    "openai-responses": lambda reply: reply.output,
    "anthropic": lambda reply: reply.to_param(),
    "gemini": lambda reply: reply.candidates[0].content,
}


def stored(turn):
    return json.loads(json.dumps(turn.messages, allow_nan=False, ensure_ascii=False).encode())


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


def test_an_unknown_format_names_the_four_and_suggests_one():
    with pytest.raises(ValueError, match=r'openai-chat, openai-responses, anthropic, gemini; .*"anthropic"'):
        get_format("Antropic")


def test_reading_imports_no_sdk():
    script = (
        "import sys; from dsh_host.wire.formats import *;"
        "[each.read([]) for each in FORMATS.values()];"
        "assert not {'openai', 'anthropic', 'google.genai', 'pydantic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_form_of_a_reply_gives_the_same_calls(provider, wire):
    response = provider.calling(("c1", "add", {"a": 9007199254740995, "b": None}), ("c2", "now", {}))
    with serve(provider, response) as server:
        from_sdk = server.ask([provider.user("hi")])
    turn = wire.read(response)
    assert [(call.id, call.name) for call in turn.calls] == [("c1", "add"), ("c2", "now")]
    assert turn.calls[0].arguments in (
        {"a": 9007199254740995, "b": None},
        '{"a": 9007199254740995, "b": null}',
    )
    assert not turn.renamed
    assert wire.read(from_sdk).messages == turn.messages
    for form in (from_sdk, MESSAGE_OF[provider.name](from_sdk), from_sdk.model_dump(), stored(turn)):
        assert detect_format(form) == provider.name
        assert wire.read(form).calls == turn.calls
        assert wire.read(stored(wire.read(form))).calls == turn.calls


def test_a_good_turn_is_replayed_untouched():
    replies = {name: provider.calling(("c1", "add", {"a": 1})) for name, provider in PROVIDERS.items()}
    chat, responses, anthropic, gemini = replies.values()
    assert CHAT.read(chat).messages == [chat["choices"][0]["message"]]
    assert RESPONSES.read(responses).messages == responses["output"]
    assert ANTHROPIC.read(anthropic).messages == [{"role": "assistant", "content": anthropic["content"]}]
    assert GEMINI.read(gemini).messages == [gemini["candidates"][0]["content"]]


def test_a_reply_of_text_alone_has_no_calls_and_no_answer(provider, wire):
    reply = provider.saying("hello")
    turn = wire.read(reply)
    assert detect_format(reply) == provider.name
    assert "hello" in json.dumps(turn.messages)
    assert turn.calls == wire.answer(turn, [], []) == []
    assert get_format(detect_format(turn.messages)).read(turn.messages).calls == []


def test_the_turn_shares_nothing_with_the_reply(provider, wire):
    def empty(value):
        if isinstance(value, (dict, list)):
            for member in value.values() if isinstance(value, dict) else value:
                empty(member)
            value.clear()

    reply = provider.calling(("c", "add", {"a": [1]}), ("c", None, None))
    before = copy.deepcopy(reply)
    empty(wire.read(reply).messages)
    assert reply == before


def test_new_ids_differ_from_those_of_earlier_turns(provider, wire):
    reply = provider.calling(("c", "add", {}), ("c", "add", {}))
    assert wire.read(reply).calls[1].id != wire.read(reply).calls[1].id


def test_faulty_calls_read_the_same_from_storage_and_spare_the_good_one(provider, wire):
    ids = ["c1", "c2", "call_2", "", None, 7, ["c"]]
    names = ["add", "cal.list", "x" * 99, "", None, 3, {}, "\ud83d"]
    arguments = [
        {},
        None,
        "",
        "{",
        '{"a":1}',
        '"{}"',
        [1],
        5,
        {"a": "\ud83d"},
        {"a": float("nan")},
        nested(300),
    ]
    chance = random.Random(1)
    for _ in range(200):
        faulty = [tuple(map(chance.choice, (ids, names, arguments))) for _ in range(chance.randint(1, 4))]
        turn = wire.read(provider.calling(*faulty, ("good", "add", {})))
        again = wire.read(stored(turn))
        assert (again.messages, again.renamed) == (turn.messages, False)
        for first, second, entry in zip(turn.calls, again.calls, turn.entries, strict=True):
            assert (first.name, first.arguments) == (second.name, second.arguments)
            assert (first.id == second.id) is (first.id in entry.values())
        assert len({call.id for call in turn.calls if type(call.id) is str and call.id}) == len(faulty) + 1
        assert turn.calls[-1] in (ToolCall("good", "add", {}), ToolCall("good", "add", "{}"))


@pytest.mark.parametrize("name", ["anthropic", "gemini"])
@pytest.mark.parametrize(
    ("sent", "read"),
    [
        (None, {}),
        (" ", {}),
        ('{"a": 1}', {"a": 1}),
        ('{"path": "no', '{"path": "no'),
        ([1], "[1]"),
        ({"a": float("nan")}, '{"a":NaN}'),
        ({"a": {1}}, "<Object of type set is not JSON serializable>"),
    ],
)
def test_arguments_that_are_not_an_object_never_become_an_empty_one(name, sent, read):
    turn = get_format(name).read(PROVIDERS[name].calling(("c", "add", sent)))
    assert turn.calls[0].arguments == read


def test_an_object_is_accepted_where_the_format_has_text():
    entry = {"id": "c", "function": {"name": "add", "arguments": {"a": "é"}}}
    item = {"type": "function_call", "call_id": "c", "name": "add", "arguments": nested(100_000)}
    assert CHAT.read({"tool_calls": [entry]}).calls == [ToolCall("c", "add", '{"a":"é"}')]
    assert len(RESPONSES.read([item]).calls) == 1


@pytest.mark.parametrize("other", PROVIDERS.values(), ids=list(PROVIDERS))
def test_another_providers_calls_are_refused_not_dropped(provider, wire, other):
    reply = other.calling(("c", "add", {}))
    for form in (reply, get_format(other.name).read(reply).messages):
        if other is provider:
            assert len(wire.read(form).calls) == 1
        else:
            with pytest.raises(ReplyError, match=f"in the {other.name} format, not {provider.name}"):
                wire.read(form)


def test_an_error_response_names_its_cause(provider, wire):
    for read in (wire.read, detect_format):
        with pytest.raises(ReplyError, match=r"answered with an error.*rate limit"):
            read(provider.error("rate limit"))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (None, "not NoneType"),
        ({"role": "assistant", "content": [{"toolUse": {"name": "add"}}]}, 'a "toolUse" block'),
        ({"role": "assistant", "content": [{"type": "tool-call", "toolName": "add"}]}, 'a "tool-call" block'),
        ('{"role": "assistant"}', "parse the JSON first"),
        ([1], "not int"),
        ({}, r"keys \[\]"),
        ({"output": {"message": {}}}, "keys.*output"),
        ({"type": "message_delta"}, "keys.*type"),
        ({"role": "user", "content": "hi"}, "role 'user'"),
    ],
)
def test_what_is_no_reply_is_refused(wire, reply, cause):
    for read in (wire.read, detect_format):
        with pytest.raises(ReplyError, match=cause):
            read(reply)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"choices": []}, 'no "choices"'),
        ({"choices": [{"delta": {}}]}, "stream"),
        ({"role": "assistant", "tool_calls": {"id": "c"}}, '"tool_calls" must be a list'),
        ({"role": "assistant", "function_call": {"name": "add"}}, "legacy"),
        ({"role": "assistant", "content": object()}, "not JSON"),
        ([{"role": "assistant", "content": "a"}] * 2, "list of 2"),
        ({"stop_reason": "end_turn", "content": 5}, '"content" must be a list'),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "blocked the prompt: SAFETY"),
        ({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "MALFORMED_FUNCTION_CALL"),
        ({"role": "user", "parts": [{"text": "hi"}]}, "role 'user'"),
        ([{"type": "reasoning"}, {"role": "user", "content": "hi"}], "role 'user'"),
    ],
)
def test_a_malformed_reply_names_its_fault(reply, cause):
    with pytest.raises(ReplyError, match=cause):
        get_format(detect_format(reply)).read(reply)


class Sum(pydantic.BaseModel):
    a: int


@pytest.mark.parametrize("name", ["openai-chat", "openai-responses", "anthropic"])
def test_what_an_sdk_parsed_is_not_replayed(name):
    provider, wire = PROVIDERS[name], get_format(name)
    replies = provider.calling(("c", "Sum", {"a": 1})), provider.saying('{"a": 1}')
    asked = {"model": "test", "tools": [openai.pydantic_function_tool(Sum)]}
    messages = [provider.user("hi")]
    with serve(provider, *replies) as server:
        for reply in replies:
            if name == "openai-chat":
                parsed = server.client.chat.completions.parse(messages=messages, response_format=Sum, **asked)
            elif name == "openai-responses":
                parsed = server.client.responses.parse(input=messages, text_format=Sum, **asked)
            else:
                parse = server.client.beta.messages.parse
                parsed = parse(model="test", max_tokens=9, messages=messages, output_format=Sum)
            assert type(parsed).__name__.startswith("Parsed")
            assert wire.read(parsed).messages == wire.read(reply).messages


def test_server_side_tools_are_replayed_and_are_not_calls():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    failed = {"type": "mcp_call", "id": "m", "name": "add", "arguments": "{}", "error": "timed out"}
    served = [
        {"type": "function_call", "call_id": "c", "name": "add", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "3"},
    ]
    for wire, messages in (
        (ANTHROPIC, [{"role": "assistant", "content": [search, found]}]),
        (RESPONSES, [failed, *served]),
        (GEMINI, [{"role": "model", "parts": [{"executableCode": {"language": "PYTHON", "code": "1"}}]}]),
    ):
        turn = wire.read(messages)
        assert (turn.messages, turn.calls) == (messages, [])


def test_a_member_of_an_anthropic_toolset_is_not_the_tool_of_the_same_name():
    block = {"type": "tool_use", "id": "c", "name": "read", "input": {}, "toolset_name": "browser"}
    assert ANTHROPIC.read({"content": [block]}).calls[0].name == "browser.read"


def test_a_repeated_responses_item_loses_its_item_id():
    item = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "add", "arguments": "{}"}
    assert [each.get("id") for each in RESPONSES.read([item, item]).messages] == ["fc_1", None]


def test_chat_keeps_a_compatible_servers_extras_and_only_the_id_of_audio():
    entry = {
        "id": "c",
        "type": "function",
        "function": {"name": "add", "arguments": "{}"},
        "extra_content": {},
    }
    message = {"role": "assistant", "reasoning_content": "hm", "tool_calls": [entry]}
    turn = CHAT.read(message | {"audio": {"id": "a", "data": "AAAA"}})
    assert turn.messages == [message | {"audio": {"id": "a"}}]


def test_gemini_ids_are_replayed_only_if_given():
    parts = [{"function_call": {"name": "a"}, "thought_signature": SIGNATURE}]
    parts += [{"function_call": {"name": "b", "id": "call_1"}}]
    turn = GEMINI.read({"role": "model", "parts": parts})
    assert len({call.id for call in turn.calls}) == 2
    assert [part["function_call"] for part in stored(turn)[0]["parts"]] == [p["function_call"] for p in parts]
    assert not turn.renamed
    assert GEMINI.read(turn.messages).calls[0].id != turn.calls[0].id
