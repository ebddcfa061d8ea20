"""The part of `ToolRunContext` that a body has on a worker."""

import pickle
from collections.abc import Callable
from typing import Never

from dsh_host import Signal, ToolRunContext, UserMessage
from dsh_host_dask.errors import NotRemoteError
from dsh_host_dask.messages import Job, Outcome


class RemoteContext:
    def __init__(self, job: Job, outcome: Outcome, report: Callable[[bytes], None]) -> None:
        self.name = job.name
        self.call_id = job.call_id
        self.root_call_id = job.root_call_id
        self.arguments = pickle.loads(job.arguments)
        self.signal = Signal()
        self._outcome = outcome
        self._report = report

    def progress(
        self, message: str | None = None, *, done: float | None = None, total: float | None = None
    ) -> None:
        if not isinstance(message, str | None):
            raise TypeError(f"a progress message must be a string, not {type(message).__name__}")
        self._report(pickle.dumps((message, done, total)))

    def defer_context(self, message: UserMessage) -> None:
        if not isinstance(message, UserMessage):
            raise TypeError(f"defer_context() takes a UserMessage, not {type(message).__name__}")
        self._outcome.contexts.append(message)

    def conclude_turn(self) -> None:
        self._outcome.concluded = True

    def require(self, kind: type) -> Never:
        raise NotRemoteError(self.name, f"it needs the dep {kind.__name__}, and deps never leave the host")

    def __getattr__(self, name: str) -> Never:
        if name.startswith("_") or not hasattr(ToolRunContext, name):
            raise AttributeError(f"'ToolRunContext' object has no attribute {name!r}")
        raise NotRemoteError(self.name, f"context.{name} exists only in the host")
