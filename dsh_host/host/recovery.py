"""Finishing the steps that a crash, or a deferred approval, left unfinished."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from dsh_host.contract.decisions import Answer
from dsh_host.contract.executions import ToolActivationContext
from dsh_host.contract.results import ToolCall
from dsh_host.contract.storage import ApprovalPending, LoggedTurn, PendingApproval, SessionError
from dsh_host.dispatch.approval import as_answer
from dsh_host.dispatch.journal import log_result
from dsh_host.dispatch.outcomes import unanswered
from dsh_host.dispatch.step_state import StepState
from dsh_host.dispatch.steps import run_step
from dsh_host.host.replies import current_pins, messages_of, turn_of
from dsh_host.registry import admission
from dsh_host.session.history import (
    LoggedStep,
    logged_result,
    pending_approval,
    position_of,
    read_steps,
    without_orphans,
)
from dsh_host.session.log import Session
from dsh_host.values.content import checked_content, checked_messages
from dsh_host.values.deserialize import from_json
from dsh_host.values.errors import ToolError, ToolNotFoundError, describe_exception
from dsh_host.values.frozen import FrozenDict, JsonValue, freeze
from dsh_host.values.text import dump_json
from dsh_host.wire.formats import ModelTurn

if TYPE_CHECKING:
    from dsh_host.host.agent import Agent


async def recover(
    agent: Agent, given: Mapping[str, object], context: ToolActivationContext
) -> list[dict[str, Any]]:
    """Claim the session and finish its steps. Returns their messages, or raises `ApprovalPending`."""
    session = agent.session
    await session.load()
    for step in session.unfinished:
        with _reading(step):
            _check_fit(step)
            _earlier_refusals(session, step)
            _check_pins(agent, step)
    answers = _checked_answers(given, session.unfinished)
    if session.saver is not None:
        await session.saver.flush()
    messages: list[dict[str, Any]] = []
    for step in session.unfinished[:]:
        if step not in session.unfinished:  # another task has taken it
            continue
        _close_lost_calls(session, step)
        if step.deferred is None or step.deferred.data["callId"] in answers:
            session.unfinished.remove(step)
            if step.deferred is not None:
                await _continue(agent, step, answers, context)
            if step.is_finished:
                messages += [message for part in messages_of(step) for message in part]
    if session.saver is not None:
        await session.saver.flush()
    if agent.pending:
        raise ApprovalPending(agent.pending)
    return messages


def pending_in(session: Session) -> list[PendingApproval]:
    requests = []
    for step in session.unfinished:
        if step.deferred is not None:
            with _reading(step):
                requests.append(pending_approval(step.deferred))
    return requests


def history_of(session: Session) -> list[LoggedTurn]:
    turns = []
    for step in read_steps(without_orphans(session.events)):
        if step.reply and step.is_finished:
            with _reading(step):
                turns.append(LoggedTurn(step.reply["format"], *messages_of(step)))
    return turns


def repeats_unfinished(agent: Agent, turn: ModelTurn) -> bool:
    """Whether `turn` makes the very calls of an unfinished step, whose results its model cannot have seen."""
    for step in agent.session.unfinished:
        with _reading(step):
            if step.reply and len(step.reply["calls"]) == len(turn.calls):
                pairs = zip(step.reply["calls"], turn_of(step).calls, turn.calls, strict=True)
                if all(
                    then.name == now.name
                    and (then.arguments == now.arguments or planned.get("barred") == "redacted")
                    for planned, then, now in pairs
                ):
                    return True
    return False


@contextmanager
def _reading(step: LoggedStep) -> Iterator[None]:
    """A store checks the outline of each event, and not all that is inside."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        turn, number = step.position
        cause = describe_exception(error)
        raise SessionError(f"the stored step {number} of turn {turn} is damaged: {cause}") from error


def _check_fit(step: LoggedStep) -> None:
    """Read all that recovery will, so that damage stops it before anything is written or run."""
    for result in (logged_result(each.result) for each in step.calls.values() if each.result):
        checked_content(result.content)
        checked_messages(result.additional_contexts)
    if step.deferred is not None:
        pending_approval(step.deferred)
        calls = step.calls_by_id()
        if any(call.dispatched or call.result for each in step.waiting() if (call := calls.get(each["id"]))):
            raise ValueError("a call that waits for approval has begun")
    if step.reply is not None:
        ids, turn = [each["id"] for each in step.reply["calls"]], turn_of(step)
        # A call that came with no id goes by the one in the log, however that was made up.
        if not len(ids) == len(set(ids)) == len(turn.calls) or any(
            id != sent.id and sent.id in entry.values()
            for id, sent, entry in zip(ids, turn.calls, turn.entries, strict=True)
        ):
            raise ValueError("its list of calls does not match the model's turn")
        if not step.calls_by_id().keys() <= set(ids):
            raise ValueError("it has a call that is not in the model's turn")


def _checked_answers(given: Mapping[str, object], steps: Sequence[LoggedStep]) -> dict[str, Answer]:
    waiting = [each["id"] for step in steps for each in step.waiting()]
    answers = {}
    for id, answer in given.items():
        if id not in waiting:
            known = ", ".join(map(dump_json, waiting)) or "none"
            raise SessionError(f"call {dump_json(id)} is not waiting for approval; waiting: {known}")
        if waiting.count(id) > 1:
            raise SessionError(
                f"two steps each have a waiting call {dump_json(id)}, so the answer is ambiguous"
            )
        if (checked := as_answer(answer)) is None:
            raise ValueError(
                f'the answer for call {dump_json(id)} must be "allowed-once", "rejected" or an Answer'
            )
        if checked.outcome != "deferred":
            answers[id] = checked
    for step in steps:
        ids = [each["id"] for each in step.waiting()]
        if (early := answers.keys() & ids) and ids[0] not in answers:
            raise SessionError(
                f"call {dump_json(min(early))} waits behind call {dump_json(ids[0])}: answer that one too"
            )
    return answers


def _check_pins(agent: Agent, step: LoggedStep) -> None:
    if step.reply is None:
        return
    then, now = step.reply.get("pins", {}), current_pins(agent)
    for name in then | now:
        before, after = then.get(name, {}), now.get(name, {})
        if before.get("sha256") != after.get("sha256"):
            raise SessionError(
                f"the unfinished step began with {name} {before.get('shown', 'unset')}, and now it is "
                f"{after.get('shown', 'unset')}: resume with the settings that it began with"
            )


def _close_lost_calls(session: Session, step: LoggedStep) -> None:
    """Answer each call that has no result, except those that wait for approval."""
    waiting, turn, number = {each["id"] for each in step.waiting()}, *step.position

    def close(call_id: str, call_seq: int, dispatched: bool) -> None:
        step.note(log_result(session, step.position, call_id, unanswered(dispatched), call_seq))

    for seq, logged in step.calls.items():
        if logged.result is None and logged.call.data["callId"] not in waiting:
            close(logged.call.data["callId"], seq, logged.dispatched)
    if step.reply is None:
        return
    met = waiting | step.calls_by_id().keys()
    for planned, sent in zip(step.reply["calls"], turn_of(step).calls, strict=True):
        if planned["id"] not in met:
            text = sent.arguments if isinstance(sent.arguments, str) else dump_json(sent.arguments)
            data = FrozenDict(
                turn=turn, step=number, callId=planned["id"], name=planned["name"], arguments=text
            )
            step.note(event := session.record("tool/call", data))
            close(planned["id"], event.seq, dispatched=False)


async def _continue(
    agent: Agent, step: LoggedStep, answers: Mapping[str, Answer], context: ToolActivationContext
) -> None:
    """Run the waiting calls, through policy and guards again."""
    session, waiting = agent.session, step.waiting()
    answers = _earlier_refusals(session, step) | dict(answers)
    state, resumed = _state_for(step, answers), _resumed(agent, step, answers)
    sent = turn_of(step).calls[-len(waiting) :]
    calls = [
        ToolCall(each["id"], each["name"], call.arguments) for each, call in zip(waiting, sent, strict=True)
    ]
    session.taps[state] = []
    try:
        admitted = await admission.resolve(agent._scope, context)
        try:
            batch = agent._dispatcher.new_batch(context.signal, admitted, step.position)
            session.record("step/resumed", resumed)
            await run_step(batch, state, calls)
        except ApprovalPending:
            if not state.was_deferred:
                raise
        finally:
            admitted.dispose()
    finally:
        for event in session.taps.pop(state):
            step.note(event)
        if not step.is_finished:
            session.unfinished.append(step)
    if any(each.result and logged_result(each.result).concludes_turn for each in step.calls.values()):
        agent.end_turn()


def _resumed(agent: Agent, step: LoggedStep, answers: Mapping[str, Answer]) -> JsonValue:
    """The step may be deferred again before it reaches a refused call, so such refusals are logged."""
    data: dict[str, Any] = {"turn": step.position[0], "step": step.position[1]}
    refused = {}
    for each in step.waiting()[1:]:
        if (answer := answers.get(each["id"])) and answer.outcome != "allowed-once":
            members = {"outcome": answer.outcome, "by": answer.by, "message": agent._redact(answer.message)}
            refused[each["id"]] = {key: text for key, text in members.items() if text is not None}
    return freeze(data | {"refused": refused} if refused else data)


def _earlier_refusals(session: Session, step: LoggedStep) -> dict[str, Answer]:
    for event in reversed(session.of_type("step/resumed")):
        if position_of(event) == step.position:
            return {id: from_json(Answer, each) for id, each in event.data.get("refused", {}).items()}
    return {}


def _state_for(step: LoggedStep, answers: Mapping[str, Answer]) -> StepState:
    assert step.deferred is not None
    state, asked = StepState(), step.deferred.data
    state.answers = answers
    state.logged_at = {id: each.call.seq for id, each in step.calls_by_id().items()}
    if not asked.get("redacted"):
        state.asked_about = {asked["callId"]: asked["arguments"]}
    refusals: dict[str, ToolError] = {}
    for each in step.waiting():
        if each.get("barred") == "not admitted":
            refusals[each["id"]] = ToolNotFoundError(each["name"])
        elif step.unredacted is None and (
            each.get("barred") or (asked.get("redacted") and each["id"] == asked["callId"])
        ):
            refusals[each["id"]] = ToolError(
                "this call did not run, because its arguments were redacted in the log: make it again",
                "TOOL_NOT_STARTED",
            )
    state.refusals = refusals
    return state
