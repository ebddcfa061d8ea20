"""An agent: a scope with a session, its deps, and the steps that it takes."""

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from dsh_host.contract.decisions import Answer, ApprovalOutcome
from dsh_host.contract.executions import ApprovalRequest, ToolActivationContext, missing_dep
from dsh_host.contract.storage import LoggedTurn, PendingApproval, SessionStore
from dsh_host.dispatch.dispatcher import Dispatcher
from dsh_host.dispatch.redaction import Redaction
from dsh_host.host.owner import ScopeOwner
from dsh_host.host.state import AgentState
from dsh_host.loop.signal import Signal
from dsh_host.registry.scope import Scope
from dsh_host.session.log import Session
from dsh_host.values.frozen import JsonValue
lazy from dsh_host.host.recovery import history_of, pending_in, recover
lazy from dsh_host.host.step import Step
lazy from dsh_host.session.saving import Saver
lazy from dsh_host.wire.formats import FormatName

if TYPE_CHECKING:
    from dsh_host.host.host import Host


class Agent(ScopeOwner):
    """Get one from `host.agent(id)`. It sees its ancestors' tools and is bound by their policy."""

    def __init__(
        self,
        host: Host,
        id: str,
        parent: Agent | None,
        deps: Iterable[object],
        store: SessionStore | None,
        keep_events: int | None,
    ) -> None:
        self.id = id
        self.parent = parent
        saver = None if store is None else Saver(store, id, host._runtime.loop, host._runtime.background)
        self.session = Session(self._redact, saver, keep_events)
        self._deps = _objects(deps)
        self._states: list[AgentState[Any]] = []
        above = parent or host
        scope = Scope(above._scope, host._tools_changed)
        super().__init__(host, above, Dispatcher(host._runtime, scope, self, self.session))

    @property
    def turn(self) -> int:
        """Counts from 1. A turn ends with a reply that has no calls, a concluding result, or `end_turn`."""
        return self.session.position[0]

    def end_turn(self) -> None:
        """Say that the user has spoken again, in the middle of a turn."""
        if self.session.position[1]:
            self.session.position = self.turn + 1, 0

    def next_position(self) -> tuple[int, int]:
        """Take the next `(turn, step)`, to log a batch with: `tools.execute(calls, log=...)`."""
        turn, step = self.session.position
        self.session.position = turn, step + 1
        return self.session.position

    @property
    def pending(self) -> list[PendingApproval]:
        """The calls that wait for `resume`."""
        return pending_in(self._loaded())

    async def resume(
        self,
        answers: Mapping[str, ApprovalOutcome | Answer] | None = None,
        *,
        model_selection: object = None,
        signal: Signal | None = None,
    ) -> list[dict[str, Any]]:
        """Finish what a crash or a deferred approval left, and return what `step.run` would have.

        `answers` are by call id. Raises `ApprovalPending` while some call still waits.
        """
        self._dispatcher.require_open()
        if not isinstance(answers, Mapping | None):
            raise TypeError('answers must map call ids to answers, as in {"c1": "allowed-once"}')
        return await recover(
            self, answers or {}, ToolActivationContext(self, model_selection, signal or Signal())
        )

    def history(self) -> list[LoggedTurn]:
        """Each finished step of a stored session, as the log has it. `keep_events` leaves only the latest."""
        return history_of(self._loaded())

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
        try:
            await self.session.load()
        except BaseException:
            await self._close(shielded=True)
            raise
        return self

    async def __aexit__(self, kind: object, error: object, trace: object) -> None:
        await self._close(shielded=True)

    def __repr__(self) -> str:
        return f"<Agent {self.id!r}>"

    def _loaded(self) -> Session:
        if not self.session.is_loaded:
            raise RuntimeError("the session is not loaded yet: use `async with host.agent(...) as agent`")
        return self.session

    def _redact(self, data: JsonValue) -> JsonValue:
        self._require_held()  # a closed agent has lost its redactors
        redactors = self._scope.policy.redactors
        return Redaction(redactors).json(data) if redactors else data

    def _shown_to_approver(self, request: ApprovalRequest) -> tuple[JsonValue, str | None]:
        """The arguments and the reason, redacted."""
        reason = request.display_reason
        if reason is not None and not isinstance(reason, str):
            reason = reason.get("en") or next(iter(reason.values()), None)
        arguments, reason = self._redact([request.execution.arguments, reason or request.reason])
        return arguments, reason

    def _release(self) -> None:
        super()._release()
        del self._host._agents[self.id]
        self._deps = ()
        while self._states:
            self._states.pop().forget(self)


def _objects(deps: Iterable[object]) -> tuple[object, ...]:
    objects = tuple(deps)
    if objects and (isinstance(deps, (str, Mapping)) or any(isinstance(each, type) for each in objects)):
        raise TypeError("deps must be a list of objects, which are found by their class: deps=[user, db]")
    return objects
