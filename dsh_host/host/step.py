"""One request to a model, and the calls in its reply."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from dsh_host.contract.definitions import ToolSchema
from dsh_host.contract.events import LiveEvent
from dsh_host.contract.executions import ToolActivationContext
from dsh_host.contract.executors import ResolvedToolSet, ToolPromptSection
from dsh_host.contract.results import ToolBatchResult, ToolCall
from dsh_host.dispatch.step_state import StepState
from dsh_host.dispatch.steps import run_step
from dsh_host.host.feed import Feed
from dsh_host.loop.signal import Signal
from dsh_host.registry import admission
from dsh_host.values.errors import ClosedError
from dsh_host.values.text import well_formed
from dsh_host.wire.formats import FormatName, ModelTurn, WireNames, get_format
lazy from dsh_host.host.recovery import recover
lazy from dsh_host.host.replies import log_reply
lazy from dsh_host.session.history import LoggedStep

if TYPE_CHECKING:
    from dsh_host.host.agent import Agent


class Step:
    """Entering it decides which tools the model is shown, and only those can be called in it."""

    _admitted: admission.ToolSet | None = None
    _used = False

    def __init__(
        self,
        agent: Agent,
        format: FormatName,
        model_selection: object,
        signal: Signal | None,
        strict: bool | Collection[str],
    ) -> None:
        self._agent = agent
        self._format = get_format(format)
        self._strict = strict
        self._signal = signal
        self._context = ToolActivationContext(agent, model_selection, signal or Signal())
        self.messages: list[dict[str, Any]] = []
        """The model's turn and then its results. They are set even if the run is cancelled."""
        self.result_messages: list[dict[str, Any]] = []
        """`messages` without the model's turn."""
        self.batch: ToolBatchResult | None = None
        self.recovered: list[dict[str, Any]] = []
        """The messages of a step that a crash left unfinished, which entering this one has closed."""

    async def __aenter__(self) -> Self:
        scope = self._agent._scope
        self._agent._dispatcher.require_open()
        session = self._agent.session
        if session.saver is not None or session.unfinished:
            self.recovered = await recover(self._agent, {}, self._context)
        self._executor = scope.selected_executor()
        self._admitted = await admission.resolve(scope, self._context)
        self._view = self._admitted.current(scope)
        return self

    async def __aexit__(self, kind: object, error: object, trace: object) -> None:
        self._used = True
        self.tool_set.dispose()

    @property
    def tool_set(self) -> ResolvedToolSet:
        """The tools that this step admits."""
        self._require_entered()
        assert self._admitted is not None
        return self._admitted

    @cached_property
    def tools(self) -> list[Any]:
        """The tools as the provider's request wants them, sorted by name."""
        return self._format.declare(
            sorted(self._schemas, key=lambda each: each.name), self._names, self._strict
        )

    @cached_property
    def system(self) -> str:
        """Text for the system prompt, from the executor and from plugins. It may be empty."""
        self._require_entered()
        sections: list[ToolPromptSection] = [
            *(getattr(self._executor, "sections", None) or ()),
            *(rule.function(self._context) for rule in self._agent._scope.policy.prompts),
        ]
        sections.sort(key=lambda each: (each.order, each.name))
        texts = (
            each.text if isinstance(each.text, str) else each.text(self._view.definitions)
            for each in sections
        )
        return well_formed("\n\n".join(filter(None, texts)))

    @cached_property
    def _schemas(self) -> Sequence[ToolSchema]:
        self._require_entered()
        if self._executor is None:
            return [each.json_form() for each in self._view.definitions]
        return self._executor.describe(self._view.definitions).schemas

    @property
    def _names(self) -> WireNames:
        view = self._view
        own = (
            ()
            if self._executor is None
            else tuple(s.name for s in self._schemas if s.name not in view.registrations)
        )
        if view.derived.get("wire_names", (None,))[0] != own:
            view.derived["wire_names"] = own, WireNames([*view.registrations, *own])
        return view.derived["wire_names"][1]  # type: ignore[no-any-return]

    async def run(self, reply: object, *, signal: Signal | None = None) -> list[dict[str, Any]]:
        """Run the calls in `reply`, a dict or the SDK's own object, and return `messages`."""
        await self._run(self._read(reply), [signal], None)
        return self.messages

    @asynccontextmanager
    async def stream(
        self, reply: object, *, signal: Signal | None = None
    ) -> AsyncIterator[AsyncIterator[LiveEvent]]:
        """`run`, with its events as they happen. Leaving the block before the last one aborts the batch."""
        loop = self._agent._runtime.loop
        turn, feed, left, mark = self._read(reply), Feed(loop), Signal(), loop.mark()

        async def run() -> None:
            outcome = None
            try:
                await self._run(turn, [signal, left], feed.put)
            except BaseException as error:
                outcome = error
            feed.end(outcome)

        async with loop.tasks() as nursery:
            nursery.start_soon(run)
            try:
                yield feed
            except BaseException as error:
                if loop.interrupts(error, mark):
                    nursery.cancel_scope.cancel()
                raise
            finally:
                left.abort("the stream was closed")
                await loop.wait_out(feed.ended)
        feed.raise_error()

    def _require_entered(self) -> None:
        if self._admitted is None:
            raise RuntimeError("a step works inside its block: `async with agent.step(...) as step`")

    def _read(self, reply: object) -> ModelTurn:
        self._require_entered()
        if self._used:
            raise ClosedError("a step runs one reply, inside its block: open another with agent.step(...)")
        turn = self._format.read(reply)
        self._agent._dispatcher.check_size(turn.calls)
        self._used = True
        return turn

    async def _run(
        self, turn: ModelTurn, signals: list[Signal | None], watcher: Callable[[LiveEvent], None] | None
    ) -> None:
        agent, names = self._agent, self._names
        calls = [ToolCall(each.id, names.from_wire(each.name), each.arguments) for each in turn.calls]
        session, position, state = agent.session, agent.next_position(), StepState()
        events = session.taps[state] = []
        try:
            if session.saver is not None:
                agent._dispatcher.require_open()
                log_reply(agent, position, self._format, turn, calls, self._view)
            batch = agent._dispatcher.new_batch(self._signal, self._admitted, position)
            batch.shown_name, batch.watcher = names.to_wire, watcher or batch.watcher
            for signal in filter(None, signals):
                batch.follow(signal)
            await run_step(batch, state, calls)
        finally:
            if state.outcome is not None:
                self._finish(turn, state.outcome)
            elif state.was_deferred:
                if session.saver is None:  # in memory, the turn is logged only once it is needed
                    log_reply(agent, position, self._format, turn, calls, self._view)
                session.unfinished.append(LoggedStep.of(position, events, turn.messages))
            del session.taps[state]

    def _finish(self, turn: ModelTurn, batch: ToolBatchResult) -> None:
        self.batch = batch
        results = [each.result for each in batch.results]
        self.result_messages = self._format.answer(turn, results, batch.additional_contexts)
        self.messages = turn.messages + self.result_messages
        if batch.concluded or not results:
            self._agent.end_turn()
