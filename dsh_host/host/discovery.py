"""Which plugins to load: the installed entry points, and those that the application passes."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from types import ModuleType
from typing import Any
lazy from importlib.metadata import EntryPoint, entry_points

import attrs

from dsh_host.host.config import Config, PluginTable
from dsh_host.values.errors import PluginError
from dsh_host.values.text import did_you_mean

GROUP = "dsh_host"


@attrs.define(eq=False)
class Candidate:
    """A plugin that is to be loaded. With `entry_point`, it has yet to be imported."""

    name: str
    plugin: object = None
    entry_point: EntryPoint | None = None
    table: PluginTable | None = None
    settings: Any = None
    """An instance of the plugin's settings class, given in place of a table."""
    problem: str | None = None
    """Why it cannot be loaded, if that is already known."""

    @property
    def distribution(self) -> str | None:
        return _distribution(self.entry_point) if self.entry_point else None


def _distribution(entry_point: EntryPoint) -> str:
    return f"{entry_point.dist.name} {entry_point.dist.version}" if entry_point.dist else entry_point.value


def installed() -> dict[str, Candidate]:
    """Sorted by name."""
    found: dict[str, Candidate] = {}
    for entry_point in sorted(entry_points(group=GROUP), key=lambda each: (each.name, each.value)):
        first = found.setdefault(entry_point.name, Candidate(entry_point.name, entry_point=entry_point))
        if first.entry_point is not entry_point:
            first.problem = f"{_distribution(entry_point)} has an entry point of the same name: uninstall one"
    return found


def named(name: str, available: dict[str, Candidate]) -> Candidate:
    if name in available:
        return attrs.evolve(available[name])
    return Candidate(name, problem=f"it is not installed{_hint(name, available)}")


def given(plugin: object, available: Callable[[], dict[str, Candidate]]) -> Candidate:
    """A module takes the name of its entry point, and an object its `name` or that of its class."""
    if isinstance(plugin, str):
        return named(plugin, available())
    if isinstance(plugin, ModuleType):
        for each in available().values():
            if each.entry_point and each.entry_point.value == plugin.__name__:
                return attrs.evolve(each)
        return Candidate(plugin.__name__.removeprefix("dsh_host_"), plugin)
    name = getattr(plugin, "name", None)
    return Candidate(
        name if isinstance(name, str) else getattr(plugin, "__name__", type(plugin).__name__), plugin
    )


def discover(config: Config, autoload: bool | Iterable[str], plugins: Sequence[object]) -> list[Candidate]:
    """In the order of registration, before any plugin moves itself."""
    if isinstance(autoload, str):
        raise PluginError(f'autoload takes True, False or a list of names: write ["{autoload}"]')
    available = cache(installed)
    wanted = available() if autoload is True else () if autoload is False else sorted(set(autoload))
    passed = [given(plugin, available) for plugin in plugins]
    moved = {each.name for each in passed if each.entry_point}
    candidates = [named(name, available()) for name in wanted if name not in moved] + passed
    for name in sorted(config.tables.keys() - {each.name for each in candidates}):
        absent = named(name, available())
        reason = "autoload leaves it out" if absent.entry_point else absent.problem
        absent.problem = f"{config.path or 'the config'} has settings for it, but {reason}"
        candidates.append(absent)
    for each in candidates:
        each.table = config.tables.get(each.name)
    return candidates


def _hint(name: str, known: Iterable[str]) -> str:
    return f" ({hint})" if (hint := did_you_mean(name, known)) else ""
