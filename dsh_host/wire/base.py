"""What the formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar

import attrs

from dsh_host.contract.definitions import ToolSchema
from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.values.content import UserMessage
from dsh_host.values.errors import ReplyError
from dsh_host.values.frozen import JsonObject, NotJsonError
from dsh_host.values.text import well_formed
from dsh_host.wire.names import WireNames
from dsh_host.wire.plain import Record, as_object
from dsh_host.wire.portable_schema import portable_schema
from dsh_host.wire.shapes import FormatName, describe, survey


@attrs.define
class ModelTurn:
    """The model's turn, ready to send back, and the calls in it under their wire names."""

    messages: list[Record]
    calls: list[ToolCall]
    renamed: bool = False
    """Whether an id in `messages` differs from the one that the provider sent."""
    entries: Sequence[Record] = ()
    """Each call as it stands in `messages`."""


@attrs.define
class Declaration:
    """A tool on its way to a provider."""

    tool_name: str
    wire_name: str
    description: str
    parameters: Record
    strict: bool

    def fields(self, parameters_key: str) -> Record:
        fields = {"name": self.wire_name, "description": self.description, parameters_key: self.parameters}
        return fields | {"strict": True} if self.strict else fields


class WireFormat(ABC):
    """One provider's way to declare tools, call them and answer the calls."""

    name: ClassVar[FormatName]

    def declare(
        self, schemas: Sequence[ToolSchema], names: WireNames, strict: bool | Collection[str] = False
    ) -> list[Record]:
        """A fresh value for the request's `tools`. `strict` is for all tools, or for those that it names."""
        if isinstance(strict, str):
            raise TypeError(f"strict takes a bool or a collection of names: write strict=[{strict!r}]")
        tools = [
            Declaration(
                schema.name,
                names.to_wire(schema.name),
                well_formed(schema.description),
                portable_schema(schema.parameters),
                strict if isinstance(strict, bool) else schema.name in strict,
            )
            for schema in schemas
        ]
        if strict_tools := [tool for tool in tools if tool.strict]:
            self._make_strict(strict_tools)
        return self._declare(tools)

    def read(self, reply: object) -> ModelTurn:
        """The turn in a response, its message, or an earlier turn's `messages`. Raises `ReplyError`."""
        objects, found = survey(reply)
        if found != self.name and found is not None:
            raise ReplyError(f"this reply is in the {found} format, not {self.name}")
        if not objects:
            return ModelTurn([], [])
        try:
            return self._read(objects)
        except NotJsonError as error:
            raise ReplyError(f"a value in the reply {error.problem}") from None

    def answer(
        self, turn: ModelTurn, results: Sequence[ToolExecutionResult], contexts: Sequence[UserMessage]
    ) -> list[Record]:
        """The messages that follow `turn`: one result for each call, in order, then the contexts."""
        if len(results) != len(turn.calls):
            raise ValueError(f"{len(turn.calls)} calls cannot be answered with {len(results)} results")
        return self._answer(turn, results, contexts) if results else []

    @abstractmethod
    def _make_strict(self, tools: Sequence[Declaration]) -> None: ...

    @abstractmethod
    def _declare(self, tools: Sequence[Declaration]) -> list[Record]: ...

    @abstractmethod
    def _read(self, objects: Sequence[JsonObject]) -> ModelTurn: ...

    @abstractmethod
    def _answer(
        self, turn: ModelTurn, results: Sequence[ToolExecutionResult], contexts: Sequence[UserMessage]
    ) -> list[Record]: ...


def only_one(objects: Sequence[JsonObject]) -> JsonObject:
    if len(objects) > 1:
        raise ReplyError(f"expected the model's one message, not a list of {len(objects)}")
    return objects[0]


def first_of(response: JsonObject, key: str) -> JsonObject:
    """The first of a response's alternatives."""
    alternatives = listed(response, key)
    first = as_object(alternatives[0]) if alternatives else None
    if first is None:
        raise ReplyError(f'the response has no "{key}"')
    return first


def check_message(message: JsonObject, role: str, body_key: str) -> None:
    """Refuse what is not a message by the model. One with a body may leave its role out."""
    given = message.get("role")
    if given != role and (given or body_key not in message):
        raise ReplyError(f'expected a message with the role "{role}", not {describe(message)}')


def listed(message: JsonObject, key: str) -> Sequence[object]:
    """A member that is a list, if it is there at all."""
    members = message.get(key)
    if isinstance(members, (list, tuple)):
        return members
    if members is None:
        return ()
    raise ReplyError(f'"{key}" must be a list, not {type(members).__name__}')
