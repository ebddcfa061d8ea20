"""A call in progress, as listeners and bodies see it. Nothing here can be changed."""

from collections.abc import Awaitable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Protocol

import attrs

from dsh_host.contract.decisions import Verdict
from dsh_host.contract.definitions import ToolDefinition, ToolSchema
from dsh_host.contract.protocols import AgentView
from dsh_host.contract.results import ToolExecutionResult
from dsh_host.contract.subjects import Subject, ToolHints
from dsh_host.loop.signal import Signal
from dsh_host.values.cards import ToolCallView
from dsh_host.values.content import ContentBlock, UserMessage
from dsh_host.values.errors import ToolError
from dsh_host.values.frozen import JsonValue, ReadOnlyList
from dsh_host.values.serialize import NEVER

DEP = sentinel("DEP")

type Dep[T] = Annotated[T, DEP]
"""Marks a parameter of a `@tool` function that takes one of the agent's deps, not a model's argument."""


def require[T](agent: AgentView | None, kind: type[T]) -> T:
    if agent is None:
        raise missing_dep(kind)
    return agent.require(kind)


def missing_dep(kind: type) -> ToolError:
    return ToolError(
        f"missing dependency {kind.__name__}: pass one in host.agent(id, deps=[...])", "MISSING_DEP"
    )


class RunningCall(Protocol):
    """The dispatcher's state of one call."""

    id: str
    name: str
    arguments: JsonValue
    agent: AgentView | None
    definition: ToolDefinition | None
    verdicts: Sequence[Verdict]

    @property
    def parent(self) -> RunningCall | None: ...
    def token(self) -> object: ...
    def subjects(self) -> Sequence[Subject]: ...
    def card(self) -> ToolCallView: ...
    def redact(self, value: JsonValue) -> JsonValue: ...
    def render(self, value: JsonValue) -> Sequence[ContentBlock]: ...
    def hides_paths(self) -> bool: ...
    def path_hidden(self, path: Path) -> bool: ...
    def defer_context(self, message: UserMessage) -> None: ...
    def conclude_turn(self) -> None: ...
    def progress(self, message: str | None, done: float | None, total: float | None) -> None: ...
    def nest(self, name: str, arguments: object, signal: Signal) -> Awaitable[ToolExecutionResult]: ...
    def nest_sync(self, name: str, arguments: object, signal: Signal) -> ToolExecutionResult: ...


class ToolExecution:
    """One call on its way through the pipeline. Two views of the same call are equal."""

    __slots__ = ("__weakref__", "_call", "_signal")

    def __init__(self, call: RunningCall, signal: Signal) -> None:
        self._call = call
        self._signal = signal

    @property
    def call_id(self) -> str:
        """The model's id for the call. Ids may repeat; `token` does not."""
        return self._call.id

    @property
    def root_call_id(self) -> str:
        """The id of the model's call that this one is nested in, or its own."""
        call = self._call
        while call.parent is not None:
            call = call.parent
        return call.id

    @property
    def name(self) -> str:
        """The tool's registered name."""
        return self._call.name

    @property
    def arguments(self) -> JsonValue:
        """The frozen arguments that the body gets. None if they could not be parsed."""
        return self._call.arguments

    @property
    def agent(self) -> AgentView | None:
        """The agent that made the call, if any."""
        return self._call.agent

    @property
    def signal(self) -> Signal:
        """Fires with the caller's signal, or that of any wrapper around this point."""
        return self._signal

    @property
    def token(self) -> object:
        """An opaque identity for this call."""
        return self._call.token()

    @property
    def parent(self) -> object:
        """The `token` of the call that this one is nested in, or None."""
        parent = self._call.parent
        return parent and parent.token()

    @property
    def definition(self) -> ToolDefinition | None:
        """The tool that will run. None only for an unknown tool, which no guard or wrapper meets."""
        return self._call.definition

    @property
    def schema(self) -> ToolSchema | None:
        """What a model is told about the tool."""
        definition = self._call.definition
        return definition.json_form() if definition else None

    @property
    def hints(self) -> ToolHints:
        """What the tool says of itself."""
        definition = self._call.definition
        return definition.hints if definition else ToolHints()

    @property
    def subjects(self) -> Sequence[Subject]:
        """What the call touches, worked out once."""
        return self._call.subjects()

    @property
    def verdicts(self) -> Sequence[Verdict]:
        """Each denial, ask, answer and block so far."""
        return ReadOnlyList(self._call.verdicts)

    @property
    def card(self) -> ToolCallView:
        """The call's card, redacted: the tool's own, or a generic one."""
        return self._call.card()

    @property
    def hides_paths(self) -> bool:
        """Whether any rule hides paths. If not, there is no need to ask about each one."""
        return self._call.hides_paths()

    def require[T](self, kind: type[T]) -> T:
        """The agent's dep of this type. If there is none, the call fails."""
        return require(self._call.agent, kind)

    def redact(self, value: JsonValue) -> JsonValue:
        """Text, or any JSON value, as this call's redactors leave it."""
        return self._call.redact(value)

    def render(self, value: JsonValue) -> Sequence[ContentBlock]:
        """The content that the tool would give for this value. Raises `ToolOutputError`."""
        return self._call.render(value)

    def path_hidden(self, path: str | PathLike[str]) -> bool:
        """Whether policy hides this absolute, resolved path. Any thread may ask."""
        return self._call.path_hidden(path if isinstance(path, Path) else Path(path))

    def json_form(self) -> dict[str, Any]:
        form = {"callId": self.call_id, "rootCallId": self.root_call_id, "name": self.name}
        return form if self.arguments is None else form | {"arguments": self.arguments}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ToolExecution) and other._call is self._call

    def __hash__(self) -> int:
        return hash(self._call)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} call_id={self.call_id!r}>"


class ToolRunContext(ToolExecution):
    """The execution, as its body sees it."""

    __slots__ = ()

    def defer_context(self, message: UserMessage) -> None:
        """Add a message for the model, after the batch's results."""
        self._call.defer_context(message)

    def conclude_turn(self) -> None:
        """If this call succeeds, mark its batch `concluded`."""
        self._call.conclude_turn()

    def progress(
        self, message: str | None = None, *, done: float | None = None, total: float | None = None
    ) -> None:
        """Report to the live view and to `tools_progress`, from any thread."""
        self._call.progress(message, done, total)

    async def call(self, name: str, arguments: object = None) -> ToolExecutionResult:
        """Call another tool through the whole pipeline. Its contexts and conclusion pass to this call."""
        return await self._call.nest(name, arguments, self._signal)

    def call_sync(self, name: str, arguments: object = None) -> ToolExecutionResult:
        """`call`, from a plain body."""
        return self._call.nest_sync(name, arguments, self._signal)


@attrs.frozen
class ApprovalRequest:
    """A call that runs only if an `approval_request` listener says so."""

    agent: AgentView = attrs.field(metadata=NEVER)
    tool_name: str
    call_id: str
    signal: Signal = attrs.field(metadata=NEVER)
    execution: ToolExecution = attrs.field(metadata=NEVER)
    reason: str | None = None
    display_reason: Mapping[str, str] | str | None = None


@attrs.frozen
class PtcDispatchLog:
    """A nested call that is about to be logged. `execution` is the call that made it."""

    execution: ToolExecution = attrs.field(metadata=NEVER)
    agent: AgentView | None = attrs.field(metadata=NEVER)
    sub_call_id: str
    name: str
    is_error: bool
    content: Sequence[ContentBlock]


@attrs.frozen
class ToolActivationContext:
    """What a `when` condition, an admission rule or prompt text may go by."""

    agent: AgentView | None = attrs.field(metadata=NEVER)
    model_selection: Any
    signal: Signal = attrs.field(metadata=NEVER)

    def require[T](self, kind: type[T]) -> T:
        """The agent's dep of this type."""
        return require(self.agent, kind)
