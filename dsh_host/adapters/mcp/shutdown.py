"""Noticing that uvicorn is stopping. It tells an app only after the app's open streams have ended."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio
from sse_starlette import EventSourceResponse


@asynccontextmanager
async def on_shutdown(callback: Callable[[], object]) -> AsyncIterator[None]:
    async def watch() -> None:
        # This response goes to nobody, and ends at shutdown as the SDK's streams for a handshake do.
        response = EventSourceResponse(_silence(), ping=0)
        await response({"type": "http", "method": "GET"}, _never, _discard)
        callback()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        yield
        tasks.cancel_scope.cancel()


async def _silence() -> AsyncIterator[bytes]:
    yield await _never()


async def _never() -> Any:
    await anyio.sleep_forever()


async def _discard(message: object) -> None:
    pass
