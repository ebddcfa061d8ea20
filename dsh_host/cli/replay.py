"""A session's calls, rebuilt from its events alone."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import attrs

from dsh_host import (
    ContentBlock,
    GenericCallView,
    JsonValue,
    PendingApproval,
    SessionError,
    SessionEvent,
    ToolCallView,
    ToolResultView,
    Verdict,
)
from dsh_host.cli.draw.cards import FinishedCall
from dsh_host.session.history import Position, pending_approval, position_of
from dsh_host.values.content import checked_content
from dsh_host.values.deserialize import from_json
from dsh_host.values.errors import describe_exception
from dsh_host.values.text import parse_json


@attrs.define
class ReplayedCall:
    """A call that is only in the model's turn has not `started`. A nested one has no `position`."""

    id: str
    name: str
    card: ToolCallView
    position: Position | None
    started: datetime | None = None
    dispatched: datetime | None = None
    ended: datetime | None = None
    finished: FinishedCall | None = None
    request: PendingApproval | None = None
    answered_by: str | None = None
    nested: list[ReplayedCall] = attrs.Factory(list)


def replay(events: Iterable[SessionEvent]) -> list[ReplayedCall]:
    """The outermost calls, in order. Raises `SessionError`."""
    reader = _Reader()
    for event in events:
        try:
            reader.take(event)
        except Exception as error:  # a store checks the outline of an event, and not its cards or times
            cause = describe_exception(error)
            raise SessionError(f"event {event.seq} ({event.type}) is damaged: {cause}") from error
    return reader.calls


class _Reader:
    def __init__(self) -> None:
        self.calls: list[ReplayedCall] = []
        self._planned: dict[tuple[Position, str], ReplayedCall] = {}
        self._by_seq: dict[int, ReplayedCall] = {}
        self._by_id: dict[str, ReplayedCall] = {}
        """Ids may repeat from step to step, so this holds the latest."""
        self._by_ask: dict[str, ReplayedCall | None] = {}

    def take(self, event: SessionEvent) -> None:
        data = event.data
        match event.type:
            case "step/reply":
                for each in data["calls"]:
                    call = self._add(each["id"], each["name"], position_of(event))
                    self._planned[position_of(event), call.id] = call
            case "tool/call":
                planned = self._planned.pop((position_of(event), data["callId"]), None)
                call = planned or self._add(data["callId"], data["name"], position_of(event))
                self._start(call, event, data.get("repairedArguments") or _parsed(data["arguments"]))
            case "tool/dispatch":
                self._by_seq[data["callSeq"]].dispatched = _time(event)
            case "tool/result":
                _finish(self._by_seq[event.source_event_seqs[0]], event, data["message"])
            case "tool/ptc-dispatch-start":
                parent = self._by_id.get(data["parentCallId"])
                call = self._add(data["subCallId"], data["name"], None, parent)
                self._start(call, event, data["arguments"])
            case "tool/ptc-dispatch":
                _finish(self._by_id[data["subCallId"]], event, data)
            case "approval/asked":  # a call outside a step asks without being logged
                self._by_ask[data["id"]] = self._by_id.get(data["callId"])
            case "approval/decided":
                if (asked := self._by_ask[data["id"]]) is not None:
                    asked.answered_by = data.get("by")
            case "approval/deferred":
                self._by_id[data["callId"]].request = pending_approval(event)
            case "step/resumed":
                for call in reversed(self.calls):
                    if call.request and call.position == position_of(event):
                        call.request = None
                        break

    def _add(
        self, id: str, name: str, position: Position | None, parent: ReplayedCall | None = None
    ) -> ReplayedCall:
        call = ReplayedCall(id, name, GenericCallView(name), position)
        (parent.nested if parent else self.calls).append(call)
        return call

    def _start(self, call: ReplayedCall, event: SessionEvent, arguments: JsonValue) -> None:
        stored = from_json(ToolCallView, event.data.get("card"))
        call.card, call.started = stored or GenericCallView(call.name, raw_input=arguments), _time(event)
        self._by_seq[event.seq] = self._by_id[call.id] = call


def _finish(call: ReplayedCall, event: SessionEvent, outcome: JsonValue) -> None:
    verdicts = list(from_json(Sequence[Verdict], event.data.get("verdicts") or ()))
    for index, each in enumerate(verdicts):
        if each.stage == "approval" and call.answered_by:
            who = f"{call.answered_by} through {each.plugin}" if each.plugin else call.answered_by
            verdicts[index] = attrs.evolve(each, plugin=who)
    content = checked_content(from_json(Sequence[ContentBlock], outcome["content"]))
    card = from_json(ToolResultView, event.data.get("card"))
    call.finished = FinishedCall(call.name, call.card, card, content, outcome["isError"] is True, verdicts)
    call.ended = _time(event)


def _time(event: SessionEvent) -> datetime:
    return datetime.fromtimestamp(event.time / 1000, UTC).astimezone()


def _parsed(arguments: str) -> JsonValue:
    try:
        return parse_json(arguments)
    except ValueError, RecursionError:
        return arguments
