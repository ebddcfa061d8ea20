"""The events of a live view, waiting for their reader."""

from collections import deque
from typing import Self

from dsh_host.contract.events import LiveEvent
from dsh_host.loop.base import Event, Loop


class Feed:
    """A queue that never blocks its writer, so a slow reader cannot hold up a batch."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._events: deque[LiveEvent] = deque()
        self._news: Event | None = None
        self._error: BaseException | None = None
        self.ended = loop.event()

    def put(self, event: LiveEvent) -> None:
        self._events.append(event)
        self._wake()

    def end(self, error: BaseException | None) -> None:
        self._error = error
        self.ended.set()
        self._wake()

    def raise_error(self) -> None:
        """Raise the batch's exception, once."""
        error, self._error = self._error, None
        if error is not None:
            raise error

    def _wake(self) -> None:
        if self._news is not None:
            self._news.set()
            self._news = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> LiveEvent:
        while not self._events:
            if self.ended.is_set():
                self.raise_error()
                raise StopAsyncIteration
            self._news = self._news or self._loop.event()
            await self._news.wait()
        return self._events.popleft()
