"""One rule, and the calls that it matches: widely to deny or ask, narrowly to allow."""

import json
import re
from collections.abc import Iterator, Mapping

from dsh_host import (
    CommandSubject,
    JsonValue,
    PathSubject,
    Subject,
    ToolDefinition,
    ToolExecution,
)
from dsh_host_permissions.paths import Location, PathPattern
from dsh_host_permissions.syntax import parse
from dsh_host_permissions.wildcards import CommandPattern, Wildcard

_ARGUMENT = re.compile(r"([^\s=]+)\s*=\s*(.*)", re.DOTALL)


class Rule:
    """`name`, `name(pattern)` or `name(argument=pattern)`. Raises `RuleError`."""

    def __init__(self, text: str, *, any_case: bool) -> None:
        self.text = text
        self.name, pattern = parse(text)
        self.is_bare = pattern is None
        self._fold = str.lower if any_case else str
        self._name = Wildcard(self._fold(self.name))
        # Only a call shows which kind of subject the pattern is for.
        pattern = pattern or "*"
        self.path = PathPattern(pattern)
        self._command = CommandPattern(pattern)
        self._text = Wildcard(pattern)
        assignment = _ARGUMENT.fullmatch(pattern)
        self.argument = assignment[1] if assignment else None
        self._value = Wildcard(assignment[2] if assignment else "")

    def applies_to(self, tool_name: str) -> bool:
        return self._name.matches(self._fold(tool_name))

    def names_argument(self, tool: ToolDefinition | None) -> bool:
        """The schema tells `deploy(env=prod)` from `bash(CI=1 make)`. A model's arguments have no say."""
        if self.argument is None or tool is None:
            return False
        return self.argument in declared_arguments(tool) or tool.subjects is None

    def catches(self, execution: ToolExecution) -> bool:
        """As a deny or an ask: whether any part of the call matches, on any reading of the rule."""
        if self.is_bare or any(map(self._value.matches, self._values(execution))):
            return True
        return any(map(self.catches_subject, execution.subjects))

    def covers_call(self, execution: ToolExecution) -> bool:
        """As an allow: whether the rule vouches for the whole call."""
        if not self.names_argument(execution.definition):
            return self.is_bare
        values = list(self._values(execution))
        return (
            bool(values) and all(map(self._value.matches, values)) and _means_what_it_says(execution, values)
        )

    def covers_subject(self, subject: Subject) -> bool:
        """As an allow: whether the pattern vouches for this subject."""
        match subject:
            case PathSubject(path, root):
                return path.is_relative_to(root) and self.path.matches(Location(path, [root]))
            case CommandSubject(command, opaque):
                return not opaque and self._command.covers(command)
            case _:
                return self._text.matches(subject.text)

    def catches_subject(self, subject: Subject) -> bool:
        """As a deny or an ask: whether the pattern matches this subject."""
        match subject:
            case PathSubject(path, root):
                return self.path.matches(Location(path, [root]))
            case CommandSubject(command):
                return self._command.catches(command)
            case _:
                return self._text.matches(subject.text)

    def _values(self, execution: ToolExecution) -> Iterator[str]:
        if self.argument is None or execution.definition is None:
            return
        if self.argument in execution.arguments:
            yield from _spelt(execution.arguments[self.argument])
            return
        match declared_arguments(execution.definition).get(self.argument):
            case {"default": default}:
                yield from _spelt(default)


def declared_arguments(tool: ToolDefinition) -> Mapping[str, JsonValue]:
    return tool.parameters.get("properties") or {}


def _spelt(value: JsonValue) -> Iterator[str]:
    """A string as it is, each item of a list, and anything else as compact JSON."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _spelt(item)
    elif isinstance(value, float) and value.is_integer():
        yield str(int(value))
    else:
        yield json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def _means_what_it_says(execution: ToolExecution, values: list[str]) -> bool:
    """`command=git *` fits `git log; rm x` and `path=docs/*` fits `docs/../x`, but neither may allow them."""
    commands = [each for each in execution.subjects if isinstance(each, CommandSubject)]
    if len(commands) > 1 or any(each.opaque for each in commands):
        return False
    paths = [each for each in execution.subjects if isinstance(each, PathSubject)]
    if paths and any(".." in value.split("/") for value in values):
        return False
    return all(each.path.is_relative_to(each.root) for each in paths)
