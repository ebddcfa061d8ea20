"""Tool names that every provider accepts."""

import re
from collections.abc import Iterable
lazy import hashlib

_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_UNPORTABLE_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")


def respelled(name: str, attempt: int = 0) -> str:
    """A portable spelling. Its digest keeps `a.b` apart from `a_b` and `a/b` without knowing of them."""
    stem = _UNPORTABLE_CHARACTER.sub("_", name[:55])
    if not _PORTABLE.match(stem):
        stem = f"_{stem[:54]}"
    digest = hashlib.sha256(f"{attempt}:{name}".encode(errors="surrogatepass")).hexdigest()
    return f"{stem}_{digest[:8]}"


class WireNames:
    """Maps tools' names to portable ones and back. A name that is already portable is kept."""

    __slots__ = ("_from_wire", "_to_wire")

    def __init__(self, names: Iterable[str]) -> None:
        self._to_wire: dict[str, str] = {}
        self._from_wire: dict[str, str] = {}
        taken = set(names)
        for name in sorted(name for name in taken if not _PORTABLE.fullmatch(name)):
            attempt = 0
            while (wire_name := respelled(name, attempt)) in taken:
                attempt += 1
            taken.add(wire_name)
            self._to_wire[name] = wire_name
            self._from_wire[wire_name] = name

    def to_wire(self, name: str) -> str:
        return self._to_wire.get(name, name)

    def from_wire(self, wire_name: str) -> str:
        """The tool's own name. An unknown name comes back unchanged."""
        return self._from_wire.get(wire_name, wire_name)
