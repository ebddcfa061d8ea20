"""The pool and the barriers that one agent's batches, or one call's nested calls, share."""

from typing import Protocol


class Waiter(Protocol):
    def wake(self) -> None: ...


class Gate:
    """A call holds a slot from its start until its dispatch ends, and is open until it commits."""

    __slots__ = ("exclusive", "open", "running", "waiting")

    def __init__(self) -> None:
        self.running = 0
        self.open = 0
        self.exclusive = False
        self.waiting: dict[Waiter, None] = {}
        """Schedulers held up by another's calls, first come first served."""

    def admits(self, waiter: Waiter, parallel: bool, limit: int) -> bool:
        if self.waiting and next(iter(self.waiting)) is not waiter:
            return False
        return (self.running < limit and not self.exclusive) if parallel else not self.open

    def enter(self, parallel: bool) -> None:
        self.running += 1
        self.open += 1
        self.exclusive = not parallel

    def free_slot(self) -> None:
        self.running -= 1
        if self.waiting:
            self._wake_first()

    def leave(self) -> None:
        self.open -= 1
        self.exclusive = False
        if self.waiting:
            self._wake_first()

    def stop_waiting(self, waiter: Waiter) -> None:
        if waiter in self.waiting:
            del self.waiting[waiter]
            if self.waiting:
                self._wake_first()

    def _wake_first(self) -> None:
        next(iter(self.waiting)).wake()
