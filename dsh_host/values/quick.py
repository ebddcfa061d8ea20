"""Frozen records at a third of the cost, for those that every call makes."""

from typing import Any

import attrs


def quick[T](frozen: type[T]) -> type[T]:
    """A constructor that takes every field of a frozen attrs class by position, and runs no converter.

    attrs calls `object.__setattr__` for each field. This fills in a writable subclass, then freezes it.
    """
    names = [field.name for field in attrs.fields(frozen)]  # type: ignore[arg-type]
    stores = "".join(f"self.{name} = {name}; " for name in names)
    members: dict[str, Any] = {
        "__slots__": (),
        "__setattr__": object.__setattr__,
        "__delattr__": object.__delattr__,
    }
    exec(f"def __init__(self, {', '.join(names)}): {stores}self.__class__ = cls", {"cls": frozen}, members)
    return type(frozen.__name__, (frozen,), members)
