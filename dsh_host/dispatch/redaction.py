"""Applying the `redact` functions to everything that leaves a call."""

from collections.abc import Callable
from typing import Any

import attrs

from dsh_host.registry.policy import Rules
from dsh_host.values.content import Audio, Image, Resource
from dsh_host.values.errors import ToolError
from dsh_host.values.frozen import FrozenDict, FrozenList, JsonValue, ReadOnlyList
from dsh_host.values.text import well_formed

DEFAULT_HOLD = 4096


@attrs.frozen
class Redactor:
    """A text function, with how many characters at the end of a text might begin a secret."""

    redact: Callable[[str], str]
    hold: Callable[[str], int] | None

    def __call__(self, text: str) -> str:
        return self.redact(text)


class RedactionError(ToolError):
    def __init__(self, plugin: str | None, cause: str) -> None:
        # The cause's own message may quote the secret.
        owner = f' of plugin "{plugin}"' if plugin else ""
        super().__init__(
            f"the redactor{owner} failed with {cause}, so the result is withheld", "REDACTION_FAILED"
        )


class Redaction:
    """The redactors of one call. Text that has been through them once is not put through again."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._clean: set[str] = set()
        self._held = ""

    def text(self, text: str) -> str:
        if text not in self._clean:
            text = self._apply(text)
            self._clean.add(text)
        return text

    def json(self, value: JsonValue) -> JsonValue:
        """Redact strings, keys and integers. A value with nothing to hide comes back equal."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return FrozenDict({self.text(key): self.json(member) for key, member in value.items()})
        if isinstance(value, list):
            return FrozenList(map(self.json, value))
        if type(value) is int and (digits := self.text(str(value))) != str(value):
            return digits
        return value

    def record[T](self, value: T) -> T:
        """Redact the text in a result, block, message or card. A result's `value` is done beforehand."""
        copy: Any = value
        if isinstance(value, str):
            copy = well_formed(self.text(value))
        elif isinstance(value, (dict, FrozenList)):
            copy = self.json(value)
        elif isinstance(value, (list, tuple)):
            copy = ReadOnlyList(map(self.record, value))
        elif attrs.has(kind := type(value)) and not isinstance(value, (Image, Audio)):
            spared = ("data", "media_type") if kind is Resource else ("value", "id", "code", "kind")
            names = [field.name for field in attrs.fields(kind) if field.name not in spared]
            copy = attrs.evolve(copy, **{name: self.record(getattr(value, name)) for name in names})
        return copy  # type: ignore[no-any-return]

    def stream(self, chunk: str) -> str:
        """What can be shown now. The end is held back while the next chunk might complete a secret."""
        text = self._held = self._held + chunk
        cut = max(0, len(text) - max(self._hold(rule.function, rule.plugin, text) for rule in self._rules))
        head, tail = self._apply(text[:cut]), text[cut:]
        if tail and head + self._apply(tail) != self._apply(text):
            return ""  # the cut falls inside a secret
        self._held = tail
        return head

    def end_stream(self) -> str:
        held, self._held = self._held, ""
        return self._apply(held) if held else ""

    def _apply(self, text: str) -> str:
        for rule in self._rules:
            try:
                text = rule.function(text)
            except (Exception, SystemExit) as error:
                raise RedactionError(rule.plugin, type(error).__name__) from None
            if not isinstance(text, str):
                raise RedactionError(rule.plugin, f"a result of type {type(text).__name__}")
        return text

    @staticmethod
    def _hold(redactor: Any, plugin: str | None, text: str) -> int:
        try:
            return DEFAULT_HOLD if redactor.hold is None else int(redactor.hold(text))
        except (Exception, SystemExit) as error:
            raise RedactionError(plugin, type(error).__name__) from None
