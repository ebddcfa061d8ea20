"""Getting a session's events into its store. Those that wait together share one write."""

from collections.abc import Sequence
from contextlib import suppress

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import SessionConflict, SessionStore
from dsh_host.loop.base import Event, Loop, Nursery
from dsh_host.values.errors import ClosedError

_MOST_TICKS_TO_GATHER = 32


class _Write:
    """One call of the store's `append`, which takes all the events that are waiting when it begins."""

    def __init__(self, done: Event) -> None:
        self.done = done
        self.error: Exception | None = None


class Saver:
    def __init__(self, store: SessionStore, id: str, loop: Loop, background: Nursery) -> None:
        if isinstance(store, type):
            raise TypeError(f"session must be a store, not the class {store.__name__}")
        if hasattr(store, "claim") and not hasattr(store, "release"):
            raise TypeError(f"the store {type(store).__name__} has claim, so it needs release too")
        self.store = store
        self.saved = 0
        self.unsaved: list[SessionEvent] = []
        self._claimed = False
        self._id = id
        self._loop = loop
        self._background = background
        self._locked = False
        self._released = False
        self._conflict: SessionConflict | None = None
        self._next: _Write | None = None
        self._writing = False

    async def load(self) -> Sequence[SessionEvent]:
        return await self.store.load(self._id)

    async def flush(self) -> None:
        """Claim the session if need be, and return once every event so far is stored.

        A cancellation is raised only afterwards. After a failure the events wait for the next attempt.
        """
        if self._claimed and not self.unsaved:
            return
        if self._released:
            raise ClosedError(f'agent "{self._id}" is closed')
        write = self._next = self._next or _Write(self._loop.event())
        if not self._writing:
            self._writing = True
            self._background.start_soon(self._write_all)
        await self._loop.wait_out(write.done)
        if write.error is not None:
            raise write.error

    async def close(self) -> None:
        """Store what a failure left over, if that now works, and let another writer in."""
        if self.unsaved:
            with suppress(Exception):  # whoever was waiting for these events has been told
                await self.flush()
        self._released = True
        await self._unlock()

    async def _unlock(self) -> None:
        if self._locked:
            self._locked = False
            await self.store.release(self._id)  # type: ignore[attr-defined]

    async def _write_all(self) -> None:
        # In a task of its own, since a write that is cut short may or may not have happened.
        with self._loop.cancel_scope(shield=True):
            while (write := self._next) is not None:
                try:
                    await self._gather()
                    self._next = None
                    await self._write()
                except Exception as error:
                    write.error = error
                except BaseException as error:
                    self._conflict = write.error = SessionConflict(f"a write was cut short by {error!r}")
                    self._next = None if self._next is write else self._next
                write.done.set()
        self._writing = False

    async def _gather(self) -> None:
        """Let calls that are about to log something join this write."""
        quiet = 0  # trio shuffles each tick, so one quiet tick may fall between two busy ones
        for _ in range(_MOST_TICKS_TO_GATHER):
            waiting = len(self.unsaved)
            await self._loop.sleep(0)
            quiet = quiet + 1 if len(self.unsaved) == waiting else 0
            if quiet == 2:
                return

    async def _write(self) -> None:
        if self._conflict is not None:
            raise self._conflict
        if not self._locked and hasattr(self.store, "claim"):
            await self.store.claim(self._id)
            self._locked = True
        events = self.unsaved[:]
        if self._claimed and not events:
            return
        try:
            await self.store.append(self._id, events, expected_seq=self.saved)
        except SessionConflict as conflict:
            self._conflict = conflict
            await self._unlock()
            raise
        self._claimed = True
        self.saved += len(events)
        del self.unsaved[: len(events)]
