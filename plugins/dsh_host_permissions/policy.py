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
    Subject,
    ToolErrorInfo,
    ToolExecution,
    ToolsService,
    hookimpl,
)
from dsh_host_permissions.hiding import Hider
from dsh_host_permissions.probing import root_subjects
from dsh_host_permissions.rules import Rule

_DENIED = ToolErrorInfo("PermissionRuleError", "DENIED_BY_RULE")


@attrs.frozen
class Restrictions:
    """The deny and ask rules."""

    deny: Sequence[Rule]
    ask: Sequence[Rule]
    hider: Hider
    tools: ToolsService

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
        if rule := self._catching(execution, self.deny):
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
        if rule := self._catching(execution, self.ask):
            return Ask("a permission rule asks about this call", rule=rule.text)
        rules = _subject_rules(execution, _for(execution, [*self.deny, *self.ask]))
        if rules and any(isinstance(each, CommandSubject) and each.opaque for each in execution.subjects):
            return Ask("the command may do more than the permission rules can see", rule=rules[0].text)
        return None

    def _catching(self, execution: ToolExecution, rules: Sequence[Rule]) -> Rule | None:
        for rule in _for(execution, rules):
            if rule.catches(execution):
                return rule
        # Or `write` would get round `edit(uv.lock)`.
        for subject in filter(_is_written, execution.subjects if rules else ()):
            for rule in rules:
                if not rule.is_bare and rule.catches_subject(subject) and self._names_writer(rule, execution):
                    return rule
        return None

    def _names_writer(self, rule: Rule, execution: ToolExecution) -> bool:
        tools = [*self.tools.definitions(), *(execution.agent.tools.definitions() if execution.agent else ())]
        return any(any(map(_is_written, root_subjects(tool))) for tool in tools if rule.applies_to(tool.name))


def _is_written(subject: Subject) -> bool:
    return isinstance(subject, PathSubject) and subject.access == "write"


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
