"""May this call run? Pre-execute listeners, then approval, then guards."""

from functools import partial

from dsh_host.contract.decisions import Allow, Ask, Cancel, Deny, PreToolDecision
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.results import ToolExecutionFailure
from dsh_host.dispatch.approval import seek_approval
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.faults import wrong_answer
from dsh_host.dispatch.outcomes import aborted, checked_info, failure
from dsh_host.registry.policy import Rule, Rules

_ALLOW = Allow()


class _Deliberation:
    """One run of the pre-execute chain, which remembers whose decision each one was."""

    __slots__ = ("authors", "call")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.authors: list[tuple[PreToolDecision, str | None]] = []

    async def decide(self, index: int = 0) -> PreToolDecision:
        call = self.call
        listeners = call.policy.tools_pre_execute
        if index == len(listeners):
            return self._tools_own_answer()
        rule = listeners[index]
        decision: PreToolDecision = await rule.function(call.view(), partial(self.decide, index + 1))
        if not isinstance(decision, Allow):
            if not _is_well_formed(decision):
                raise wrong_answer(
                    call, "tools_pre_execute", rule, decision, "a valid Allow, Deny, Cancel or Ask"
                )
            if not any(decision is known for known, _ in self.authors):
                self._note(decision, rule.plugin)
        return decision

    def author(self, decision: PreToolDecision) -> str | None:
        return next(plugin for known, plugin in self.authors if known is decision)

    def _tools_own_answer(self) -> PreToolDecision:
        call, tool = self.call, self.call.registration
        assert tool is not None
        if not (
            tool.needs_approval(call.arguments) if callable(tool.needs_approval) else tool.needs_approval
        ):
            return _ALLOW
        for waiver in call.policy.waivers:
            if waiver.function(call.view()) is True:
                return _ALLOW
        ask = Ask(rule="needs_approval")
        self._note(ask, tool.plugin)
        return ask

    def _note(self, decision: Deny | Ask | Cancel, plugin: str | None) -> None:
        self.authors.append((decision, plugin))
        self.call.note("pre-execute", plugin, decision.json_tags["kind"], getattr(decision, "rule", None))


def _is_well_formed(decision: object) -> bool:
    if isinstance(decision, Deny):
        return isinstance(decision.reason, str) and isinstance(decision.rule, str | None)
    if isinstance(decision, Ask):
        return isinstance(decision.reason, str | None) and isinstance(decision.rule, str | None)
    return isinstance(decision, Cancel)


async def authorize(call: Call) -> ToolExecutionFailure | None:
    """The refusal, if there is one."""
    batch = call.batch
    deliberation = _Deliberation(call)
    decision = await deliberation.decide()
    if call.fault is not None:
        raise call.fault
    if batch.loop.is_cancelled(batch.mark):  # a listener swallowed it
        await batch.loop.raise_cancelled()
    if isinstance(decision, Deny):
        return failure(decision.reason, checked_info(decision.info))
    if isinstance(decision, Cancel):
        return aborted(invoked=False)
    if isinstance(decision, Ask):
        if batch.previewing:
            batch.would_ask = True
        elif (
            refusal := await seek_approval(call, decision, deliberation.author(decision))
        ) or call.is_postponed:
            return refusal
    elif is_refused_beforehand(call):
        return await seek_approval(call, Ask(), None)
    return meet_guards(call, call.policy.guards) or meet_new_guards(call)


def is_refused_beforehand(call: Call) -> bool:
    """A refusal given to `resume` stands, even if policy would not have asked."""
    step = call.batch.step
    return step is not None and call.id in step.answers and step.answers[call.id].outcome != "allowed-once"


def meet_new_guards(call: Call) -> ToolExecutionFailure | None:
    """Run the guards that were added after the call started."""
    current = call.batch.scope.policy
    if current is call.policy:
        return None
    met = (*call.policy.guards, *call.guards_met)
    fresh = tuple(guard for guard in current.guards if guard not in met)
    if refusal := meet_guards(call, fresh):
        return refusal
    call.guards_met += fresh
    return None


def meet_guards(call: Call, guards: Rules) -> ToolExecutionFailure | None:
    if not guards or (denial := first_denial(guards, call.view())) is None:
        return None
    guard, answer = denial
    if isinstance(answer, str):
        answer = Deny(answer)
    if not (isinstance(answer, Deny) and _is_well_formed(answer)):
        raise wrong_answer(call, "a guard", guard, answer, "a reason or None")
    call.note("guard", guard.plugin, "deny", answer.rule)
    return failure(answer.reason, checked_info(answer.info))


def first_denial(guards: Rules, execution: ToolExecution) -> tuple[Rule, object] | None:
    for guard in guards:
        if (answer := guard.function(execution)) is not None:
            return guard, answer
    return None
