"""A model's turn in the log, and the messages that a logged step comes to."""

from typing import TYPE_CHECKING, Any
lazy import hashlib

from dsh_host.contract.results import ToolCall
from dsh_host.dispatch.redaction import Redaction
from dsh_host.registry.view import View
from dsh_host.session.history import LoggedStep, Position, logged_result
from dsh_host.values.frozen import JsonValue, freeze, thaw
from dsh_host.values.text import dump_json, parse_json
from dsh_host.wire.formats import ModelTurn, WireFormat, get_format

if TYPE_CHECKING:
    from dsh_host.host.agent import Agent

_ARGUMENT_KEYS = ("arguments", "input", "args")
_STRUCTURAL_KEYS = (
    "id",
    "call_id",
    "type",
    "role",
    "name",
    "signature",
    "thoughtSignature",
    "encrypted_content",
)


def log_reply(
    agent: Agent, position: Position, wire: WireFormat, turn: ModelTurn, calls: list[ToolCall], admitted: View
) -> None:
    """`calls` are the turn's, under their registered names."""
    messages, planned = turn.messages, [{"id": each.id, "name": each.name} for each in calls]
    if redactors := agent._scope.policy.redactors:
        messages = _redacted(messages, Redaction(redactors))
        for entry, sent, logged in zip(planned, turn.calls, wire.read(messages).calls, strict=True):
            if logged.arguments != sent.arguments:
                entry["barred"] = "redacted"
    for entry in planned:
        if entry["name"] in agent._scope.layered and entry["name"] not in admitted.registrations:
            entry["barred"] = "not admitted"
    data: dict[str, Any] = {
        "turn": position[0],
        "step": position[1],
        "format": wire.name,
        "messages": messages,
        "calls": planned,
    }
    if pins := current_pins(agent):
        data["pins"] = pins
    agent.session.record("step/reply", freeze(data, 256))


def current_pins(agent: Agent) -> dict[str, dict[str, str]]:
    """A pinned value may come from the environment, so it is compared by digest and shown scrubbed."""
    return {
        name: {
            "sha256": hashlib.sha256(value.encode("utf-8", "surrogatepass")).hexdigest(),
            "shown": agent._redact(agent._runtime.scrub(value)),
        }
        for name, value in (rule.function() for rule in agent._scope.policy.pins)
    }


def _redacted(value: JsonValue, redaction: Redaction) -> JsonValue:
    """Redact a turn's text and arguments, and spare what makes it a turn."""
    if isinstance(value, list):
        return [_redacted(member, redaction) for member in value]
    if not isinstance(value, dict):
        return redaction.text(value) if isinstance(value, str) else value
    copy = dict(value)
    for key, member in value.items():
        if key in _ARGUMENT_KEYS:
            copy[key] = _redacted_arguments(member, redaction)
        elif key not in _STRUCTURAL_KEYS:
            copy[key] = _redacted(member, redaction)
    return copy


def _redacted_arguments(arguments: JsonValue, redaction: Redaction) -> JsonValue:
    if not isinstance(arguments, str):
        return thaw(redaction.json(arguments))
    try:  # JSON text can spell a secret with escapes
        parsed = parse_json(arguments)
    except ValueError:
        return redaction.text(arguments)
    clean = redaction.json(parsed)
    return redaction.text(arguments) if clean == parsed else dump_json(clean)


def turn_of(step: LoggedStep) -> ModelTurn:
    return get_format(step.reply["format"]).read(thaw(step.unredacted or step.reply["messages"]))


def messages_of(step: LoggedStep) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The model's turn, and then the results, of a finished step."""
    if step.reply is None:
        return [], []
    turn, calls = turn_of(step), step.calls_by_id()
    events = [calls[each["id"]].result for each in step.reply["calls"]]
    results = [logged_result(event) for event in events if event is not None]
    contexts = [message for result in results for message in result.additional_contexts]
    return turn.messages, get_format(step.reply["format"]).answer(turn, results, contexts)
