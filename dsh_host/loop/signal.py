"""A request to stop, which any thread can make and any loop can wait for."""

from collections.abc import Callable

from dsh_host.loop.current import current_loop


class Signal:
    """Fires once. Pass one to a batch or a step, and call `abort` to stop it."""

    __slots__ = ("__weakref__", "_callbacks", "_reasons", "fired")

    def __init__(self) -> None:
        # Each step below is one atomic list or dict operation, so a signal handler may call `abort` too.
        self._reasons: list[object] = []
        self._callbacks: dict[Callable[[], object], bool] = {}
        self.fired = False  # `aborted`, for the dispatcher, which looks too often for a property

    @property
    def aborted(self) -> bool:
        """Whether it has fired."""
        return self.fired

    @property
    def reason(self) -> object:
        """What the first `abort` was given."""
        return self._reasons[0] if self._reasons else None

    def abort(self, reason: object = None) -> None:
        """Fire, from any thread. Later calls do nothing."""
        if not self.fired:
            self._reasons.append(reason)
            self.fired = True
            for callback in self._callbacks.copy():
                self._run_once(callback)

    def on_abort(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Call `callback` once, in the thread that aborts, or now if that has happened.

        Returns a function that withdraws it. The callback must be quick and must not raise.
        """

        def entry() -> None:
            callback()

        self._callbacks[entry] = True
        if self.fired:
            self._run_once(entry)
        return lambda: self._callbacks.pop(entry, None)

    def follow(self, other: Signal) -> Callable[[], object]:
        """Fire when `other` does, with its reason. Returns a function that ends the link."""
        return other.on_abort(lambda: self.abort(other.reason))

    async def wait(self) -> None:
        """Return once it has fired."""
        loop = current_loop()
        fired = loop.event()
        withdraw = self.on_abort(lambda: loop.call(fired.set))
        try:
            await fired.wait()
        finally:
            withdraw()

    def _run_once(self, callback: Callable[[], object]) -> None:
        if self._callbacks.pop(callback, False):
            callback()

    def __repr__(self) -> str:
        return f"<Signal aborted={self.aborted}>"
