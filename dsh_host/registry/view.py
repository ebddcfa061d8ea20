"""The tools visible from one scope at one moment."""

from functools import cached_property
from typing import Any

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.registry.registration import Registration
from dsh_host.values.frozen import ReadOnlyList

_NARROWINGS_KEPT = 16


class View:
    """Never changes, so scopes share it and anything derived from it can be kept in `derived`."""

    def __init__(self, registrations: dict[str, Registration]) -> None:
        self.registrations = registrations
        self.derived: dict[str, Any] = {}
        self._narrowed: dict[frozenset[str], View] = {}

    @cached_property
    def definitions(self) -> ReadOnlyList[ToolDefinition]:
        return ReadOnlyList([each.definition for each in self.registrations.values()])

    @cached_property
    def conditional(self) -> list[Registration]:
        return [each for each in self.registrations.values() if each.when is not None]

    def without(self, names: frozenset[str]) -> View:
        if not names:
            return self
        if names not in self._narrowed:
            if len(self._narrowed) >= _NARROWINGS_KEPT:
                del self._narrowed[next(iter(self._narrowed))]
            self._narrowed[names] = View(
                {n: each for n, each in self.registrations.items() if n not in names}
            )
        return self._narrowed[names]
