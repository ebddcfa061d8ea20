"""The listeners and rules that apply in one scope, outermost first."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs


@attrs.frozen(eq=False)
class Rule:
    """A listener, guard or other function, with the plugin that added it."""

    function: Callable[..., Any]
    plugin: str | None


type Rules = tuple[Rule, ...]


@attrs.frozen(eq=False)
class Policy:
    """A snapshot: a call keeps the one that it started with."""

    tools_pre_execute: Rules = ()
    approval_request: Rules = ()
    tools_execute: Rules = ()
    tools_post_execute: Rules = ()
    tools_ptc_dispatch_log: Rules = ()
    tools_result: Rules = ()
    tools_progress: Rules = ()
    guards: Rules = ()
    waivers: Rules = ()
    path_hiders: Rules = ()
    redactors: Rules = ()
    admissions: Rules = ()
    prompts: Rules = ()
    pins: Rules = ()
    delegates: Rules = ()

    def extended(self, inner: Mapping[str, Iterable[Rule]]) -> Policy:
        """This policy, wrapped around the rules of an inner scope."""
        return attrs.evolve(self, **{kind: (*getattr(self, kind), *rules) for kind, rules in inner.items()})

    def involves(self, plugin: str) -> bool:
        return any(rule.plugin == plugin for rules in attrs.astuple(self, recurse=False) for rule in rules)
