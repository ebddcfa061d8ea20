"""Type-checks a program against the SDK, in a worker of its own, without running it."""

import json
from collections import deque
from contextlib import suppress
from hashlib import sha256

from pydantic_monty import MontyCrashedError, MontyError, MontySession, MontyTypingError

from dsh_host import Signal
from dsh_host_ptc.errors import RunFailure
from dsh_host_ptc.mistakes import Diagnostic, Mistakes
from dsh_host_ptc.sdk import Sdk, stubs
from dsh_host_ptc.source import opening
from dsh_host_ptc.workers import UNLIMITED_ROUND_TRIPS, Workers

# Monty runs whatever passes its check. This line never does, and would stop the run if it did.
_NEVER_PASSES = "_only_checking_\n"
_MEMORY_BYTES = 1 << 30


class Checker:
    """Keeps its sessions, since the first check in one costs ten times as much as the later ones."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._idle: list[MontySession] = []
        self._passed: deque[bytes] = deque(maxlen=256)

    def check(self, code: str, sdk: Sdk, stop: Signal) -> None:
        """Raises `RunFailure` if the program has a mistake that is sure to fail it."""
        if "tools" not in code:
            return  # it can have no effect, so running it is the check
        bindings = sdk.mentioned_in(code)
        head = _NEVER_PASSES + stubs(bindings) + "".join(f"{line}\n" for line in opening(code))
        digest = sha256((head + code).encode()).digest()
        if digest in self._passed:
            return
        report = map(json.loads, self._report(head + code, stop).splitlines())
        skipped = head.count("\n")
        diagnostics = [Diagnostic(d["location"]["row"] - skipped, d["code"], d["message"]) for d in report]
        if found := Mistakes(code, sdk.names, bindings).among(diagnostics):
            raise RunFailure("type-check", "\n".join(["nothing was run", *found]))
        self._passed.append(digest)

    def _report(self, source: str, stop: Signal) -> bytes:
        # With no idle session, or one whose process has died meanwhile, take a new one.
        with suppress(IndexError, MontyCrashedError):
            return self._ask(self._idle.pop(), source, stop)
        session = self._workers.pool().checkout(
            type_check=True,
            type_check_format="jsonlines",
            limits={"max_memory": _MEMORY_BYTES, "max_suspensions": UNLIMITED_ROUND_TRIPS},
        )
        return self._ask(session.__enter__(), source, stop)

    def _ask(self, session: MontySession, source: str, stop: Signal) -> bytes:
        try:
            with self._workers.busy(session, stop):
                session.feed_run(source)
        except MontyTypingError as error:
            self._idle.append(session)
            return error.display().encode()
        except BaseException as error:
            session.__exit__()
            if isinstance(error, MontyCrashedError) or not isinstance(error, MontyError):
                raise
        return b""  # it could not be parsed, which running it will report

    def close(self) -> None:
        while self._idle:
            self._idle.pop().__exit__()
