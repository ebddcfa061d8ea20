"""Reports a plain body that goes on running long after its signal has fired."""

from collections.abc import Iterator
from contextlib import contextmanager

from dsh_host.dispatch.call import Call
from dsh_host.dispatch.faults import logger
from dsh_host.loop.base import CancelScope
from dsh_host.loop.signal import Signal

STRAGGLER_SECONDS = 5


@contextmanager
def watch_for_straggler(call: Call, signal: Signal) -> Iterator[None]:
    runtime = call.batch.dispatcher.runtime
    patience: CancelScope | None = None
    is_running = True

    def start_clock() -> None:
        nonlocal patience
        if is_running:  # an abort from another thread may arrive after the host has closed
            patience = runtime.loop.cancel_scope(shield=True)
            runtime.background.start_soon(_report, call, patience)

    withdraw = signal.on_abort(lambda: runtime.loop.call(start_clock))
    try:
        yield
    finally:
        is_running = False
        withdraw()
        if patience is not None:
            patience.cancel()


async def _report(call: Call, patience: CancelScope) -> None:
    with patience:
        await call.batch.loop.sleep(STRAGGLER_SECONDS)
        logger.warning(
            "tool %r is still running %d s after its signal fired: "
            "a plain body cannot be interrupted, so it should check context.signal.aborted",
            call.name,
            STRAGGLER_SECONDS,
        )
