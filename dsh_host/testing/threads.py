"""Threads that cannot keep the process alive, as a pool's would if a plugin hung in one."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextvars import Context
from typing import Any


class DaemonThreads(Executor):
    def submit[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        outcome = Future[T]()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(function(*args, **kwargs))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True, context=Context()).start()
        return outcome
