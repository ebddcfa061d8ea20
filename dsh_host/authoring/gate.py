"""Keeps invalid arguments from an author's callbacks when they are called directly, with no host."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from dsh_host.contract.callbacks import Body, Checked
from dsh_host.values.errors import ToolArgsError
from dsh_host.values.frozen import JsonObject, JsonValue, NotJsonError, freeze
lazy from dsh_host.schema.validation import Schema, compile_schema


class Gate:
    """Wraps the callbacks of one tool. `parameters` must be the frozen schema of its definition."""

    def __init__(self, parameters: JsonObject, body: Body) -> None:
        self._parameters = parameters
        self._body = body

    def execute(self) -> Checked[Body]:
        """The body, which raises `ToolArgsError` for invalid arguments."""
        return Checked(self._execute, self._body, self._parameters)

    def optional(self, callback: Any, if_invalid: object = None) -> Any:
        """`callback`, which answers `if_invalid` for invalid arguments. None or a bool stays as it is."""
        if not callable(callback):
            return callback
        return Checked(partial(self._call, callback, if_invalid), callback, self._parameters)

    @cached_property
    def _schema(self) -> Schema:
        return compile_schema(self._parameters, "full", "parameters")

    def _admit(self, arguments: object) -> JsonValue:
        try:
            frozen = freeze(arguments)
        except NotJsonError as error:
            raise ToolArgsError([error.describe("arguments")]) from None
        if not self._schema.accepts(frozen):
            raise ToolArgsError(self._schema.violations(frozen, ""))
        if self._body.check:
            self._body.check(frozen)
        return frozen

    def _execute(self, arguments: object, context: object = None) -> Any:
        return self._body.run(self._admit(arguments), context)

    def _call(self, callback: Callable[..., Any], if_invalid: object, arguments: object, *rest: Any) -> Any:
        try:
            frozen = self._admit(arguments)
        except ToolArgsError:
            return if_invalid
        return callback(frozen, *rest)
