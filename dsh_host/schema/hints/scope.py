"""Where a hint was written, which gives its strings and type variables their meaning."""

import sys
from annotationlib import ForwardRef
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, Literal

import attrs

from dsh_host.schema.hints.definitions import Definitions
from dsh_host.schema.hints.errors import HintError
from dsh_host.schema.hints.node import Node
from dsh_host.values.errors import describe_exception

type Mode = Literal["input", "output"]


@attrs.define(eq=False)
class Scope:
    """A function, class or alias whose hints are being read, within the schema being built."""

    mode: Mode
    definitions: Definitions
    build: Callable[[Any, Scope], Node]
    refused: Sequence[tuple[object, str]]
    """Markers that must not appear in `Annotated`, each with the reason."""
    owner: Any
    bound: Mapping[Any, Node]
    """What each type variable stands for."""

    def node(self, hint: Any) -> Node:
        return self.build(self.resolve(hint), self)

    def enter(self, owner: Any, arguments: Sequence[Node] = ()) -> Scope:
        """The scope of `owner`, given these type arguments."""
        variables = getattr(owner, "__type_params__", ()) or getattr(owner, "__parameters__", ())
        bound = dict(zip(variables, arguments, strict=False))
        return Scope(self.mode, self.definitions, self.build, self.refused, owner, bound)

    def resolve(self, hint: Any) -> Any:
        """`hint`, evaluated if it is a string or was deferred."""
        for _ in range(8):  # a quoted hint under `from __future__ import annotations` is quoted twice
            if not isinstance(hint, (str, ForwardRef)):
                return hint
            try:
                reference = ForwardRef(hint) if isinstance(hint, str) else hint
                hint = reference.evaluate(owner=self.owner, locals=_visible_names(self.owner))
            except Exception as error:
                text = hint if isinstance(hint, str) else hint.__forward_arg__
                raise HintError(f"cannot evaluate {text!r} ({describe_exception(error)})") from error
        raise HintError(f"{hint!r} names no type")


def _visible_names(owner: Any) -> dict[str, Any]:
    """The names in the running functions and class bodies around `owner`, which a string does not capture."""
    qualname, module = getattr(owner, "__qualname__", ""), getattr(owner, "__module__", None)
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe() if "." in qualname else None
    while frame:
        if qualname.startswith(f"{frame.f_code.co_qualname}.") and frame.f_globals.get("__name__") == module:
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    if isinstance(owner, type):
        # Not every attribute: a field's default must not hide its type, as in `date: date = None`.
        names |= {name: member for name, member in vars(owner).items() if isinstance(member, type)}
        names[owner.__name__] = owner
    elif not callable(owner) and module in sys.modules:  # a type alias
        names = vars(sys.modules[module]) | names
    return names
