"""What a denied `read` hides from every tool."""

import re
from collections.abc import Sequence
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from dsh_host import PathSubject, Subject, ToolDefinition, ToolExecution, ToolsService
from dsh_host_permissions.paths import Location
from dsh_host_permissions.probing import root_subjects
from dsh_host_permissions.rules import Rule

_READ = "read"


class _Place:
    """Where one call works. Agents can have different roots, and `hide_paths` passes only a path."""

    def __init__(self, read: ToolDefinition | None, subjects: Sequence[Subject]) -> None:
        self._read = read
        self._subjects = subjects

    @cached_property
    def roots(self) -> list[Path]:
        """That of `read`, whose rules these are, and then the call's own."""
        subjects = [*root_subjects(self._read), *self._subjects]
        return [each.root for each in subjects if isinstance(each, PathSubject)]


_PLACE: ContextVar[_Place | None] = ContextVar("dsh_host_permissions.place", default=None)


class Hider:
    def __init__(self, denials: Sequence[Rule], tools: ToolsService) -> None:
        self.rules = [rule for rule in denials if rule.applies_to(_READ)]
        self._tools = tools
        self._might_hide = re.compile("|".join(re.escape(rule.path.needs) for rule in self.rules)).search

    def enter(self, execution: ToolExecution) -> None:
        """Note the call's place, in the context that its body and that body's thread inherit."""
        if self.rules:
            own = execution.agent.tools.get(_READ) if execution.agent else None
            _PLACE.set(_Place(own or self._tools.get(_READ), execution.subjects))

    def rule_for(self, path: Path) -> Rule | None:
        place = _PLACE.get()
        where = Location(path, place.roots if place else ())
        for rule in self.rules:
            if rule.path.matches(where):
                return rule
        return None

    def hides(self, path: Path) -> bool:
        # A sandbox asks about every file in the tree before each command, so most must cost next to nothing.
        return self._might_hide(str(path)) is not None and self.rule_for(path) is not None
