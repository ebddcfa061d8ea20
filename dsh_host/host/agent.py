"""An agent: a scope with a session, its deps, and the steps that it takes."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, Self

from dsh_host.contract.executions import missing_dep
from dsh_host.dispatch.dispatcher import Dispatcher
from dsh_host.dispatch.redaction import Redaction
from dsh_host.host.owner import ScopeOwner
from dsh_host.host.state import AgentState
from dsh_host.loop.signal import Signal
from dsh_host.registry.scope import Scope
from dsh_host.session.log import Session
from dsh_host.values.frozen import JsonValue
lazy from dsh_host.host.step import Step
lazy from dsh_host.wire.formats import FormatName

if TYPE_CHECKING:
    from dsh_host.host.host import Host


class Agent(ScopeOwner):
    """Get one from `host.agent(id)`. It sees its ancestors' tools and is bound by their policy."""

    def __init__(self, host: Host, id: str, parent: Agent | None, deps: Iterable[object]) -> None:
        self.id = id
        self.parent = parent
        self.session = Session(self._redact)
        self._deps = tuple(deps)
        self._states: list[AgentState[Any]] = []
        self._turn, self._step = 1, 0
        above = parent or host
        scope = Scope(above._scope, host._tools_changed)
        super().__init__(host, above, Dispatcher(host._runtime, scope, self, self.session))

    @property
    def turn(self) -> int:
        """Counts from 1. A turn ends with a reply that has no calls, a concluding result, or `end_turn`."""
        return self._turn

    def end_turn(self) -> None:
        """Say that the user has spoken again, in the middle of a turn."""
        if self._step:
            self._turn, self._step = self._turn + 1, 0

    def require[T](self, kind: type[T]) -> T:
        """The first dep of this type: the agent's own, then its ancestors'. Raises `ToolError`."""
        for dep in self._deps:
            if isinstance(dep, kind):
                return dep
        if self.parent is None:
            raise missing_dep(kind)
        return self.parent.require(kind)

    def step(
        self,
        format: FormatName,
        *,
        model_selection: object = None,
        signal: Signal | None = None,
        strict: bool | Collection[str] = False,
    ) -> Step:
        """One request to a model and the calls in its reply, as an async context manager.

        `strict` turns on the provider's strict schemas, for every tool or for the named ones.
        """
        return Step(self, format, model_selection, signal, strict)

    async def __aenter__(self) -> Self:
        self._dispatcher.require_open()
        return self

    async def __aexit__(self, kind: object, error: object, trace: object) -> None:
        await self._close(shielded=True)

    def __repr__(self) -> str:
        return f"<Agent {self.id!r}>"

    def _next_position(self) -> tuple[int, int]:
        self._step += 1
        return self._turn, self._step

    def _redact(self, data: JsonValue) -> JsonValue:
        self._require_held()  # a closed agent has lost its redactors
        redactors = self._scope.policy.redactors
        return Redaction(redactors).json(data) if redactors else data

    def _release(self) -> None:
        super()._release()
        del self._host._agents[self.id]
        self._deps = ()
        while self._states:
            self._states.pop().forget(self)
