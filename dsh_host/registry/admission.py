"""Which of an agent's tools one step may use."""

import inspect
from collections.abc import Callable, Mapping

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.executions import ToolActivationContext
from dsh_host.contract.protocols import AgentView
from dsh_host.loop.signal import Signal
from dsh_host.registry.registration import Registration
from dsh_host.registry.scope import Scope
from dsh_host.registry.view import View
from dsh_host.values.errors import AbortError, ToolActivationError

_NOTHING = View({})


class ToolSet:
    """The registrations that a step admitted, for as long as each stays the visible one."""

    __slots__ = ("_admitted", "_agent", "_scope", "_source")

    def __init__(self, scope: Scope, agent: AgentView | None, source: View, admitted: View) -> None:
        self._scope = scope
        self._agent = agent
        self._source = source
        self._admitted = admitted

    def dispose(self) -> None:
        self._admitted = _NOTHING

    def view(self, agent: AgentView | None) -> Mapping[str, ToolDefinition]:
        current = self.current(self._scope) if agent is self._agent else _NOTHING
        return {name: each.definition for name, each in current.registrations.items()}

    def admits(self, scope: Scope, name: str, registration: Registration) -> bool:
        return scope is self._scope and self._admitted.registrations.get(name) is registration

    def current(self, scope: Scope) -> View:
        if scope is not self._scope:
            return _NOTHING
        if scope.view is self._source:
            return self._admitted
        visible = scope.view.registrations
        return View({n: each for n, each in self._admitted.registrations.items() if visible.get(n) is each})


def executable(scope: Scope, name: str, tool_set: ToolSet | None) -> Registration | None:
    """The registration that a call of this name may run now."""
    registration = scope.view.registrations.get(name)
    if registration is None:
        return None
    admitted = registration.when is None if tool_set is None else tool_set.admits(scope, name, registration)
    return registration if admitted else None


def executable_view(scope: Scope, tool_set: ToolSet | None) -> View:
    if tool_set is not None:
        return tool_set.current(scope)
    return scope.view.without(frozenset(each.definition.name for each in scope.view.conditional))


async def resolve(scope: Scope, context: ToolActivationContext) -> ToolSet:
    """Evaluate each condition and admission rule once, in the order of the view."""
    _raise_if_aborted(context.signal)
    view, rules = scope.view, scope.policy.admissions
    excluded = set()
    for registration in view.registrations.values() if rules else view.conditional:
        definition, when = registration.definition, registration.when
        admitted = when is None or await _holds(definition.name, context, when)
        for rule in rules:
            admitted = admitted and await _holds(definition.name, context, rule.function, definition)
        if not admitted:
            excluded.add(definition.name)
    return ToolSet(scope, context.agent, view, view.without(frozenset(excluded)))


async def _holds(
    name: str, context: ToolActivationContext, test: Callable[..., object], *first: object
) -> bool:
    try:
        answer = test(*first, context)
        holds = bool(await answer if type(answer) is not bool and inspect.isawaitable(answer) else answer)
    except Exception as error:
        _raise_if_aborted(context.signal)
        raise ToolActivationError(name) from error
    _raise_if_aborted(context.signal)
    return holds


def _raise_if_aborted(signal: Signal) -> None:
    if signal.aborted:
        reason = signal.reason
        if isinstance(reason, Exception):
            raise reason
        raise AbortError("step aborted" if reason is None else f"step aborted: {reason}")
