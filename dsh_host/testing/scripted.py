"""A user and a model who follow a script."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, get_args

import attrs

from dsh_host.contract.decisions import Answer, ApprovalOutcome
from dsh_host.contract.executions import ApprovalRequest
from dsh_host.contract.hookspecs import Next, hookimpl
from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.host.agent import Agent
from dsh_host.values.content import UserMessage
from dsh_host.values.text import dump_json
from dsh_host.wire.formats import FormatName, WireNames

type CallLike = ToolCall | tuple[str, object]
"""A `ToolCall`, or a tool's name and its arguments."""
type Turn = str | Sequence[CallLike] | Callable[[list[PlayedStep]], str | Sequence[CallLike]]


class ScriptedApprover:
    """A plugin that gives the queued answers in turn. With none left, it leaves the ask to others."""

    name = "scripted-approver"

    def __init__(self, *answers: ApprovalOutcome | Answer) -> None:
        self._answers = deque[ApprovalOutcome | Answer]()
        self.requests: list[ApprovalRequest] = []
        self.answer(*answers)

    def answer(self, *answers: ApprovalOutcome | Answer) -> None:
        """Queue more answers."""
        outcomes = get_args(ApprovalOutcome.__value__)
        for each in answers:  # the host would take a wrong one for a refusal, and a test of that would pass
            if (each.outcome if isinstance(each, Answer) else each) not in outcomes:
                raise ValueError(f"{each!r} is not an answer: use one of {', '.join(outcomes)}")
        self._answers.extend(answers)

    @hookimpl(trylast=True)
    async def approval_request(
        self, request: ApprovalRequest, call_next: Next[ApprovalOutcome | Answer]
    ) -> ApprovalOutcome | Answer:
        self.requests.append(request)
        return self._answers.popleft() if self._answers else await call_next()


@attrs.frozen
class PlayedStep:
    """What the model was shown in one step, and what came of its reply."""

    tool_names: list[str]
    system: str
    results: list[ToolExecutionResult]
    contexts: list[UserMessage]
    messages: list[dict[str, Any]]


def as_calls(calls: Sequence[CallLike], prefix: str) -> list[ToolCall]:
    for call in calls:
        if not (isinstance(call, ToolCall) or (isinstance(call, tuple) and len(call) == 2)):
            raise TypeError(f'a call is a ToolCall or a pair such as ("name", {{"key": 1}}), not {call!r}')
    return [
        call if isinstance(call, ToolCall) else ToolCall(f"{prefix}{number}", *call)
        for number, call in enumerate(calls, 1)
    ]


async def play(agent: Agent, *turns: Turn, format: FormatName = "anthropic") -> list[PlayedStep]:
    """Take one real step for each turn: a list of calls, a text, or a function of the steps so far."""
    played: list[PlayedStep] = []
    for number, turn in enumerate(turns, 1):
        async with agent.step(format) as step:
            names = sorted(each.name for each in agent.tools.describe(step.tool_set).schemas)
            system, _ = step.system, step.tools  # a tool that cannot be declared fails here, as in earnest
            said = turn(played) if callable(turn) else turn
            if isinstance(said, str):
                await step.run(_text_reply(format, said))
            else:
                await step.run(_reply(format, as_calls(said, f"step{number}_")))
        assert step.batch is not None
        results = [each.result for each in step.batch.results]
        played.append(PlayedStep(names, system, results, list(step.batch.additional_contexts), step.messages))
    return played


def _text_reply(format: FormatName, text: str) -> object:
    if format == "gemini":
        return {"role": "model", "parts": [{"text": text}]}
    if format == "openai-responses":
        return [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
    return {"role": "assistant", "content": text}


def _reply(format: FormatName, calls: list[ToolCall]) -> object:
    to_wire = WireNames(call.name for call in calls).to_wire
    entries = [_entry(format, call.id, to_wire(call.name), call.arguments) for call in calls]
    match format:
        case "anthropic":
            return {"role": "assistant", "content": entries}
        case "gemini":
            return {"role": "model", "parts": entries}
        case "openai-chat":
            return {"role": "assistant", "tool_calls": entries}
    return entries


def _entry(format: FormatName, id: str, name: str, arguments: Any) -> dict[str, Any]:
    text = arguments if isinstance(arguments, str) else dump_json(arguments)
    match format:
        case "anthropic":
            return {"type": "tool_use", "id": id, "name": name, "input": arguments}
        case "gemini":
            return {"functionCall": {"id": id, "name": name, "args": arguments}}
        case "openai-chat":
            return {"type": "function", "id": id, "function": {"name": name, "arguments": text}}
    return {"type": "function_call", "call_id": id, "name": name, "arguments": text}
