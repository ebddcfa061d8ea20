"""A step, for plain code."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from dsh_host.contract.events import LiveEvent
from dsh_host.contract.executors import ResolvedToolSet
from dsh_host.contract.results import ToolBatchResult
from dsh_host.host.step import Step as AsyncStep
from dsh_host.loop.signal import Signal
from dsh_host.sync.job import Block
from dsh_host.sync.mirror import Attribute, Mirror, awaited


class Step(Mirror[AsyncStep]):
    """Entering it decides which tools the model is shown, and only those can be called in it."""

    tools = Attribute[list[Any]](computed=True)
    system = Attribute[str](computed=True)
    tool_set = Attribute[ResolvedToolSet]()
    messages = Attribute[list[dict[str, Any]]]()
    result_messages = Attribute[list[dict[str, Any]]]()
    recovered = Attribute[list[dict[str, Any]]]()
    batch = Attribute[ToolBatchResult | None]()

    run = awaited(AsyncStep.run)

    @contextmanager
    def stream(self, reply: object, *, signal: Signal | None = None) -> Iterator[Iterator[LiveEvent]]:
        """`run`, with its events as they happen. Leaving the block before the last one aborts the batch."""
        block = Block(self._portal, self._inner.stream(reply, signal=signal))
        events = block.enter()
        try:
            yield self._each(events)
        except BaseException as error:
            block.leave(error, block.cancel)
            raise
        block.leave(None, block.cancel)

    def _each(self, events: AsyncIterator[LiveEvent]) -> Iterator[LiveEvent]:
        while (event := self._portal.run(lambda: anext(events, None))) is not None:
            yield event

    def __enter__(self) -> Self:
        self._portal.run(self._inner.__aenter__)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._portal.clean_up(partial(self._inner.__aexit__, kind, error, trace))
