"""`.tools`: the registry and the dispatcher, bound to one scope."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsh_host.contract.callbacks import is_async_callable
from dsh_host.contract.decisions import Deny, PolicyPreview
from dsh_host.contract.definitions import ToolDefinition, ToolSchema
from dsh_host.contract.events import LiveEvent
from dsh_host.contract.executions import ToolActivationContext, ToolExecution
from dsh_host.contract.executors import ResolvedToolSet, ToolExecutor, ToolModelInput
from dsh_host.contract.results import ToolBatchResult, ToolCall, ToolExecutionResult
from dsh_host.dispatch.authorize import first_denial
from dsh_host.dispatch.faults import logger
from dsh_host.dispatch.redaction import Redactor
from dsh_host.loop.signal import Signal
from dsh_host.registry import admission
from dsh_host.registry.policy import Rule
from dsh_host.registry.registration import Condition, Registration
from dsh_host.registry.scope import Disposer
from dsh_host.registry.view import View
from dsh_host.values.frozen import thaw

if TYPE_CHECKING:
    from dsh_host.host.owner import ScopeOwner
    from dsh_host.host.plugin import PluginHandle


class ToolsService:
    """Each method that adds something returns a function that takes it away again."""

    def __init__(self, owner: ScopeOwner, plugin: PluginHandle | None = None) -> None:
        self._owner = owner
        self._scope = owner._scope
        self._dispatcher = owner._dispatcher
        self._plugin = plugin
        self._plugin_name = plugin.name if plugin else None

    # Adding.

    def register(self, definition: ToolDefinition, *, when: Condition | None = None) -> Disposer:
        """Add a tool, which shadows an inherited one of the same name.

        With `when(context)`, plain or async, only the steps for which that is true can see or call it.
        """
        if when is not None and not callable(when):
            raise TypeError(f"when must be a function of the step's context, not {type(when).__name__}")
        registration = Registration(definition, when, self._plugin_name)
        if self._plugin is not None:
            self._plugin._listen()
        return self._add(self._scope.register, registration)

    def restrict(self, *, allow: Iterable[str] | None = None, deny: Iterable[str] | None = None) -> Disposer:
        """Hide inherited tools from this agent and its descendants. Restrictions intersect."""
        return self._add(self._scope.restrict, allow, deny)

    def guard(self, guard: Callable[[ToolExecution], str | Deny | None]) -> Disposer:
        """Add a last check before each body. It returns a reason to deny, and nothing can overrule that."""
        return self._add_rule("guards", _plain(guard, "a guard"))

    def set_executor(self, executor: ToolExecutor) -> Disposer:
        """Choose this scope's executor. Once it is taken away, nothing runs here until another is set."""
        if not (
            callable(getattr(executor, "describe", None)) and callable(getattr(executor, "execute", None))
        ):
            raise TypeError("an executor needs describe(tools) and async execute(input)")
        dispose = self._add(self._scope.set_executor, executor)
        if self._plugin is not None:
            self._plugin._has_executor = True
        return dispose

    def admit(
        self, rule: Callable[[ToolDefinition, ToolActivationContext], bool | Awaitable[bool]]
    ) -> Disposer:
        """Narrow each step to the tools for which `rule(definition, context)` is true."""
        return self._add_rule("admissions", rule)

    def waive_approval(self, rule: Callable[[ToolExecution], bool]) -> Disposer:
        """Lift a tool's own `needs_approval` where `rule(execution)` is True. A listener's `Ask` stands."""
        return self._add_rule("waivers", _plain(rule, "a waiver"))

    def hide_paths(self, rule: Callable[[Path], bool]) -> Disposer:
        """Hide the absolute, resolved paths for which `rule(path)` is true. Any thread may call it."""
        return self._add_rule("path_hiders", _plain(rule, "a hide_paths rule"))

    def redact(self, redact: Callable[[str], str], *, hold: Callable[[str], int] | None = None) -> Disposer:
        """Put all text that leaves a call through `redact`.

        A secret may straddle two progress messages, so the last 4,096 characters wait for the next.
        `hold(text)` can give a smaller number: how many at the end of `text` might begin a secret.
        """
        return self._add_rule("redactors", Redactor(_plain(redact, "a redactor"), hold))

    def delegate(self, rule: Callable[[ToolDefinition], Callable[[Any, Any], Any] | None]) -> Disposer:
        """Run a tool by `rule(definition)`, a function of `(args, context)`, where that is not None.

        It stands in for the body alone: policy, wrappers, validation and the log stay as they are.
        """
        return self._add_rule("delegates", _plain(rule, "a delegate rule"))

    def _add_rule(self, kind: str, function: Callable[..., Any]) -> Disposer:
        return self._add(self._scope.add_rule, kind, Rule(function, self._plugin_name))

    def _add(self, add: Callable[..., Disposer], *args: object) -> Disposer:
        self._owner._require_held()
        if self._plugin is None:
            return add(*args)
        self._plugin._require_open()
        return self._plugin._own(add(*args))

    # Looking.

    def get(self, name: str, tool_set: ResolvedToolSet | None = None) -> ToolDefinition | None:
        """The visible tool of this name. With no `tool_set`, conditional tools count."""
        registration = self._view(tool_set).registrations.get(name)
        return registration.definition if registration else None

    def executable(self, name: str, tool_set: ResolvedToolSet | None = None) -> ToolDefinition | None:
        """The tool that a call of this name would run. With no `tool_set`, no conditional tool does."""
        registration = admission.executable(self._scope, name, _own_kind(tool_set))
        return registration.definition if registration else None

    def definitions(self, tool_set: ResolvedToolSet | None = None) -> Sequence[ToolDefinition]:
        """The visible tools, in order of registration."""
        return self._view(tool_set).definitions

    def schemas(self, tool_set: ResolvedToolSet | None = None) -> list[ToolSchema]:
        """What a model may know of each visible tool, as copies that are yours to change."""
        return [
            ToolSchema(each.name, each.description, thaw(each.parameters))
            for each in self.definitions(tool_set)
        ]

    def describe(self, tool_set: ResolvedToolSet | None = None) -> ToolModelInput:
        """What the selected executor would declare to the model."""
        executor = self._scope.selected_executor()
        described = (
            executor.describe(self.definitions(tool_set))
            if executor
            else ToolModelInput(self.schemas(tool_set))
        )
        if described.known_names is not None:
            return described
        return ToolModelInput(described.schemas, list(self._scope.layered))

    def check_guards(self, execution: ToolExecution) -> str | None:
        """The reason that the first guard to deny gives, or None."""
        denial = first_denial(self._scope.policy.guards, execution)
        if denial is None:
            return None
        return denial[1].reason if isinstance(denial[1], Deny) else str(denial[1])

    async def resolve(
        self, model_selection: object = None, *, signal: Signal | None = None
    ) -> ResolvedToolSet:
        """Decide which tools one step admits. Dispose of the set once the step's batch has settled."""
        context = ToolActivationContext(self._dispatcher.agent, model_selection, signal or Signal())
        return await admission.resolve(self._scope, context)

    def _view(self, tool_set: ResolvedToolSet | None) -> View:
        admitted = _own_kind(tool_set)
        return self._scope.view if admitted is None else admitted.current(self._scope)

    # Running.

    async def execute(
        self,
        calls: Iterable[ToolCall],
        *,
        signal: Signal | None = None,
        max_parallel_tool_calls: int | None = None,
        tool_set: ResolvedToolSet | None = None,
        log: tuple[int, int] | None = None,
        on_event: Callable[[LiveEvent], object] | None = None,
    ) -> ToolBatchResult:
        """Run a batch, and return one result for each call, in order.

        `log` is `(turn, step)`. `on_event`, a plain function, gets what `step.stream` would yield.
        """
        requests = list(calls)
        batch = self._dispatcher.new_batch(signal, None if tool_set is None else _own_kind(tool_set), log)
        if on_event is not None:
            batch.watcher, batch.is_recorded = partial(_tell, on_event), True
        return await self._dispatcher.execute(batch, requests, max_parallel_tool_calls)

    async def call(
        self,
        name: str,
        arguments: object = None,
        *,
        signal: Signal | None = None,
        tool_set: ResolvedToolSet | None = None,
    ) -> ToolExecutionResult:
        """Run one call. `arguments` is a mapping or JSON text."""
        batch = await self.execute([self._request(name, arguments)], signal=signal, tool_set=tool_set)
        return batch.results[0].result

    async def preview(
        self, name: str, arguments: object = None, *, tool_set: ResolvedToolSet | None = None
    ) -> PolicyPreview:
        """Put a call to pre-execute listeners and guards, without asking anyone or running anything."""
        return await self._dispatcher.preview(self._request(name, arguments), _own_kind(tool_set))

    def _request(self, name: str, arguments: object) -> ToolCall:
        return ToolCall(f"call-{next(self._owner._host._call_numbers)}", name, arguments)


def _tell(watcher: Callable[[LiveEvent], object], event: LiveEvent) -> None:
    try:
        watcher(event)
    except Exception:
        logger.warning("on_event failed", exc_info=True)


def _own_kind(tool_set: ResolvedToolSet | None) -> admission.ToolSet | None:
    if tool_set is None or isinstance(tool_set, admission.ToolSet):
        return tool_set
    raise TypeError(f"tool_set must come from tools.resolve(), not be a {type(tool_set).__name__}")


def _plain[F](function: F, role: str) -> F:
    if not callable(function) or is_async_callable(function):
        raise TypeError(f"{role} must be a plain function, not {function!r}: to wait, use a listener")
    return function
