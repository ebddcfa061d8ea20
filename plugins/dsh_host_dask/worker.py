"""The task: runs one body, in a worker's thread."""

import asyncio
import inspect
import pickle
import threading
from collections.abc import Awaitable
from typing import Any

import anyio
from distributed import get_worker

from dsh_host import Signal, ToolOutputError
from dsh_host_dask.errors import NotRemoteError, summary
from dsh_host_dask.messages import Job, Outcome
from dsh_host_dask.pickling import dumps
from dsh_host_dask.raised import Raised
from dsh_host_dask.remote_context import RemoteContext
from dsh_host_dask.tickets import PROGRESS

_INTERRUPTED = object()


def run_job(job: Job, key: str, topic: str) -> Outcome | None:
    """None if the call has been withdrawn, or its body has started before."""
    worker: Any = get_worker()
    loop, outcome = worker.loop.asyncio_loop, Outcome()
    context = RemoteContext(
        job,
        outcome,
        lambda report: worker.log_event(topic, {"action": PROGRESS, "key": key, "report": report}),
    )
    signal = context.signal
    try:
        body = pickle.loads(job.body)  # imports may be slow, and until the claim an abort costs nothing
    except BaseException as error:
        refusal = NotRemoteError(job.name, f"its body cannot be loaded there ({summary(error)})")
        return Outcome(raised=Raised.of(refusal))
    claim = worker.scheduler.dsh_host_claim(key=key, worker=worker.address)
    if asyncio.run_coroutine_threadsafe(claim, loop).result() is not True:
        return None
    ended = threading.Event()
    asyncio.run_coroutine_threadsafe(_relay_signal(worker.scheduler, key, signal, ended), loop)
    try:
        value = body(context.arguments, context)
        if inspect.isawaitable(value):
            value = anyio.run(_await_under, signal, value, backend=job.loop)
        if value is not _INTERRUPTED:
            outcome.value = _dump_value(job.name, value)
    except BaseException as error:
        if error is not signal.reason:
            outcome.raised = Raised.of(error)
    ended.set()
    outcome.signalled = signal.aborted
    return outcome


async def _relay_signal(scheduler: Any, key: str, signal: Signal, ended: threading.Event) -> None:
    reason = None
    try:
        if pickled := await scheduler.dsh_host_watch(key=key):
            reason = pickle.loads(pickled)
    finally:  # with the scheduler gone, nobody is waiting for the body either
        if not ended.is_set():
            signal.abort(reason.rebuild() if isinstance(reason, Raised) else reason)


async def _await_under(signal: Signal, pending: Awaitable[object]) -> object:
    async def interrupt() -> None:
        await signal.wait()
        group.cancel_scope.cancel()

    value, failure = _INTERRUPTED, None
    async with anyio.create_task_group() as group:
        group.start_soon(interrupt)
        try:
            value = await pending
        except Exception as error:  # raised below, so that the task group does not wrap it
            failure = error
        group.cancel_scope.cancel()
    if failure is not None:
        raise failure
    return value


def _dump_value(name: str, value: object) -> bytes:
    try:
        return dumps(value)
    except Exception as error:
        raise ToolOutputError(name, [f"value is not lossless JSON: {summary(error)}"]) from None
