import sys

import pytest

from dsh_host import ConfigError, open_host
from support import code, make_tool, on_both_loops


def catalogue():
    address = {"type": "object", "properties": {"postCode": {"description": "Where the parcel goes."}}}
    properties = {"to": {"type": "array", "items": address}, "speed": {"enum": ["overnight"]}}
    return [
        make_tool("getHTTPStatus"),
        make_tool("list_invoices", description="Shows what a customer owes."),
        make_tool("weather", description="Forecasts rain at a café."),
        make_tool("ship", parameters={"type": "object", "properties": properties}),
    ]


def searching(**settings):
    return open_host(tools=catalogue(), config={"plugins": {"search": settings}})


async def found(scope, query):
    return [each["name"] for each in (await scope.tools.call("search_tools", {"query": query})).value]


async def offered(agent):
    async with agent.step("anthropic") as step:
        return [each["name"] for each in step.tools]


def reply(*requests):
    uses = [
        {"type": "tool_use", "id": f"c{index}", "name": name, "input": arguments}
        for index, (name, arguments) in enumerate(requests)
    ]
    return {"role": "assistant", "content": uses}


async def test_it_is_off_without_a_table():
    async with open_host(tools=[make_tool()]) as host:
        assert await offered(host.agent("a")) == ["t"]


@on_both_loops
async def test_what_a_search_finds_is_admitted_from_the_next_step_for_that_agent():
    async with searching(pin=["sh*"]) as host:
        agent = host.agent("a")
        async with agent.step("anthropic") as step:
            assert [each["name"] for each in step.tools] == ["search_tools", "ship"]
            assert "search_tools" in step.system
            await step.run(reply(("search_tools", {"query": "rain"}), ("weather", {})))
        search, too_soon = (each.result for each in step.batch.results)
        assert "- weather: Forecasts rain" in search.text
        assert code(too_soon) == "UNKNOWN_TOOL"
        async with agent.step("anthropic") as step:
            await step.run(reply(("weather", {})))
        assert code(step.batch.results[0].result) == "ok"
        assert await offered(host.agent("b", parent=agent)) == ["search_tools", "ship"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("http status", ["getHTTPStatus"]),
        ("getHTTPStatus", ["getHTTPStatus"]),
        ("invoice", ["list_invoices"]),
        ("FORECASTING", ["weather"]),
        ("cafe", ["weather"]),
        ("post code", ["ship"]),
        ("parcels", ["ship"]),
        ("overnight", ["ship"]),
        ('words:(rain AND "* \ud800', ["weather"]),
        ("rain customer invoices", ["list_invoices", "weather"]),
        ("submarine", []),
        ("", []),
    ],
)
async def test_names_descriptions_and_parameters_are_searched_as_words(query, names):
    async with searching() as host:
        assert await found(host.agent("a"), query) == names


async def test_an_exact_name_comes_first():
    async with searching(max_results=1) as host:
        host.tools.register(make_tool("weather_weather", description="weather"))
        assert await found(host, "weather") == ["weather"]


async def test_a_search_never_reveals_what_the_agent_cannot_see():
    async with searching() as host:
        host.tools.register(make_tool("radar", description="rain"), when=lambda step: step.model_selection)
        host.tools.register(make_tool("umbrella", description="rain"))
        host.tools.admit(lambda definition, step: definition.name != "umbrella")
        host.agent("other").tools.register(make_tool("gauge", description="rain"))
        agent = host.agent("a")
        agent.tools.restrict(deny=["weather"])
        for selection, names in (None, []), ("large", ["radar"]):
            async with agent.step("anthropic", model_selection=selection) as step:
                await step.run(reply(("search_tools", {"query": "rain"})))
            assert [each["name"] for each in step.batch.results[0].result.value] == names
        assert await offered(agent) == ["search_tools"]


async def test_a_search_follows_the_registry():
    async with searching() as host:
        assert await found(host, "snow") == []
        remove = host.tools.register(make_tool("plough", description="Clears snow."))
        assert await found(host, "snow") == ["plough"]
        assert host.tools.executable("plough", await host.tools.resolve())
        remove()
        assert await found(host, "snow") == []


async def test_finds_are_restored_from_the_events_of_a_session():
    async with searching() as host:
        agent = host.agent("a")
        await found(agent, "rain")
        events = list(agent.session.events)
    async with searching() as host:
        agent = host.agent("a")
        for event in events:
            await agent.session.append(event.type, event.data)
        assert await offered(agent) == ["search_tools", "weather"]


async def test_the_oldest_finds_make_way():
    async with searching(max_results=1, max_admitted=2) as host:
        agent = host.agent("a")
        for query in "rain", "invoice", "rain", "parcel":
            await found(agent, query)
        assert await offered(agent) == ["search_tools", "ship", "weather"]


async def test_read_spill_is_not_hidden():
    async with searching() as host:
        agent = host.agent("a")
        await agent.tools.call("weather", {"text": "x" * 60_000})
        assert await offered(agent) == ["read_spill", "search_tools"]


async def test_nothing_is_hidden_from_an_agent_that_cannot_search():
    async with searching() as host:
        agent = host.agent("a")
        agent.tools.restrict(allow=["weather"])
        async with agent.step("anthropic") as step:
            assert ([each["name"] for each in step.tools], step.system) == (["weather"], "")


async def test_without_its_extra_start_up_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tantivy", None)
    with pytest.raises(ConfigError, match=r"dsh-host\[search\]"):
        async with searching():
            pass


async def test_finds_are_admitted_after_older_events_have_been_let_go():
    async with searching() as host:
        agent = host.agent("a", keep_events=1)
        for query in ("rain", "invoice", "parcels", "http status"):
            (name,) = await found(agent, query)
            assert name in await offered(agent)
