"""What a run found."""

from collections.abc import Sequence
from typing import Literal

import attrs

from dsh_host.testing.conformance.rules import RULES

type Status = Literal["passed", "failed", "not exercised"]

_WORST_FIRST: tuple[Status, ...] = ("failed", "not exercised", "passed")


@attrs.frozen
class Finding:
    """One rule, for one hook, guard or tool. `where` is None if the plugin has nothing that it applies to."""

    rule: str
    where: str | None
    status: Status
    loops: Sequence[str] = ()
    """The loops on which it had this status."""
    happened: str | None = None
    advice: str | None = None
    """The usual fix for a failure, or how to reach a rule that was not exercised."""


@attrs.frozen
class Report:
    """A finding for every rule. `str(report)` is meant for people."""

    plugin: str
    loops: Sequence[str]
    findings: Sequence[Finding]
    notes: Sequence[str] = ()

    @property
    def failed(self) -> list[Finding]:
        return self._having("failed")

    @property
    def not_exercised(self) -> list[Finding]:
        """What the plugin has and the run did not reach."""
        return self._having("not exercised")

    @property
    def passed(self) -> list[Finding]:
        return self._having("passed")

    def status(self, rule: str, where: str = "") -> Status:
        """The rule's worst status, among the hooks, guards and tools whose name contains `where`."""
        if rule not in RULES:
            raise ValueError(f'there is no rule "{rule}": use one of {", ".join(RULES)}')
        found = [each.status for each in self.findings if each.rule == rule and where in (each.where or "")]
        return min(found, key=_WORST_FIRST.index, default="not exercised")

    def _having(self, status: Status) -> list[Finding]:
        return [each for each in self.findings if each.status == status and each.where is not None]

    def __str__(self) -> str:
        lines = [f"{'passed':14} {rule}: {places}" for rule, places in _by_rule(self.passed).items()]
        if idle := [each.rule for each in self.findings if each.where is None]:
            lines.append(f"{'not exercised':14} the plugin adds nothing for {', '.join(idle)}")
        for rule, places in _by_rule(self.not_exercised).items():
            lines += [f"{'not exercised':14} {rule}: {places}", f"{'':16} to reach it: {RULES[rule].reach}"]
        for each in self.failed:
            lines += [
                f"{'FAILED':14} {each.rule}: {each.where}, on {' and '.join(each.loops)}",
                f"{'':16} rule: {RULES[each.rule].promise}",
                f"{'':16} what happened: {each.happened}",
                f"{'':16} usual fix: {each.advice}",
            ]
        lines += [f"{'note':14} {note}" for note in self.notes]
        counts = ", ".join(f"{len(self._having(status))} {status}" for status in _WORST_FIRST)
        return "\n".join([*lines, f"{self.plugin} on {' and '.join(self.loops)}: {counts}"])


def _by_rule(findings: Sequence[Finding]) -> dict[str, str]:
    rules = dict.fromkeys(each.rule for each in findings)
    return {rule: ", ".join(str(each.where) for each in findings if each.rule == rule) for rule in rules}


class ConformanceError(AssertionError):
    """A plugin broke a rule."""

    def __init__(self, report: Report) -> None:
        super().__init__(f"\n{report}")
        self.report = report


class Ledger:
    """Collects the evidence of every scenario, on every loop. One failure outweighs any number of passes."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], dict[str, str | None]] = {}
        self.notes: dict[str, None] = {}
        self.blamed: dict[tuple[str, str], str] = {}
        """For each place that raised, the first rule that it broke."""

    def expect(self, rule: str, where: str) -> None:
        self._seen.setdefault((rule, where), {})

    def record(self, rule: str, where: str, loop: str, fault: str | None) -> None:
        by_loop = self._seen.setdefault((rule, where), {})
        by_loop[loop] = by_loop.get(loop) or fault

    def report(self, plugin: str, loops: Sequence[str]) -> Report:
        seen = self._seen.copy()
        findings: list[Finding] = []
        for rule in RULES:
            found = [_finding(rule, where, seen[name, where].copy()) for name, where in seen if name == rule]
            findings += found or [
                Finding(rule, None, "not exercised", advice="the plugin adds nothing for it")
            ]
        return Report(plugin, list(loops), findings, list(self.notes))


def _finding(rule: str, where: str, by_loop: dict[str, str | None]) -> Finding:
    if faults := {loop: fault for loop, fault in by_loop.items() if fault}:
        return Finding(rule, where, "failed", list(faults), next(iter(faults.values())), RULES[rule].fix)
    if by_loop:
        return Finding(rule, where, "passed", list(by_loop))
    return Finding(rule, where, "not exercised", advice=RULES[rule].reach)
