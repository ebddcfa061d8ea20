"""What every timed route looks like: calls in, model-ready text out."""

import asyncio
import importlib.metadata
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

type Style = Literal["asyncio", "trio", "sync"]
type Tools = Sequence[Callable[..., Any]]
type Hooks = Sequence[Callable[[], object]]
"""One counter per pass-through middleware; the middleware calls it once per call."""
type Row = dict[str, Any]


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class Host(NamedTuple):
    dispatch: Callable[[Sequence[Call]], Awaitable[list[str]]]
    schemas: Callable[[], Awaitable[Sequence[object]]]


type Adapter = Callable[[Tools, Hooks], AbstractAsyncContextManager[Host]]


def gathered(
    one: Callable[[Call], Awaitable[str]],
) -> Callable[[Sequence[Call]], Awaitable[list[str]]]:
    """Lend a batch route to a per-call entry point. A lone call spawns no task."""

    async def dispatch(calls: Sequence[Call]) -> list[str]:
        if len(calls) == 1:
            return [await one(calls[0])]
        return await asyncio.gather(*map(one, calls))

    return dispatch


def installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


@dataclass(frozen=True)
class Peer:
    adapter: Adapter
    distribution: str | None
    module: str
    has_hooks: bool = True
    style: Style = "asyncio"

    def version(self) -> str | None:
        """The installed version, or None when the peer is not installed."""
        if self.distribution is None:
            return sys.version.split()[0]
        return installed_version(self.distribution)
