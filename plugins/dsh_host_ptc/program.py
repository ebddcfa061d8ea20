"""Takes one program through the interpreter. It blocks, so it runs in a thread."""

import math
import re
from collections.abc import Sequence

from pydantic_monty import (
    FunctionSnapshot,
    FutureSnapshot,
    MontyComplete,
    MontyRuntimeError,
    MontySession,
    MontySyntaxError,
    SyncSnapshot,
)

from dsh_host import Signal
from dsh_host_ptc import prelude
from dsh_host_ptc.errors import RunFailure, clipped
from dsh_host_ptc.exchange import Exchange
from dsh_host_ptc.output import Output
from dsh_host_ptc.workers import UNLIMITED_ROUND_TRIPS, Workers

_FRAMES_SHOWN = 5


class Program:
    def __init__(self, code: str, names: Sequence[str], exchange: Exchange, output: Output) -> None:
        self._code = code
        self._names = names
        self._exchange = exchange
        self._output = output
        self._has_prelude = prelude.is_needed_by(code) is not None

    def run(self, workers: Workers, stop: Signal, max_memory: int) -> object:
        """What the program returns."""
        checkout = workers.pool().checkout(
            limits={"max_memory": max_memory, "max_suspensions": UNLIMITED_ROUND_TRIPS},
            os_policy={"sleep_system_max": math.inf},
            print_flush_interval=0,  # a worker that is killed takes its buffer with it
        )
        with checkout as session, workers.busy(session, stop):
            try:
                if self._has_prelude:
                    session.feed_run(prelude.SOURCE, inputs={prelude.NAMES: self._names})
                snapshot = self._start(session)
                while not isinstance(snapshot, MontyComplete):
                    snapshot = self._resume(snapshot)
            except (MontyRuntimeError, MontySyntaxError) as error:
                self._output.check_room()
                raise RunFailure("exception", self._describe(error)) from None
            return snapshot.output

    def _start(self, session: MontySession) -> SyncSnapshot:
        """The code runs as a module, which keeps its lines and strings as they are, but acts as a body."""
        lines = [*self._code.split("\n"), "None"]  # a last expression is not the result
        while True:
            try:
                return session.feed_start("\n".join(lines), print_callback=self._output.print)
            except MontySyntaxError as error:
                if not str(error).startswith("no binding for nonlocal"):
                    raise
                row = error.traceback()[-1].line - 1
                lines[row], changed = re.subn(r"\bnonlocal\b", "global", lines[row])
                if not changed:
                    raise

    def _resume(self, snapshot: SyncSnapshot) -> SyncSnapshot:
        assert not isinstance(snapshot, MontyComplete)
        if isinstance(snapshot, FutureSnapshot):
            return snapshot.resume(self._exchange.settle())
        if isinstance(snapshot, FunctionSnapshot):
            match snapshot.function_name:
                case prelude.EXCHANGE:
                    return snapshot.resume(self._exchange.exchange(snapshot.call_id, snapshot.args))
                case "system.async_sleep":
                    return snapshot.resume(self._exchange.start_sleep(snapshot.call_id, *snapshot.args))
                case "system.sleep":
                    return snapshot.resume(self._exchange.sleep(*snapshot.args))
        return snapshot.resume_auto()  # with no names, files or environment to offer, this refuses

    def _describe(self, error: MontyRuntimeError | MontySyntaxError) -> str:
        summary, frames = clipped(error.display("type-msg"), 5000), error.traceback()
        in_prelude = [self._has_prelude and each.filename == "<python-input-0>" for each in frames]
        if in_prelude[-1:] == [True]:
            summary = re.sub("^RuntimeError", "ToolCallError", summary)
        if summary.startswith("MemoryError"):
            summary += " (max_memory_bytes)"
        last_line = self._code.count("\n") + 1
        places = [
            f"line {min(each.line, last_line)}: {clipped((each.source_line or '').strip(), 200)}"
            for each, hidden in zip(frames, in_prelude, strict=True)
            if not hidden
        ]
        return "\n".join([summary, *places[-_FRAMES_SHOWN:]])
