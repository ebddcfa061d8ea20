"""Which of the checker's diagnostics refuse a program.

Most do not. Working programs read a key that only one member of a union has, build their arguments in a
plain dict and trust a match not to be None, and the checker's stubs lack some builtins.
"""

import builtins
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dsh_host import did_you_mean
from dsh_host_ptc.advice import TOOLS_IS_DEFINED
from dsh_host_ptc.errors import clipped
from dsh_host_ptc.prompt import MODULES
from dsh_host_ptc.sdk import Binding

_MOST_SHOWN = 10
_ALLOWED_SYNTAX = re.compile("`return` statement outside|no binding for nonlocal")
_ONE_SCALAR = re.compile(r'(?P<str>str|Literal\["[^"]*"\])|(?P<int>int|Literal\[-?\d+\])')
_DECLARED_SCALARS = {"str": "str", "int": "int", "float": "int", "int | float": "int", "bool": "bool"}


class Diagnostic(NamedTuple):
    line: int
    rule: str
    message: str


class Mistakes:
    def __init__(self, code: str, names: Sequence[str], bindings: Sequence[Binding]) -> None:
        self._code = code
        self._lines = code.split("\n")
        self._names = names
        self._shapes = {shape.name: shape for each in bindings for shape in each.shapes}
        self._arguments = {shape.name for each in bindings for shape in each.argument_shapes}
        self._undefined: Counter[str] = Counter()

    def among(self, diagnostics: Sequence[Diagnostic]) -> list[str]:
        """Each sure mistake, with its line."""
        if any(d.rule == "invalid-syntax" and not _ALLOWED_SYNTAX.match(d.message) for d in diagnostics):
            return []  # the rest are guesses, and the interpreter will report this one
        own = [each for each in diagnostics if 0 < each.line <= len(self._lines)]
        self._undefined.update(each.message for each in own if each.rule == "unresolved-reference")
        found: dict[str, None] = {}
        for each in own:
            if len(found) < _MOST_SHOWN and (mistake := self._judge(each)):
                found[f"line {each.line}: {mistake}\n    {clipped(self._line(each).strip(), 200)}"] = None
        return list(found)

    def _judge(self, diagnostic: Diagnostic) -> str | None:
        for pattern, judge in _RULES:
            if match := re.match(pattern, diagnostic.message):
                return judge(self, diagnostic, *match.groups())
        return None

    def _line(self, diagnostic: Diagnostic) -> str:
        return self._lines[diagnostic.line - 1]

    def _has(self, pattern: str) -> bool:
        return re.search(pattern, self._code) is not None

    def unknown_tool(self, diagnostic: Diagnostic, name: str) -> str | None:
        if name in self._names:
            return None
        return f'there is no tool "{name}"{_hint(name, self._names)}'

    def unknown_key(self, diagnostic: Diagnostic, key: str, owner: str) -> str | None:
        if owner not in self._shapes:
            return None
        shape = self._shapes[owner]
        hint = _hint(key, shape.keys)
        if (shape.is_open and not hint) or (owner not in self._arguments and self._may_have(key)):
            return None
        return f'{owner} has no key "{key}"{hint}'

    def _may_have(self, key: str) -> bool:
        """Whether another member of a union has the key, or the program sets, tests for or catches it."""
        word = re.escape(key)
        handled = (
            rf"""KeyError|["']{word}["']\s*(\]\s*=(?!=)|[,)]|(not\s+)?in\b)|\b{word}=|(update\(|\|=)\s*{{"""
        )
        return self._has(handled) or any(
            key in s.keys for s in self._shapes.values() if s.name not in self._arguments
        )

    def missing_key(self, diagnostic: Diagnostic, key: str, owner: str) -> str | None:
        # The checker cannot see through `**` or a computed key, nor that an annotated dict is filled later.
        unsure = self._has(rf"[{{,(]\s*\*\*|\b{owner}\b") or self._has(r"""[{,]\s*(?!["'])[^\s{},:]+\s*:\s""")
        return None if unsure or owner not in self._arguments else f'{owner} needs the key "{key}"'

    def wrong_value(
        self, diagnostic: Diagnostic, key: str, declared: str, owner: str, given: str
    ) -> str | None:
        scalar = _ONE_SCALAR.fullmatch(given)
        if scalar is None or owner not in self._arguments:
            return None
        if declared in _DECLARED_SCALARS:
            wrong = _DECLARED_SCALARS[declared] != scalar.lastgroup
        else:  # a plain `str` may hold one of an enum's values
            wrong = given.startswith("Literal") or declared.startswith(("list[", "dict["))
        return f'"{key}" of {owner} must be {declared}, not {given}' if wrong else None

    def wrong_call(self, diagnostic: Diagnostic, name: str) -> str:
        return f'tools.{name} takes one dict, as in tools.{name}({{"key": value}})'

    def not_awaited(self, diagnostic: Diagnostic) -> str | None:
        line = self._line(diagnostic)
        own_function = re.match(r"\s*(\w+)\(", line)
        is_sure = re.search(r"(?<!await )\btools[.[]", line) or (
            own_function and self._has(rf"async def {own_function[1]}\(")
        )
        return "this call needs `await`" if is_sure else None

    def missing_module(self, diagnostic: Diagnostic, name: str) -> str | None:
        # An indented import may never run, or be caught.
        is_sure = self._line(diagnostic).startswith(("import ", "from ")) and name not in MODULES
        hint = TOOLS_IS_DEFINED if name == "tools" else ""
        return f"there is no module `{name}`{hint}" if is_sure and name != "__future__" else None

    def undefined_name(self, diagnostic: Diagnostic, name: str) -> str | None:
        # A capitalised name is likely a type in an annotation, which is never evaluated.
        if hasattr(builtins, name) or not name[0].islower() or self._has(r"import\s+\*|NameError"):
            return None
        never_bound = len(re.findall(rf"\b{name}\b", self._code)) <= self._undefined[diagnostic.message]
        return f"the name `{name}` is not defined" if never_bound else None


def _hint(name: str, known: Sequence[str]) -> str:
    return f": {hint}" if (hint := did_you_mean(name, known)) else ""


_RULES: list[tuple[str, Callable[..., str | None]]] = [
    (r"Object of type `Tools` has no attribute `(\w+)`", Mistakes.unknown_tool),
    (
        r'Method `__getitem__` .* key of type `Literal\["([^"\\]*)"\]` on object of type `Tools`',
        Mistakes.unknown_tool,
    ),
    (r'Unknown key "(.*?)" for TypedDict `(\w+)`', Mistakes.unknown_key),
    (r"Missing required key '(.*)' in TypedDict `(\w+)`", Mistakes.missing_key),
    (
        r'Invalid argument to key "(.*)" with declared type `(.*)` on TypedDict `(\w+)`: .* type `(.*)`',
        Mistakes.wrong_value,
    ),
    (
        r"(?:No argument|Too many|Argument `\w+` does not match).* bound method `Tools\.(\w+)`",
        Mistakes.wrong_call,
    ),
    (r"Argument to bound method `Tools\.(\w+)` .* found `(?:str|int|Literal\[[^`]*\])`", Mistakes.wrong_call),
    (r"Object of type `(?:CoroutineType|Awaitable)\[.*` is not awaited", Mistakes.not_awaited),
    (r"Cannot resolve imported module `(\w+)", Mistakes.missing_module),
    (r"Name `(\w+)` used when not defined", Mistakes.undefined_name),
]
