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
from dsh_host_ptc.advice import advice
from dsh_host_ptc.errors import RunFailure, clipped
from dsh_host_ptc.exchange import Exchange
from dsh_host_ptc.output import Output
from dsh_host_ptc.source import opening
from dsh_host_ptc.workers import UNLIMITED_ROUND_TRIPS, Workers

_FRAMES_SHOWN = 5
_CALLS_SHOWN = 3


class Program:
    def __init__(
        self, code: str, names: Sequence[str], exchange: Exchange, output: Output, stop: Signal
    ) -> None:
        self._lines = code.split("\n")
        self._opening = opening(code)
        self._stop = stop
        self._names = names
        self._exchange = exchange
        self._output = output
        self._has_prelude = prelude.is_needed_by(code) is not None

    def run(self, workers: Workers, max_memory: int) -> object:
        """What the program returns."""
        checkout = workers.pool().checkout(
            limits={"max_memory": max_memory, "max_suspensions": UNLIMITED_ROUND_TRIPS},
            os_policy={"sleep_system_max": math.inf},
            print_flush_interval=0,  # a worker that is killed takes its buffer with it
        )
        with checkout as session, workers.busy(session, self._stop):
            try:
                if self._has_prelude:
                    session.feed_run(prelude.SOURCE, inputs={prelude.NAMES: self._names})
                snapshot = self._start(session)
                while not isinstance(snapshot, MontyComplete):
                    snapshot = self._resume(snapshot)
            except (MontyRuntimeError, MontySyntaxError) as error:
                raise RunFailure("exception", self._describe(error)) from None
            finally:
                self._output.check_room()
            return snapshot.output

    def _print(self, stream: str, text: str) -> None:
        # Monty would hold an exception back until the program next called out, which a flood never does.
        if not self._output.print(text):
            self._stop.abort()

    def _start(self, session: MontySession) -> SyncSnapshot:
        """The code runs as a module, which keeps its lines and strings as they are, but acts as a body."""
        lines = [*self._opening, *self._lines, "None"]  # a last expression is not the result
        while True:
            try:
                return session.feed_start("\n".join(lines), print_callback=self._print)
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
        places = [self._place(each.line) for each, ours in zip(frames, in_prelude, strict=True) if not ours]
        # One line may make many calls, and a call that fails under `gather` has no line at all.
        calls = self._exchange.failed_with(error.display("msg"))[-_CALLS_SHOWN:]
        culprits = [f"failed call: {each}" for each in calls]
        return "\n".join([summary + advice(summary), *places[-_FRAMES_SHOWN:], *culprits])

    def _place(self, line_as_run: int) -> str:
        line = min(line_as_run - len(self._opening), len(self._lines))
        return f"line {line}: {clipped(self._lines[line - 1].strip(), 200)}"
