"""Deny beats ask, and ask beats allow."""

from collections.abc import Sequence

import attrs

from dsh_host import (
    Allow,
    Ask,
    CommandSubject,
    Deny,
    Next,
    PathSubject,
    PreToolDecision,
    ToolErrorInfo,
    ToolExecution,
    hookimpl,
)
from dsh_host_permissions.hiding import Hider
from dsh_host_permissions.rules import Rule

_DENIED = ToolErrorInfo("PermissionRuleError", "DENIED_BY_RULE")


@attrs.frozen
class Restrictions:
    """The deny and ask rules."""

    deny: Sequence[Rule]
    ask: Sequence[Rule]
    hider: Hider

    @hookimpl(tryfirst=True)
    async def tools_pre_execute(
        self, execution: ToolExecution, call_next: Next[PreToolDecision]
    ) -> PreToolDecision:
        if denial := self.denial(execution):
            return denial
        decision = await call_next()
        match decision:
            case Allow() | Ask(rule="needs_approval"):  # another plugin's ask keeps its own reason
                return self._question(execution) or decision
        return decision

    def denial(self, execution: ToolExecution) -> Deny | None:
        self.hider.enter(execution)
        for rule in _for(execution, self.deny):
            if rule.catches(execution):
                what = "tool" if rule.is_bare else "this use of tool"
                return Deny(f'{what} "{execution.name}" is denied by policy', _DENIED, rule=rule.text)
        if execution.hides_paths:
            for subject in execution.subjects:
                if isinstance(subject, PathSubject) and execution.path_hidden(subject.path):
                    own = self.hider.rule_for(subject.path)
                    reason = f'tool "{execution.name}" is denied: the path is hidden by policy'
                    return Deny(reason, _DENIED, rule=own.text if own else "hide_paths")
        return None

    def _question(self, execution: ToolExecution) -> Ask | None:
        asks = _for(execution, self.ask)
        for rule in asks:
            if rule.catches(execution):
                return Ask("a permission rule asks about this call", rule=rule.text)
        for rule in _subject_rules(execution, [*_for(execution, self.deny), *asks]):
            if any(isinstance(each, CommandSubject) and each.opaque for each in execution.subjects):
                return Ask("the command may do more than the permission rules can see", rule=rule.text)
        return None


def allows(rules: Sequence[Rule], execution: ToolExecution) -> bool:
    """Whether one rule covers the whole call, or each of its subjects is covered by some rule."""
    rules = _for(execution, rules)
    if any(rule.covers_call(execution) for rule in rules):
        return True
    patterns = _subject_rules(execution, rules)
    subjects = execution.subjects if patterns else ()
    return bool(subjects) and all(any(rule.covers_subject(each) for rule in patterns) for each in subjects)


def _for(execution: ToolExecution, rules: Sequence[Rule]) -> list[Rule]:
    return [rule for rule in rules if rule.applies_to(execution.name)]


def _subject_rules(execution: ToolExecution, rules: Sequence[Rule]) -> list[Rule]:
    return [rule for rule in rules if not (rule.is_bare or rule.names_argument(execution.definition))]
