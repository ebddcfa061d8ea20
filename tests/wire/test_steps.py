"""Whole conversations: a host, each provider's real SDK, and a server that enforces its rules."""

import json

import pytest

from dsh_host import ToolDefinition, ToolOutput, hookimpl, open_host, tool
from provider_servers import PROVIDERS, serve

pytestmark = pytest.mark.trio


@tool(concurrency_safe=True)
async def add(a: int, b: int = 10) -> int:
    """Add two integers."""
    return a + b


def naming_itself(name, parameters=None):
    async def execute(args, context):
        return name

    return ToolDefinition(
        name=name,
        description="Says its name.",
        parameters=parameters or {"type": "object"},
        output=ToolOutput({"type": "string"}),
        execute=execute,
    )


async def converse(provider, tools, reply, *, strict=False, plugins=()):
    """Run an agent loop until the model stops calling, and give the last request's messages."""
    messages = [provider.user("hi")]
    async with open_host(tools=tools, plugins=plugins, autoload=False) as host:
        agent = host.agent("a")
        with serve(provider, reply, provider.saying("done")) as server:
            while server.replies:
                async with agent.step(provider.name, strict=strict) as step:
                    messages += await step.run(server.ask(messages, step.tools, step.system))
    assert "done" in json.dumps(messages[-1])
    return messages


def texts(provider, messages):
    return [text for _, text in provider.results_in(messages)]


async def test_every_call_is_answered_in_order_whatever_is_wrong_with_the_others(provider):
    calls = [("c1", "add", {"a": 1, "b": 2}), ("c2", "ad", {}), ("c3", None, {}), ("c4", "add", {"a": []})]
    messages = await converse(provider, [add], provider.calling(*calls, ("c5", "add", {"a": 1})))
    assert [id for id, _ in provider.results_in(messages)] == ["c1", "c2", "c3", "c4", "c5"]
    first, unknown, nameless, invalid, last = texts(provider, messages)
    assert (first, last) == ("3", "11")
    assert 'unknown tool "ad"' in unknown
    assert "unknown tool" in nameless
    assert "invalid arguments" in invalid


async def test_repeated_empty_and_missing_ids_get_matching_unique_ones(provider):
    calls = [(id, "add", {"a": a}) for a, id in enumerate(["c1", "c1", "", None])]
    messages = await converse(provider, [add], provider.calling(*calls))
    ids = [id for id, _ in provider.results_in(messages)]
    assert texts(provider, messages) == ["10", "11", "12", "13"]
    assert ids[0] == "c1"
    assert len(set(filter(None, ids))) == 4


async def test_unportable_names_are_mapped_back_before_policy(provider):
    names, seen = ["cal.list", "cal_list", "3d_view", "x" * 70], []

    class Policy:
        @hookimpl
        async def tools_pre_execute(self, execution, call_next):
            seen.append(execution.name)
            return await call_next()

    def calling_all(request):
        declared = provider.tools_in(request["tools"])
        return provider.calling(*((f"c{n}", name, {}) for n, name in enumerate(declared)))

    messages = await converse(provider, list(map(naming_itself, names)), calling_all, plugins=[Policy()])
    assert texts(provider, messages) == seen == sorted(names)


async def test_a_schema_is_loosened_for_the_provider_and_validated_as_written(provider):
    forms = [
        {"type": "object", "properties": {"tags": {"type": "array"}}, "required": ["tags"]},
        {"type": "object", "properties": {"extra": {"type": "object"}}, "required": ["extra"]},
    ]
    tools = [naming_itself("pick", {"oneOf": forms}), naming_itself("bare")]
    reply = provider.calling(("c1", "pick", {"tags": [1]}), ("c2", "pick", {}), ("c3", "bare", {}))
    fits, fits_neither, bare = texts(provider, await converse(provider, tools, reply))
    assert (fits, bare) == ("pick", "bare")
    assert "invalid arguments" in fits_neither


async def test_parallel_gemini_calls_keep_their_one_signature_and_share_a_turn():
    provider = PROVIDERS["gemini"]
    reply = provider.calling((None, "add", {"a": 1}), (None, "add", {"a": 2}))
    _, turn, answer, _ = await converse(provider, [add], reply)
    assert turn == reply["candidates"][0]["content"]
    assert provider.results_in([answer]) == [(None, "11"), (None, "12")]


@pytest.mark.parametrize("name", ["openai-chat", "openai-responses"])
async def test_the_null_that_strict_mode_sends_for_an_optional_parameter_leaves_it_out(name):
    def form(key):
        return {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}

    provider, tools = PROVIDERS[name], [add, naming_itself("pick", {"anyOf": [form("a"), form("b")]})]
    reply = provider.calling(("c1", "add", {"a": 1, "b": None}), ("c2", "pick", {"a": None, "b": "x"}))
    assert texts(provider, await converse(provider, tools, reply, strict=True)) == ["11", "pick"]


async def test_21_strict_tools_are_refused_before_anything_is_sent_to_anthropic():
    provider, tools = PROVIDERS["anthropic"], [naming_itself(f"t{n}") for n in range(21)]
    reply = provider.calling(("c1", "t20", {}))
    for strict in (False, [each.name for each in tools[:20]]):
        assert texts(provider, await converse(provider, tools, reply, strict=strict)) == ["t20"]
    with pytest.raises(ValueError, match="21 strict tools, and Anthropic takes 20"):
        await converse(provider, tools, reply, strict=True)
