"""Finishing the steps that a crash, or a deferred approval, left unfinished."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dsh_host.contract.decisions import Answer
from dsh_host.contract.executions import ToolActivationContext
from dsh_host.contract.results import ToolCall
from dsh_host.contract.storage import ApprovalPending, SessionError
from dsh_host.dispatch.approval import as_answer
from dsh_host.dispatch.journal import log_result
from dsh_host.dispatch.outcomes import unanswered
from dsh_host.dispatch.step_state import StepState
from dsh_host.dispatch.steps import run_step
from dsh_host.host.replies import current_pins, messages_of, turn_of
from dsh_host.registry import admission
from dsh_host.session.history import LoggedStep, logged_result
from dsh_host.session.log import Session
from dsh_host.values.errors import ToolError, ToolNotFoundError
from dsh_host.values.frozen import FrozenDict
from dsh_host.values.text import dump_json

if TYPE_CHECKING:
    from dsh_host.host.agent import Agent


async def recover(
    agent: Agent, given: Mapping[str, object], context: ToolActivationContext
) -> list[dict[str, Any]]:
    """Claim the session and finish its steps. Returns their messages, or raises `ApprovalPending`."""
    session = agent.session
    await session.load()
    answers = _checked_answers(given, session.unfinished)
    for step in session.unfinished:
        _check_pins(agent, step)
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
    session, waiting, state = agent.session, step.waiting(), _state_for(step, answers)
    sent = turn_of(step).calls[-len(waiting) :]
    calls = [
        ToolCall(each["id"], each["name"], call.arguments) for each, call in zip(waiting, sent, strict=True)
    ]
    session.taps[state] = []
    try:
        admitted = await admission.resolve(agent._scope, context)
        try:
            batch = agent._dispatcher.new_batch(context.signal, admitted, step.position)
            session.record("step/resumed", FrozenDict(turn=step.position[0], step=step.position[1]))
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
