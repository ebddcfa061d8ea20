"""Stands between a host and the functions that its plugins give it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from dsh_host.dispatch.redaction import Redactor
from dsh_host.host.host import Host
from dsh_host.registry.policy import Rule, Rules
from dsh_host.registry.scope import Disposer

type Function = Callable[..., Any]

_KINDS = {
    "guards": "guard",
    "waivers": "waive_approval",
    "path_hiders": "hide_paths",
    "admissions": "admit",
    "prompts": "prompt",
    "delegates": "delegate",
}


@attrs.frozen
class Contribution:
    """A listener or a rule. `kind` is its hook, or the method that added it; `where` says which it is."""

    plugin: str | None
    kind: str
    where: str
    function: Function
    """Takes all of its hook's arguments, by position."""


def intercept(host: Host, wrap: Callable[[Contribution], Function], *, innermost: str | None = None) -> None:
    """Use `wrap(contribution)` in place of each listener and rule that the host's scope gets from now on.

    The plugin named `innermost` stays inside all others, `trylast` or not.
    """
    scope, registry = host._scope, host._plugins._registry
    add_rule, listeners = scope.add_rule, registry.listeners

    def wrapped(rule: Rule, kind: str, function: Function, original: object) -> Function:
        return wrap(Contribution(rule.plugin, kind, _label(kind, original), function))

    def add_wrapped_rule(field: str, rule: Rule) -> Disposer:
        function = rule.function
        if isinstance(function, Redactor):
            function = attrs.evolve(
                function, redact=wrapped(rule, "redact", function.redact, function.redact)
            )
        elif field in _KINDS:
            function = wrapped(rule, _KINDS[field], function, function)
        return add_rule(field, attrs.evolve(rule, function=function))

    def wrapped_listeners(hook: str) -> Rules:
        originals = reversed(getattr(registry.manager.hook, hook).get_hookimpls())
        rules = [
            attrs.evolve(rule, function=wrapped(rule, hook, rule.function, original.function))
            for rule, original in zip(listeners(hook), originals, strict=True)
        ]
        return tuple(sorted(rules, key=lambda rule: rule.plugin == innermost))

    vars(scope)["add_rule"] = add_wrapped_rule
    vars(registry)["listeners"] = wrapped_listeners


def _label(kind: str, function: Any) -> str:
    name = getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2]
    if kind == "prompt":  # the host has wrapped it already
        return kind
    if name == "<lambda>":
        code = function.__code__
        return f"{kind} at {Path(code.co_filename).name}:{code.co_firstlineno}"
    return name if name.endswith(kind) else f"{kind} {name}"
