"""What must hold of every batch that passes through a plugin's executor."""

from collections.abc import Awaitable, Sequence

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.results import ToolBatchExecutionError, ToolBatchResult, ToolCall
from dsh_host.host.agent import Agent
from dsh_host.testing.conformance.judge import Judge, brief, raised
from dsh_host.testing.conformance.probes import Probes
from dsh_host.testing.conformance.rules import RULES

EXECUTOR = "executor"
EXECUTOR_RULES = [rule for rule in RULES if rule.startswith("executor-")]


async def judged_batch(
    pending: Awaitable[ToolBatchResult],
    calls: Sequence[ToolCall],
    agent: Agent | None,
    probes: Probes,
    judge: Judge,
) -> ToolBatchResult | None:
    events = agent.session.events if agent else []
    first_event, first_result, first_run = len(events), len(probes.results), len(probes.runs)
    try:
        with judge.running(EXECUTOR):
            batch = await pending
    except ToolBatchExecutionError as error:
        judge.record("executor-answers-in-order", EXECUTOR, raised(error.cause))
        return None
    finally:
        if not all(run.through_pipeline for run in probes.runs[first_run:]):
            judge.record("executor-keeps-policy", EXECUTOR, "it ran a body itself, outside the pipeline")
    observed = [(execution.call_id, result) for execution, result in probes.results[first_result:]]
    invented = [each for each in batch.results if (each.call_id, each.result) not in observed]
    fault = f"it answered {brief(invented[0].result)}, which no policy or observer saw" if invented else None
    judge.record("executor-answers-in-order", EXECUTOR, fault)
    if agent and not invented:
        judge.record("executor-logs", EXECUTOR, _log_fault(events[first_event:], calls))
    return batch


def _log_fault(events: Sequence[SessionEvent], calls: Sequence[ToolCall]) -> str | None:
    """A session with a result for a call that the model never made cannot be sent back to it."""
    ids = [call.id for call in calls]
    begun = [each for each in events if each.type == "tool/call"]
    step = next((each.data["step"] for each in begun if each.data["callId"] in ids), None)
    logged = {
        "tool/call": [each.data["callId"] for each in begun if each.data["step"] == step],
        "tool/result": [
            each.data["message"]["toolCallId"]
            for each in events
            if each.type == "tool/result" and each.data["step"] == step
        ],
    }
    faults = (
        f"the calls {brief(ids)} left {type} events for {brief(found)}"
        for type, found in logged.items()
        if sorted(found) != sorted(ids)
    )
    return next(faults, None)
