"""What a session's events say about its steps and calls."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.results import (
    ToolErrorInfo,
    ToolExecutionFailure,
    ToolExecutionResult,
    ToolExecutionSuccess,
    ToolFailure,
)
from dsh_host.contract.storage import PendingApproval
from dsh_host.values.content import ContentBlock, UserMessage, text_of
from dsh_host.values.deserialize import from_json
from dsh_host.values.frozen import JsonValue

type Position = tuple[int, int]


@attrs.define
class LoggedCall:
    call: SessionEvent
    dispatched: bool = False
    result: SessionEvent | None = None


@attrs.define(eq=False)
class LoggedStep:
    """The events of one `(turn, step)`. A batch that was logged outside a step has no `reply`."""

    position: Position
    reply: JsonValue = None
    calls: dict[int, LoggedCall] = attrs.Factory(dict)
    """By the `seq` of their `tool/call`."""
    deferred: SessionEvent | None = None
    unredacted: JsonValue = None
    """The turn's messages as the model sent them, if the step began in this process."""

    @classmethod
    def of(cls, position: Position, events: Iterable[SessionEvent], unredacted: JsonValue) -> LoggedStep:
        step = cls(position, unredacted=unredacted)
        for event in events:
            step.note(event)
        return step

    @property
    def is_finished(self) -> bool:
        planned = len(self.reply["calls"]) if self.reply else 0
        return len(self.calls) >= planned and all(each.result for each in self.calls.values())

    def calls_by_id(self) -> dict[str, LoggedCall]:
        return {each.call.data["callId"]: each for each in self.calls.values()}

    def waiting(self) -> Sequence[JsonValue]:
        """The entries of `reply["calls"]` from the deferred one on."""
        if self.deferred is None:
            return []
        planned: list[JsonValue] = self.reply["calls"]
        return planned[[each["id"] for each in planned].index(self.deferred.data["callId"]) :]

    def note(self, event: SessionEvent) -> None:
        """Take in an event, if it is one of this step's."""
        if event.type not in _STEP_EVENTS or position_of(event) != self.position:
            return
        match event.type:
            case "tool/call":
                self.calls[event.seq] = LoggedCall(event)
            case "tool/dispatch":
                self.calls[event.data["callSeq"]].dispatched = True
            case "tool/result":
                self.calls[event.source_event_seqs[0]].result = event
            case "step/reply":
                self.reply = event.data
            case "approval/deferred":
                self.deferred = event
            case "step/resumed":
                self.deferred = None


_STEP_EVENTS = {
    "tool/call",
    "tool/dispatch",
    "tool/result",
    "step/reply",
    "approval/deferred",
    "step/resumed",
}


def position_of(event: SessionEvent) -> Position:
    return event.data["turn"], event.data["step"]


def read_steps(events: Iterable[SessionEvent]) -> list[LoggedStep]:
    steps: dict[Position, LoggedStep] = {}
    for event in events:
        if event.type in _STEP_EVENTS:
            position = position_of(event)
            if position not in steps:
                steps[position] = LoggedStep(position)
            steps[position].note(event)
    return list(steps.values())


def without_orphans(events: Sequence[SessionEvent]) -> Iterator[SessionEvent]:
    """All but the markers and results of calls that `keep_events` has let go."""
    for event in events:
        if event.type == "tool/dispatch" and event.data["callSeq"] < events[0].seq:
            continue
        if event.type == "tool/result" and event.source_event_seqs[0] < events[0].seq:
            continue
        yield event


def last_position(steps: Sequence[LoggedStep]) -> Position:
    """Where numbering goes on from: step 0 of a new turn, if the last step ended its own."""
    if not steps:
        return 1, 0
    last = max(steps, key=lambda step: step.position)
    concluded = any(each.result and each.result.data.get("concludesTurn") for each in last.calls.values())
    answered = last.reply is not None and not last.reply["calls"]
    return (last.position[0] + 1, 0) if concluded or answered else last.position


def logged_result(event: SessionEvent) -> ToolExecutionResult:
    """The result in a `tool/result` event. A value is never logged, so a success has None."""
    data, message = event.data, event.data["message"]
    content = from_json(Sequence[ContentBlock], message["content"])
    contexts = from_json(Sequence[UserMessage], data.get("additionalContexts", ()))
    if not message["isError"]:
        return ToolExecutionSuccess(
            None, content, data.get("meta"), contexts, data.get("concludesTurn", False)
        )
    error = ToolFailure(text_of(content).removeprefix("Error: "), from_json(ToolErrorInfo, data.get("error")))
    return ToolExecutionFailure(error, content, data.get("meta"), contexts)


def pending_approval(event: SessionEvent) -> PendingApproval:
    return from_json(PendingApproval, event.data)  # type: ignore[no-any-return]
