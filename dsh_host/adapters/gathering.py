"""Making a batch again of the calls that a framework hands over one by one, each in its own task.

Only a call that was handed over runs, so one that the framework's own checks hold back does not.
"""

import asyncio

from dsh_host.adapters.steps import FrameworkStep
from dsh_host.contract.results import ToolBatchResult, ToolCall, ToolExecutionResult
from dsh_host.loop.current import current_loop
from dsh_host.loop.signal import Signal


class _Group:
    def __init__(self) -> None:
        self.calls: list[ToolCall | None] = []
        self.expected: dict[str, int] = {}
        """The place kept for each call that has yet to come."""
        self.arrival = asyncio.Event()
        self.signal = Signal()
        self.done = asyncio.Event()
        self.task: asyncio.Task[ToolBatchResult] | None = None
        self.waiting = 0

    def keep_place(self) -> int:
        self.calls.append(None)
        return len(self.calls) - 1

    def add(self, call: ToolCall) -> int:
        place = self.expected.pop(call.id) if call.id in self.expected else self.keep_place()
        self.calls[place] = call
        self.waiting += 1
        self.arrival.set()
        return place

    def withdraw(self) -> None:
        """The other callers still need results, so only the last one can cancel."""
        self.waiting -= 1
        self.signal.abort("the caller was cancelled")
        if not self.waiting and self.task is not None:
            self.task.cancel()


class Gathering:
    """Calls that come together are one batch. Those that come while it runs are the next."""

    def __init__(self, step: FrameworkStep) -> None:
        self._step = step
        self._group = _Group()
        self._one_at_a_time = asyncio.Lock()

    def expect(self, call_id: str) -> None:
        """Keep a place in the order for a call that is sure to come."""
        if call_id not in self._group.expected:
            self._group.expected[call_id] = self._group.keep_place()

    async def run(self, call: ToolCall) -> ToolExecutionResult:
        """A cancellation aborts the call's batch, and is raised once that has drained."""
        group = self._group
        place = group.add(call)
        if group.task is None:
            # The task starts after those that are ready now: the calls beside this one.
            group.task = asyncio.create_task(self._send(group), eager_start=False)
            group.task.add_done_callback(lambda _: self._finish(group))
        try:
            await group.done.wait()
        except asyncio.CancelledError:
            group.withdraw()
            await current_loop().wait_out(group.done)
            raise
        return group.task.result().results[place].result

    async def _send(self, group: _Group) -> ToolBatchResult:
        async with self._one_at_a_time:
            while group.expected:
                group.arrival.clear()
                await group.arrival.wait()
            self._group = _Group()
            return await self._step.execute(list(filter(None, group.calls)), group.signal)

    def _finish(self, group: _Group) -> None:
        if self._group is group:  # it was cancelled before it was sent
            self._group = _Group()
        group.done.set()
