"""The parts of an agent that tools and listeners can rely on."""

from collections.abc import Sequence
from typing import Protocol

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.events import SessionEvent
from dsh_host.contract.results import ToolExecutionResult


class SessionLog(Protocol):
    """An agent's log."""

    @property
    def events(self) -> Sequence[SessionEvent]: ...
    def of_type(self, type: str) -> Sequence[SessionEvent]: ...
    async def append(self, type: str, data: object) -> SessionEvent: ...


class AgentTools(Protocol):
    """An agent's tools."""

    def get(self, name: str) -> ToolDefinition | None: ...
    def definitions(self) -> Sequence[ToolDefinition]: ...
    async def call(self, name: str, arguments: object = None) -> ToolExecutionResult: ...


class AgentView(Protocol):
    """An `Agent`, as an execution or a condition sees it."""

    @property
    def id(self) -> str: ...
    @property
    def parent(self) -> AgentView | None: ...
    @property
    def session(self) -> SessionLog: ...
    @property
    def tools(self) -> AgentTools: ...
    @property
    def turn(self) -> int: ...
    def require[T](self, kind: type[T]) -> T: ...
