"""What can go wrong with a hint, and with a value of its type."""

from collections.abc import Iterable
from typing import Self

from dsh_host.values.errors import describe_exception
from dsh_host.values.frozen import path_text

type Fault = tuple[tuple[str | int, ...], str]
"""A path into a value, and what is wrong there."""


class HintError(TypeError):
    """A type hint has no JSON form."""


class ShapeError(ValueError):
    """A value cannot be loaded or dumped, for a reason that its schema does not show."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(faults)

    @classmethod
    def because(cls, problem: str) -> Self:
        return cls([((), problem)])

    @classmethod
    def caused_by(cls, error: Exception, problem: str = "is invalid") -> Self:
        # The validators of attrs put the field and the value after their message.
        worded = isinstance(error, (ValueError, TypeError)) and error.args and isinstance(error.args[0], str)
        return cls.because(f"{problem}: {error.args[0] if worded else describe_exception(error)}")

    def at(self, step: str | int) -> Self:
        """This error, seen from the value that holds the faulty one at `step`."""
        self.faults = [((step, *path), problem) for path, problem in self.faults]
        return self

    @property
    def violations(self) -> list[str]:
        """Each fault with its path, such as `"rows[0].day" is not a valid date: ...`."""
        lines = []
        for path, problem in self.faults:
            place = path_text(path).removeprefix(".")
            lines.append(f'"{place}" {problem}' if place else f"the value {problem}")
        return lines

    def __str__(self) -> str:
        return "; ".join(self.violations)
