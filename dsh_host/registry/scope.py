"""A tree of scopes: the host at the root, an agent at each other node."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

import attrs

from dsh_host.contract.executors import ToolExecutor
from dsh_host.registry.policy import Policy, Rule, Rules
from dsh_host.registry.registration import Registration
from dsh_host.registry.view import View
from dsh_host.values.errors import ToolExecutorUnavailableError

type Disposer = Callable[[], None]

RESERVED_NAME = "run_code"


@attrs.frozen(eq=False)
class _Restriction:
    allow: frozenset[str] | None
    deny: frozenset[str]

    def admits(self, name: str) -> bool:
        return name not in self.deny and (self.allow is None or name in self.allow)


class Scope:
    """What one scope has added, and what it sees. Each view is worked out on first use after a change."""

    def __init__(self, parent: Scope | None, on_change: Callable[[], None]) -> None:
        self.parent = parent
        self._on_change = on_change
        self._children: dict[Scope, None] = {}
        self._tools: dict[str, Registration] = {}
        self._restrictions: list[_Restriction] = []
        self._rules: dict[str, list[Rule]] = {}
        self._listeners: Mapping[str, Rules] = {}
        self._executor: ToolExecutor | None = None
        self._has_had_executor = False
        if parent is not None:
            parent._children[self] = None

    def detach(self) -> None:
        """Leave the tree, and drop all that was added here."""
        if self.parent is not None:
            del self.parent._children[self]
        changed = self._tools or self._restrictions
        self._tools, self._restrictions, self._rules = {}, [], {}
        self.parent = None
        self._forget("view", "layered")
        self._forget("policy")
        if changed:
            self._on_change()

    def chain(self) -> Iterator[Scope]:
        """This scope and its ancestors, nearest first."""
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    @cached_property
    def layered(self) -> dict[str, Registration]:
        """Every tool on the chain, before restrictions. Nearer ones shadow farther ones."""
        inherited = self.parent.layered if self.parent else {}
        return inherited | self._tools if self._tools else inherited

    @cached_property
    def view(self) -> View:
        layered, parent = self.layered, self.parent
        restrictions = [each for scope in self.chain() for each in scope._restrictions]
        if parent is None:
            return View(layered)
        # A scope's restrictions spare its own tools, but not when a child inherits them.
        if not (self._tools or self._restrictions or (restrictions and parent._tools)):
            return parent.view
        kept = {n: each for n, each in parent.layered.items() if all(r.admits(n) for r in restrictions)}
        return View(kept | self._tools)

    @cached_property
    def policy(self) -> Policy:
        outer = self.parent.policy if self.parent else Policy()
        return outer.extended({**self._rules, **self._listeners}) if self._rules or self._listeners else outer

    def selected_executor(self) -> ToolExecutor | None:
        """The nearest scope's choice, or None for the native executor."""
        if self._has_had_executor:
            if self._executor is None:
                raise ToolExecutorUnavailableError
            return self._executor
        return self.parent.selected_executor() if self.parent else None

    def register(self, registration: Registration) -> Disposer:
        name = registration.definition.name
        if name == RESERVED_NAME:
            raise ValueError(f'tool name "{name}" is reserved for the executor that runs programs')
        if (holder := self._tools.get(name)) is not None:
            owner = f'plugin "{holder.plugin}"' if holder.plugin else "the application"
            raise ValueError(
                f'tool "{name}" is already registered in this scope, by {owner}: '
                "rename one, or register it on an agent to shadow the other"
            )
        self._tools[name] = registration
        self._tools_changed()

        def dispose() -> None:
            if self._tools.get(name) is registration:
                del self._tools[name]
                self._tools_changed()

        return dispose

    def restrict(self, allow: Iterable[str] | None, deny: Iterable[str] | None) -> Disposer:
        if self.parent is None:
            raise ValueError("tools.restrict() needs an agent's scope: call agent.tools.restrict()")
        if allow is None and deny is None:
            raise ValueError("tools.restrict() needs allow or deny")
        if isinstance(allow, str) or isinstance(deny, str):
            raise TypeError("tools.restrict() takes lists of names, not a string")
        allowed, denied = None if allow is None else list(allow), list(deny or ())
        _check_restricted_names([*(allowed or ()), *denied], self.parent.layered)
        restriction = _Restriction(None if allowed is None else frozenset(allowed), frozenset(denied))
        return _add(self._restrictions, restriction, self._tools_changed)

    def add_rule(self, kind: str, rule: Rule) -> Disposer:
        """Add to the field of `Policy` called `kind`."""
        return _add(self._rules.setdefault(kind, []), rule, lambda: self._forget("policy"))

    def set_listeners(self, listeners: Mapping[str, Rules]) -> None:
        self._listeners = listeners
        self._forget("policy")

    def set_executor(self, executor: ToolExecutor) -> Disposer:
        if self._executor is not None:
            raise ValueError("Only one tool executor may be registered in each scope")
        self._executor, self._has_had_executor = executor, True
        held = True

        def dispose() -> None:
            nonlocal held
            if held:
                self._executor, held = None, False

        return dispose

    def _tools_changed(self) -> None:
        self._forget("view", "layered")
        self._on_change()

    def _forget(self, *cached: str) -> None:
        # A child's cache is built from its parent's, so where there is none there is none below.
        if cached[-1] in self.__dict__:
            for name in cached:
                self.__dict__.pop(name, None)
            for child in self._children:
                child._forget(*cached)


def _add[T](members: list[T], member: T, changed: Callable[[], None]) -> Disposer:
    members.append(member)
    changed()

    def dispose() -> None:
        if member in members:
            members.remove(member)
            changed()

    return dispose


def _check_restricted_names(names: list[str], inherited: Mapping[str, Registration]) -> None:
    if RESERVED_NAME in names:
        raise ValueError(f'tools.restrict() cannot name "{RESERVED_NAME}": restrict the tools that it calls')
    if unknown := [f'"{name}"' for name in dict.fromkeys(names) if name not in inherited]:
        raise ValueError(
            f"tools.restrict() names unknown global tool{'s' * (len(unknown) > 1)} {', '.join(unknown)}; "
            f"known global tools: {', '.join(sorted(inherited)) or '(none)'}"
        )
