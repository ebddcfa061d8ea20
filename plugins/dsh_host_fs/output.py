"""What the tools' results have in common."""

import json
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypedDict

from dsh_host import Text, ToolError, ToolHints
from dsh_host_fs.settings import FsSettings

READ_ONLY = ToolHints(read_only=True, destructive=False, idempotent=True, open_world=False)


class File(TypedDict):
    path: str
    size: int
    version: str


def too_large(what: str, size: int, settings: FsSettings, limit: str) -> ToolError:
    return ToolError(
        f"{what} has {size} bytes, and the limit is {getattr(settings, limit)} ({limit})", "TOO_LARGE"
    )


def quoted(text: str) -> str:
    """As a JSON string, so that no name can pass for more lines of output, and a model can send it back."""
    return json.dumps(text, ensure_ascii=not text.isprintable())


def shown(path: str) -> str:
    return path if path.isprintable() else quoted(path)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def capped[T](items: Iterable[T], line: Callable[[T], str], max_items: int, max_bytes: int) -> list[T]:
    """The first items whose lines fit. One always does, so that paging gets on."""
    kept: list[T] = []
    for item in islice(items, max_items):
        max_bytes -= len(line(item).encode()) + 1
        if max_bytes < 0 and kept:
            break
        kept.append(item)
    return kept


def with_notes(lines: Iterable[str], notes: Iterable[str]) -> list[Text]:
    return [Text("\n".join([*lines, *(f"[{note}]" for note in notes)]))]
