"""The `[plugins.limits]` table."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

import attrs
from attrs.validators import ge, gt, in_, instance_of, min_len

_SCOPES = ("agent", "host")


@attrs.frozen(kw_only=True, eq=False)
class Limit:
    """The tools that match share one count: for each agent with its descendants, or for the whole host."""

    tools: Sequence[str] = attrs.field(default=("*",), validator=[instance_of((list, tuple)), min_len(1)])
    agents: Sequence[str] = attrs.field(default=(), validator=instance_of((list, tuple)))

    def covers_tool(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.tools)

    def covers_agent(self, id: str) -> bool:
        return not self.agents or any(fnmatchcase(id, pattern) for pattern in self.agents)


@attrs.frozen(kw_only=True, eq=False)
class Budget(Limit):
    """At most `calls` calls in all."""

    calls: int = attrs.field(validator=ge(0))
    per: Literal["agent", "turn", "host"] = attrs.field(default="agent", validator=in_((*_SCOPES, "turn")))


@attrs.frozen(kw_only=True, eq=False)
class Rate(Limit):
    """At most `calls` calls start in any `window_ms`."""

    calls: int = attrs.field(validator=ge(1))
    window_ms: float = attrs.field(validator=gt(0))
    per: Literal["agent", "host"] = attrs.field(default="agent", validator=in_(_SCOPES))
    max_wait_ms: float = attrs.field(default=10_000, validator=ge(0))


@attrs.frozen(kw_only=True, eq=False)
class Cap(Limit):
    """At most `calls` calls run at once."""

    calls: int = attrs.field(validator=ge(1))
    per: Literal["agent", "host"] = attrs.field(default="agent", validator=in_(_SCOPES))
    max_wait_ms: float = attrs.field(default=300_000, validator=ge(0))


@attrs.frozen(kw_only=True)
class LimitsSettings:
    """A call must fit every limit that covers it."""

    budgets: Sequence[Budget] = ()
    rates: Sequence[Rate] = ()
    caps: Sequence[Cap] = ()
