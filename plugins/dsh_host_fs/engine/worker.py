"""A search process: runs the tasks that arrive on its input, until that closes."""

import os
import signal
import sys
from collections.abc import Callable

from .channel import receive, send
from .scan import scan
from .walk import walk
from .wildcards import PatternError

_TASKS: dict[str, Callable[..., object]] = {"scan": scan, "walk": walk}
_WATCH_SECONDS = 0.25


def serve(host: int) -> None:
    """Answer each task with `(its result, None)`, or `(None, what is wrong with its pattern)`."""

    def end_if_orphaned(*_: object) -> None:
        if os.getppid() != host:
            os._exit(1)

    # A runaway expression never reads its input again and starves threads, but it does run signal handlers.
    signal.signal(signal.SIGALRM, end_if_orphaned)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    while True:
        try:
            name, arguments = receive(sys.stdin.buffer)
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_REAL, _WATCH_SECONDS, _WATCH_SECONDS)
        try:
            send(sys.stdout.buffer, (_TASKS[name](*arguments), None))
        except PatternError as error:
            send(sys.stdout.buffer, (None, str(error)))
        signal.setitimer(signal.ITIMER_REAL, 0)
