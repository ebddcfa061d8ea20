"""Each framework's own loop, on its own scripted model.

A reply is a list of `(id, name, argument text)`. After the last one the model says "done".
"""

import base64
from dataclasses import dataclass, field

import agents
import agents.testing
import pydantic_ai
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import default_tool_parser
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai.models.function import FunctionModel

from dsh_host.adapters.langgraph import HostToolNode
from dsh_host.adapters.openai_agents import HostAgent
from dsh_host.adapters.pydantic_ai import HostToolset


@dataclass
class Request:
    """What the model was sent."""

    tools: dict
    system: str
    results: list = field(default_factory=list)
    """The id and the content of each result."""
    failed: list = field(default_factory=list)
    user: list = field(default_factory=list)

    def text(self, call_id):
        (content,) = [content for id, content in self.results if id == call_id]
        return content


class PydanticAI:
    name = "pydantic-ai"

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []
        self.model = FunctionModel(self._reply)

    async def _reply(self, messages, info):
        tools = {each.name: each.parameters_json_schema for each in info.function_tools}
        self.requests.append(request := Request(tools, info.instructions or ""))
        for part in (part for message in messages for part in message.parts):
            if isinstance(part, pydantic_ai.ToolReturnPart):
                request.results.append((part.tool_call_id, self._plain(part.content)))
                request.failed += [part.tool_call_id] if part.outcome == "failed" else []
            elif isinstance(part, pydantic_ai.UserPromptPart):
                request.user += [part.content] if isinstance(part.content, str) else self._plain(part.content)
        calls = self.replies.pop(0) if self.replies else []
        parts = [pydantic_ai.ToolCallPart(name, text, id) for id, name, text in calls]
        return pydantic_ai.ModelResponse(parts or [pydantic_ai.TextPart("done")])

    def _plain(self, content):
        if isinstance(content, list):
            return [self._plain(each) for each in content]
        return (
            (content.media_type, content.data) if isinstance(content, pydantic_ai.BinaryContent) else content
        )

    async def run(self, agent, **options):
        toolset = HostToolset(agent, **options)
        return (
            await pydantic_ai.Agent(self.model, instructions="Mine.").run("go", toolsets=[toolset])
        ).output


class OpenAIAgents:
    name = "openai-agents"

    def __init__(self, *replies):
        call = agents.testing.function_call
        steps = [[call(name, text, call_id=id) for id, name, text in reply] for reply in replies]
        self.model = agents.testing.ScriptedModel([*steps, [agents.testing.assistant_message("done")]])

    @property
    def requests(self):
        return [self._request(each) for each in self.model.calls]

    def _request(self, call):
        request = Request(
            {each.name: each.params_json_schema for each in call.tools}, call.system_instructions
        )
        for item in call.input:
            if item.get("type") == "function_call_output":
                request.results.append((item["call_id"], self._plain(item["output"])))
        return request

    def _plain(self, content):
        if isinstance(content, str):
            return content
        return [
            each.get("text") or self._decoded(each.get("image_url") or each["file_data"]) for each in content
        ]

    def _decoded(self, url):
        media_type, data = url.removeprefix("data:").split(";base64,")
        return media_type, base64.b64decode(data)

    def agent(self, agent, **options):
        return HostAgent(name="test", instructions="Mine.", model=self.model, tools_from=agent, **options)

    async def run(self, agent, **options):
        return (await agents.Runner.run(self.agent(agent, **options), "go")).final_output


class _ChatModel(GenericFakeChatModel):
    seen: object

    def bind_tools(self, tools, **options):
        return self.bind(tools=tools, **options)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.seen(messages, options.get("tools", ()))
        return super()._generate(messages, stop, run_manager)


class LangGraph:
    name = "langgraph"

    def __init__(self, *replies):
        self.requests = []
        self.model = _ChatModel(messages=iter([*map(self.reply, replies), "done"]), seen=self._see)

    @staticmethod
    def reply(calls):
        raw = [{"id": id, "function": {"name": name, "arguments": text}} for id, name, text in calls]
        valid, invalid = default_tool_parser(raw)
        return AIMessage("", tool_calls=valid, invalid_tool_calls=invalid)

    def _see(self, messages, tools):
        system = "\n\n".join(each.content for each in messages[:2] if isinstance(each, SystemMessage))
        request = Request(
            {each["function"]["name"]: each["function"]["parameters"] for each in tools}, system
        )
        self.requests.append(request)
        for each in messages:
            if isinstance(each, ToolMessage):
                request.results.append((each.tool_call_id, self._plain(each)))
                request.failed += [each.tool_call_id] if each.status == "error" else []
            elif isinstance(each, HumanMessage):
                request.user.append(self._plain(each))

    def _plain(self, message):
        if isinstance(message.content, str):
            return message.content
        blocks = message.content_blocks
        return [each.get("text") or (each["mime_type"], base64.b64decode(each["base64"])) for each in blocks]

    def graph(self, agent, checkpointer=None, interrupt_before=None, **options):
        tools = HostToolNode(agent, **options)
        model = (
            (lambda state: [SystemMessage("Mine."), *state["messages"]])
            | tools.bind_model(self.model)
            | (lambda reply: {"messages": [reply]})
        )
        graph = StateGraph(MessagesState).add_node("model", model).add_node(tools)
        graph.add_edge(START, "model").add_conditional_edges("model", tools.condition)
        return graph.add_edge("tools", "model").compile(checkpointer, interrupt_before=interrupt_before)

    async def run(self, agent, **options):
        return (await self.graph(agent, **options).ainvoke({"messages": ["go"]}))["messages"][-1].content
