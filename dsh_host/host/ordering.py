"""The order of plugins, once each has moved itself. The last one is outermost."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from dsh_host.host.plugin_info import PluginInfo


class Ordered(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def info(self) -> PluginInfo: ...


class CycleError(Exception):
    def __init__(self, members: Sequence[Ordered]) -> None:
        names = " -> ".join(each.name for each in [*members, members[0]])
        super().__init__(f"the declared order has a cycle: {names}")
        self.members = members


def registration_order[P: Ordered](plugins: Sequence[P]) -> list[P]:
    """A plugin that `wraps` others comes after them; one that is `wrapped_by` others moves before them."""

    def place(plugin: P) -> float:
        wrappers = [
            index - 0.5 for index, other in enumerate(plugins) if other.name in plugin.info.wrapped_by
        ]
        return min([plugins.index(plugin), *wrappers])

    def inside(plugin: P) -> Iterable[P]:
        return (
            each for each in plugins if each.name in plugin.info.wraps or plugin.name in each.info.wrapped_by
        )

    return _sorted(sorted(plugins, key=place), inside)


def setup_order[P: Ordered](plugins: Sequence[P]) -> list[P]:
    """A plugin is set up after those that it `requires`."""
    return _sorted(plugins, lambda plugin: (each for each in plugins if each.name in plugin.info.requires))


def _sorted[P: Ordered](preferred: Sequence[P], predecessors: Callable[[P], Iterable[P]]) -> list[P]:
    waiting = {plugin: [each for each in predecessors(plugin) if each is not plugin] for plugin in preferred}
    order = []
    while waiting:
        free = next(
            (plugin for plugin, first in waiting.items() if not any(p in waiting for p in first)), None
        )
        if free is None:
            path = [next(iter(waiting))]
            while (step := next(each for each in waiting[path[-1]] if each in waiting)) not in path:
                path.append(step)
            raise CycleError(path[path.index(step) :])
        order.append(free)
        del waiting[free]
    return order
