import pytest

from dsh_host import Block, ConfigError, Deny, Text, open_host
from support import calls, listener, make_tool, note, on_both_loops, plugin


def counting(*tools, plugins=(), **settings):
    tools = [*tools, *map(make_tool, ["t", "u", "a?", "ab"])]
    return open_host(tools=tools, plugins=[*plugins, "repeat"], config={"plugins": {"repeat": settings}})


async def reminders(scope, *requests):
    return (await scope.tools.execute(calls(*requests))).additional_contexts


async def summaries(scope, *requests):
    found = await reminders(scope, *requests)
    return [each.source["summary"].replace("\N{MULTIPLICATION SIGN}", "x") for each in found]


@on_both_loops
async def test_reminders_come_at_three_five_and_eight_and_change_no_result():
    async with open_host(tools=[make_tool()]) as host:
        batch = await host.agent("a").tools.execute(calls(*[("t", {"b": 1, "a": "é"})] * 10))
    results = [each.result for each in batch.results]
    assert [count for count, each in enumerate(results, 1) if each.additional_contexts] == [3, 5, 8]
    assert {each.text for each in results} == {'{"b":1,"a":"é"}'}
    first, second, _ = batch.additional_contexts
    summary = "t \N{MULTIPLICATION SIGN} 3"
    assert first.source == {"kind": "repeat-tool-reminder", "form": "notice", "summary": summary}
    assert "change your approach" in first.content[0].text
    assert second.content[0].text.startswith(
        'Repeated tool call detected:\n- tool: t\n- consecutive_calls: 5\n- arguments: {"a":"é","b":1}\n'
    )


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('{"a": 1, "b": {"c": 1, "d": 2}}', '{"b":{"d":2,"c":1},"a":1}', True),
        ('{"a": [1]}', '{"a": [1.0]}', True),
        ('{"a": true}', '{"a": true}', True),
        ('{"a": 1}', '{"a": true}', False),
        ('{"a": [{"b": false}]}', '{"a": [{"b": 0.0}]}', False),
        ('{"a": [1, 2]}', '{"a": [2, 1]}', False),
        ('{"a": ', '{"a": ', True),
        ('{"a": ', '{"abc" 1}', False),
    ],
)
async def test_arguments_are_compared_as_json(one, other, same):
    async with counting(thresholds=[2]) as host:
        assert await summaries(host.agent("a"), ("t", one), ("t", other)) == ["t x 2"] * same


async def test_another_call_or_a_new_turn_starts_the_count_again():
    async with counting() as host:
        agent = host.agent("a")
        assert await summaries(agent, "t", "t", "u", "t", "t") == []
        async with agent.step("anthropic") as step:
            await step.run({"role": "assistant", "content": [{"type": "text", "text": "Done."}]})
        assert await summaries(agent, "t", "t") == []
        assert await summaries(agent, "t") == ["t x 3"]


async def test_each_agent_has_its_own_count_and_the_host_has_none():
    async with counting() as host:
        one, other = host.agent("one"), host.agent("other")
        assert await summaries(one, "t", "t") == await summaries(other, "t") == []
        assert await summaries(host, "u", "u", "u") == []
        assert await summaries(one, "t") == ["t x 3"]


async def test_untracked_calls_neither_count_nor_reset_and_only_a_star_is_a_wildcard():
    async with counting(include=["a?", "t*", "u"], exclude=["u*"]) as host:
        agent = host.agent("a")
        assert await summaries(agent, "a?", "a?", *["ab"] * 3, *["u"] * 3, "a?") == ["a? x 3"]
        assert await summaries(agent, "t", "t", "t") == ["t x 3"]


async def test_denied_unknown_and_nested_calls_count():
    async def outer(args, context):
        for _ in range(3):
            await context.call("u")

    async with counting(make_tool("outer", outer)) as host:
        host.tools.guard(lambda execution: Deny("no") if execution.name == "t" else None)
        found = await summaries(host.agent("a"), *["t"] * 3, *["no\nsuch"] * 3, "outer")
    assert found == ["t x 3", r"no\nsuch x 3", "u x 3"]


async def test_a_reminder_leads_the_contexts_of_a_block():
    block = plugin(tools_post_execute=listener(Block([Text("no")], [note("why")])))
    async with counting(plugins=[block], thresholds=[2]) as host:
        batch = await host.agent("a").tools.execute(calls("t", "t"))
    result = batch.results[1].result
    assert (result.is_error, result.text) == (True, "no")
    assert [each.source["kind"] for each in result.additional_contexts] == ["repeat-tool-reminder", "test"]


async def test_a_long_preview_is_cut():
    async with counting(thresholds=[3, 2], arguments_preview_chars=8) as host:
        _, later = await reminders(host.agent("a"), *[("t", {"a": "0123456789"})] * 3)
    assert '- arguments: {"a":"01… (+10 more chars)\n' in later.content[0].text


async def test_a_cut_preview_shows_no_part_of_a_secret():
    async with counting(thresholds=[2, 3], arguments_preview_chars=12) as host:
        host.tools.redact(lambda text: text.replace('hunter"2', "***"))
        _, later = await reminders(host.agent("a"), *[("t", {"a": 'hunter"2'})] * 3)
    assert '- arguments: {"a":"***"}\n' in later.content[0].text


@pytest.mark.parametrize("thresholds", [[], [1], [3, 3], [2.5]])
async def test_unusable_thresholds_stop_start_up(thresholds):
    with pytest.raises(ConfigError, match="thresholds"):
        async with counting(thresholds=thresholds):
            pass
