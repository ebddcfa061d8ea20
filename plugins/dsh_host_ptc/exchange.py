"""The host's side of the prelude: a program's calls go out, and it waits here, in its own thread."""

import heapq
import json
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import TIMEOUT_MAX

from pydantic_monty import ExternalResult, ExternalSettledResult

from dsh_host import Signal, ToolExecutionResult
from dsh_host_ptc.errors import RunFailure, clipped

type Calls = Sequence[tuple[str, str]]
"""Each call's tool, and its arguments as JSON text."""

type _Answer = tuple[bool, str]
"""Whether the call failed, and its message or else its value as JSON text."""

_PENDING: ExternalResult = {"future": ...}
# Holding the interpreter this long for quick calls saves the second round trip that a future costs.
_PATIENCE_SECONDS = 0.002
_PATIENCE_FOR_EACH_CALL = 0.0001
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Stopped(Exception):
    """The program was stopped from outside."""


class Exchange:
    """Calls are numbered from 0, and their results arrive in that order."""

    def __init__(self, send: Callable[[Calls], None], names: Sequence[str], limit: int, stop: Signal) -> None:
        self._send = send
        self._names = frozenset(names)
        self._limit = limit
        self._inbox: SimpleQueue[ToolExecutionResult | None] = SimpleQueue()
        self._sent = self._received = 0
        self._unanswered: deque[tuple[str, str]] = deque()
        self._failures: list[tuple[int, str]] = []
        """For each call that failed, its message's hash and how the model is shown the call."""
        self._answers: dict[int, _Answer] = {}
        self._futures: dict[int, int] = {}
        """The interpreter's id for each call that it has been told to wait for."""
        self._sleeps: list[tuple[float, int]] = []
        self._settled: dict[int, ExternalSettledResult] = {}
        self.deliver: Callable[[ToolExecutionResult], None] = self._inbox.put
        """Takes the next result, from any thread."""
        stop.on_abort(lambda: self._inbox.put(None))

    def exchange(self, future_id: int, arguments: Sequence[object]) -> ExternalResult:
        calls, number = self._checked(arguments)
        if calls:
            self._sent += len(calls)
            if self._sent > self._limit:
                raise RunFailure("call-limit", f"it made more than {self._limit} tool calls (max_sub_calls)")
            self._unanswered.extend(calls)
            self._send(calls)
        patience = 0.0
        if not (self._futures or self._sleeps or self._settled or number < self._received):
            patience = _PATIENCE_SECONDS + _PATIENCE_FOR_EACH_CALL * (self._sent - self._received)
        self._receive(patience)
        if number not in self._answers:
            self._futures[number] = future_id
            return _PENDING
        answers, self._answers = self._answers, {}
        return {"return_value": answers}

    def _checked(self, arguments: Sequence[object]) -> tuple[Calls, int]:
        """A program can call the prelude's function itself, with anything."""
        match arguments:
            case [list(calls), int(number)] if all(map(self._is_call, calls)):
                return calls, number
        raise RunFailure("protocol", "call tools only through `tools`")

    def _is_call(self, call: object) -> bool:
        match call:
            case (str(name), str()):
                return name in self._names
        return False

    def failed_with(self, message: str) -> list[str]:
        """The calls that gave this error, since an exception in the interpreter holds only its message."""
        return [call for digest, call in self._failures if digest == hash(message)]

    def start_sleep(self, future_id: int, seconds: float) -> ExternalResult:
        heapq.heappush(self._sleeps, (time.monotonic() + seconds, future_id))
        return _PENDING

    def sleep(self, seconds: float) -> ExternalResult:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._receive(left)
        return {"return_value": None}

    def settle(self) -> dict[int, ExternalSettledResult]:
        """Wait until a call or a sleep that the program is waiting for has ended."""
        self._receive(0)
        while True:
            now = time.monotonic()
            while self._sleeps and self._sleeps[0][0] <= now:
                self._settled[heapq.heappop(self._sleeps)[1]] = {"return_value": None}
            if self._settled:
                settled, self._settled = self._settled, {}
                return settled
            self._receive(self._sleeps[0][0] - now if self._sleeps else TIMEOUT_MAX)

    def _receive(self, seconds: float) -> None:
        """Wait at most this long for a result, and take all that have come."""
        with suppress(Empty):
            self._take(self._inbox.get(timeout=min(seconds, TIMEOUT_MAX)))
        while not self._inbox.empty():
            self._take(self._inbox.get())

    def _take(self, result: ToolExecutionResult | None) -> None:
        if result is None:
            raise Stopped
        number, self._received = self._received, self._received + 1
        # As text, no two values share a part that the program could change.
        text = result.error.message if result.is_error else _encode(result.value)
        answer = (result.is_error, text if text.isascii() else text.encode(errors="replace").decode())
        name, arguments = self._unanswered.popleft()
        if result.is_error:
            self._failures.append((hash(answer[1]), f"{name}({clipped(arguments, 200)})"))
        if number in self._futures:
            self._settled[self._futures.pop(number)] = {"return_value": {number: answer}}
        else:
            self._answers[number] = answer
