"""Concurrency caps. A call lends its slot to the calls nested in it, so they never wait for their parent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

from dsh_host import Signal
from dsh_host_limits.settings import Cap


class Slots:
    """The slots of one cap, or the single one that a running call took from `source` and can lend."""

    def __init__(self, limit: Cap, source: Slots | None = None) -> None:
        self.limit = limit
        self.origin: Slots = source.origin if source else self
        self._source = source
        self._free = 1 if source else limit.calls
        self._closed = False

    @property
    def available(self) -> bool:
        return self._free > 0 and not self._closed

    def take(self) -> Slots:
        self._free -= 1
        return Slots(self.limit, self)

    def close(self) -> None:
        """The holder is done. The slot goes back once any borrower is done too."""
        self._closed = True
        self._return_if_unused()

    def _return_if_unused(self) -> None:
        if self._closed and self._free and self._source:
            self._source._free += 1
            self._source._return_if_unused()


_LENT: ContextVar[tuple[Slots, ...]] = ContextVar("dsh_host_limits.lent", default=())
"""The slots of the enclosing calls, nearest first. A child agent's calls inherit them as well."""


class Claim:
    """One call's need for a slot under each of its caps. It takes all or none, so claims cannot interlock."""

    def __init__(self, caps: Sequence[Slots]) -> None:
        self._choices = {cap: [*(each for each in _LENT.get() if each.origin is cap), cap] for cap in caps}
        self.held: list[Slots] = []
        self.woken = Signal()

    def full_caps(self) -> list[Cap]:
        return [cap.limit for cap, each in self._choices.items() if not any(s.available for s in each)]

    def take(self) -> bool:
        if self.full_caps():
            return False
        self.held = [next(s for s in each if s.available).take() for each in self._choices.values()]
        return True


class Queue:
    """The claims that wait, first come first served."""

    def __init__(self) -> None:
        self._waiting: dict[Claim, None] = {}

    @contextmanager
    def claim(self, caps: Sequence[Slots]) -> Iterator[Claim]:
        """Whatever the claim holds is given back after the block."""
        claim = Claim(caps)
        outer = _LENT.get()
        try:
            yield claim
        finally:
            _LENT.set(outer)
            for slot in claim.held:
                slot.close()
            if claim.held:
                self._serve()

    async def acquire(self, claim: Claim, signal: Signal) -> Cap | None:
        """Returns the cap that stayed full, if the wait ran out or the signal fired."""
        if not claim.take():
            self._waiting[claim] = None
            unlink = claim.woken.follow(signal)
            try:
                with anyio.move_on_after(min(cap.max_wait_ms for cap in claim.full_caps()) / 1000):
                    await claim.woken.wait()
            finally:
                unlink()
                self._waiting.pop(claim, None)
            if not (claim.held or claim.take()):
                return claim.full_caps()[0]
        _LENT.set((*claim.held, *_LENT.get()))
        return None

    def _serve(self) -> None:
        for claim in list(self._waiting):
            if claim.take():
                del self._waiting[claim]
                claim.woken.abort()
