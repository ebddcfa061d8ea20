"""What a plugin declares about itself, and what the host reports about it."""

from collections.abc import Iterable, Sequence
from typing import Literal

import attrs

from dsh_host.values.frozen import NO_ITEMS

API_VERSION = 1


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@attrs.frozen
class PluginInfo:
    """Set `plugin_info = PluginInfo(...)` on a plugin. `wraps`, `wrapped_by` and `requires` name others."""

    api: int = API_VERSION
    wraps: tuple[str, ...] = attrs.field(default=(), converter=_names)
    wrapped_by: tuple[str, ...] = attrs.field(default=(), converter=_names)
    requires: tuple[str, ...] = attrs.field(default=(), converter=_names)
    loop: Literal["trio", "asyncio"] | None = None


@attrs.frozen
class PluginStatus:
    """One plugin, loaded or not. `reports` are its own warnings."""

    name: str
    state: Literal["loaded", "disabled", "failed"]
    distribution: str | None = None
    hooks: Sequence[str] = NO_ITEMS
    error: str | None = None
    reports: Sequence[str] = NO_ITEMS
