"""The typed SDK of a set of tools: as the model reads it, and as the type checker does."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import attrs

from dsh_host import ToolDefinition
from dsh_host_ptc.sdk_types import Shape, TypeWriter, camel_case, is_plain_name, literal, one_line

_TYPING_NAMES = ("Any", "Literal", "NotRequired", "Protocol", "TypedDict")
_ERROR_CLASS = "class ToolCallError(Exception): ..."


@attrs.frozen
class Binding:
    """One tool in the SDK."""

    name: str
    description: str
    takes: str
    gives: str
    needs_arguments: bool
    argument_shapes: list[Shape]
    output_shapes: list[Shape]

    @property
    def shapes(self) -> list[Shape]:
        return self.argument_shapes + self.output_shapes

    def member(self) -> str:
        signature = f"args: {self.takes}{'' if self.needs_arguments else ' = ...'}) -> {self.gives}"
        if not is_plain_name(self.name):
            note = f"\n    #     {self.description}" if self.description else ""
            return f"    # tools[{literal(self.name)}]({signature}{note}"
        body = f'\n        ""{literal(self.description)}""' if self.description else " ..."
        return f"    async def {self.name}(self, {signature}:{body}"

    def checked_member(self) -> str:
        """`member`, for the checker, which must know of every name that works as an attribute."""
        if is_plain_name(self.name):
            return self.member()
        return f"    {self.name}: Any" if self.name.isidentifier() else ""

    def lookup(self) -> str:
        return _overload(
            f"Literal[{literal(self.name)}]", f"Callable[[{self.takes}], Awaitable[{self.gives}]]"
        )


class Sdk:
    def __init__(self, definitions: Sequence[ToolDefinition]) -> None:
        self._definitions = sorted(definitions, key=lambda each: each.name)
        self.names = [each.name for each in self._definitions]

    @cached_property
    def _bindings(self) -> list[Binding]:
        taken: set[str] = set()
        return [_bind(each, taken) for each in self._definitions]

    @cached_property
    def text(self) -> str:
        members = [each.member() for each in self._bindings]
        if not any(map(is_plain_name, self.names)):
            members.append("    pass")
        body = _module(self._bindings, members)
        used = [name for name in _TYPING_NAMES if re.search(rf"\b{name}\b", body)]
        return f"from typing import {', '.join(used)}\n\n{body}\n\ntools: Tools"

    def mentioned_in(self, code: str) -> list[Binding]:
        """The tools that a program may name. Checking against these alone keeps a large SDK cheap."""
        return [each for each in self._bindings if each.name in code]


def stubs(bindings: Sequence[Binding]) -> str:
    """What goes before a program that is to be checked."""
    members = [text for each in bindings for text in (each.checked_member(), each.lookup())]
    members += [_overload("None", "Any"), _overload("bytes", "Any")]  # overloads come at least in pairs
    imported = ", ".join([*_TYPING_NAMES, "Awaitable", "Callable", "cast", "overload"])
    head = f"import asyncio\nfrom typing import {imported}"
    return f"{head}\n{_module(bindings, members)}\ntools = cast(Tools, None)\n"


def _overload(key: str, value: str) -> str:
    return f"    @overload\n    def __getitem__(self, name: {key}) -> {value}: ..."


def _module(bindings: Iterable[Binding], members: Iterable[str]) -> str:
    classes = [shape.source for each in bindings for shape in each.shapes]
    return "\n\n".join([_ERROR_CLASS, *classes, "\n".join(["class Tools(Protocol):", *members])])


def _bind(definition: ToolDefinition, taken: set[str]) -> Binding:
    stem = camel_case(definition.name)
    stem = stem if stem[:1].isalpha() else f"Tool{stem}"
    parameters, output = definition.parameters, definition.output.schema
    arguments, results = TypeWriter(parameters, taken), TypeWriter(output, taken)
    return Binding(
        name=definition.name,
        description=one_line(definition.description),
        takes=arguments.write(parameters, f"{stem}Args"),
        gives=results.write(output, f"{stem}Output"),
        needs_arguments=bool(parameters.get("required")),
        argument_shapes=arguments.shapes,
        output_shapes=results.shapes,
    )
