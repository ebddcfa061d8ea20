"""What a call touches, in terms that policy can match without knowing the tool."""

from pathlib import Path
from typing import ClassVar, Literal

import attrs

from dsh_host.values.serialize import ALWAYS


@attrs.frozen
class PathSubject:
    """A file or folder. `path` and `root` are absolute, with links and `..` resolved."""

    json_tags: ClassVar = {"kind": "path"}
    path: Path = attrs.field(converter=Path)
    root: Path = attrs.field(converter=Path)
    access: Literal["read", "write"] = attrs.field(default="read", metadata=ALWAYS)


@attrs.frozen
class CommandSubject:
    """One simple command. An `opaque` one may do more than its text shows, so no pattern can allow it."""

    json_tags: ClassVar = {"kind": "command"}
    command: str
    opaque: bool = False


@attrs.frozen
class TextSubject:
    """Anything else with a name: an address, a table, a recipient."""

    json_tags: ClassVar = {"kind": "text"}
    text: str


type Subject = PathSubject | CommandSubject | TextSubject


@attrs.frozen
class ToolHints:
    """What a tool says of itself, as in MCP's annotations. None means that it does not say."""

    read_only: bool | None = None
    destructive: bool | None = None
    idempotent: bool | None = None
    open_world: bool | None = None
