"""The node in the places where LangGraph's own would be."""

from types import SimpleNamespace

import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer

from adapters.frameworks import LangGraph
from adapters.workshop import Workshop, on_asyncio
from dsh_host import aio, sync
from dsh_host.adapters.langgraph import HostToolNode
from support import make_tool, plugin

REPLY = LangGraph.reply([("a", "t", '{"x": 1}')])


@pytest.fixture
def agent():
    with sync.open_host(tools=[make_tool()], autoload=False) as host:
        yield host.agent("main")


def test_invoke_keeps_order_and_barriers():
    shop = Workshop()
    script = LangGraph(shop.MIXED)
    with sync.open_host(tools=shop.tools, autoload=False) as host:
        script.graph(host.agent("main")).invoke({"messages": ["go"]})
    shop.assert_kept_barriers()
    assert script.requests[-1].results == [(id, id) for id in "abcde"]


@on_asyncio
async def test_invoke_with_an_async_agent_names_the_way_out():
    async with aio.open_host(autoload=False) as host:
        with pytest.raises(TypeError, match="use ainvoke"):
            HostToolNode(host.agent("main")).invoke([REPLY])


def test_the_state_may_be_a_list_a_mapping_or_an_object(agent):
    answer = [ToolMessage('{"x":1}', tool_call_id="a", name="t")]
    node = HostToolNode(agent, messages_key="chat")
    assert node.invoke([REPLY]) == answer
    assert node.invoke({"chat": [REPLY]}) == node.invoke(SimpleNamespace(chat=[REPLY])) == {"chat": answer}


@pytest.mark.parametrize(("state", "says"), [({}, 'no "messages"'), (REPLY.tool_calls, "not single calls")])
def test_a_state_with_no_reply_is_refused(agent, state, says):
    with pytest.raises(ValueError, match=says):
        HostToolNode(agent).invoke(state)


def test_a_call_that_a_reviewer_has_answered_does_not_run(agent):
    reply = LangGraph.reply([("a", "t", "{}"), ("b", "t", "{}")])
    results = HostToolNode(agent).invoke([reply, ToolMessage("refused", tool_call_id="a")])
    assert [each.tool_call_id for each in results] == ["b"]


def test_an_unknown_or_unadmitted_tool_gets_a_result(agent):
    agent.tools.register(make_tool("hidden"), when=lambda step: False)
    results = HostToolNode(agent).invoke([LangGraph.reply([("a", "nope", "{}"), ("b", "hidden", "{}")])])
    assert [(each.status, each.content[:19]) for each in results] == [("error", "Error: unknown tool")] * 2


def test_a_checkpoint_resumes_on_another_host_with_the_agent_from_the_config():
    shop, saver = Workshop(), InMemorySaver()
    script = LangGraph(shop.MIXED)
    for state, calls_so_far in (({"messages": ["go"]}, 0), (None, 5)):
        graph = script.graph(lambda config: config["configurable"]["agent"], saver, ["tools"])
        with sync.open_host(tools=shop.tools, autoload=False) as host:
            graph.invoke(state, {"configurable": {"thread_id": "1", "agent": host.agent("main")}})
        assert len(shop.trace) == 2 * calls_so_far
    shop.assert_kept_barriers()


def test_live_events_can_join_the_graphs_custom_stream(agent):
    graph = LangGraph([("a", "t", "{}")]).graph(agent, on_event=lambda event: get_stream_writer()(event))
    events = graph.stream({"messages": ["go"]}, stream_mode="custom")
    assert [type(each).__name__ for each in events] == ["CallStarted", "CallFinished"]


@on_asyncio
async def test_a_bound_model_streams_with_the_tools_and_the_prompt_text():
    def set_up(context):
        context.prompt("Theirs.")

    with sync.open_host(tools=[make_tool()], plugins=[plugin(host_setup=set_up)], autoload=False) as host:
        script = LangGraph()
        script.model.messages = iter(["a b", "c d"])
        model = HostToolNode(host.agent("main")).bind_model(script.model)
        assert [each.content for each in model.stream("go")] == ["a", " ", "b"]
        assert [each.content async for each in model.astream("go")] == ["c", " ", "d"]
    assert [(list(each.tools), each.system) for each in script.requests] == [(["t"], "Theirs.")] * 2


def test_results_are_in_the_graphs_stream_of_messages(agent):
    script = LangGraph([("a", "t", "{}")])
    script.model.disable_streaming = True  # the fake model cannot stream calls
    streamed = script.graph(agent).stream({"messages": ["go"]}, stream_mode="messages")
    assert [(each.type, about["langgraph_node"]) for each, about in streamed] == [
        ("ai", "model"),
        ("tool", "tools"),
        ("ai", "model"),
    ]


def test_invoke_with_a_list_of_tools_asks_for_an_agent():
    with pytest.raises(TypeError, match=r"expected an agent, from host.agent\(id\), not list"):
        HostToolNode([]).invoke([REPLY])
