"""Spies on a plugin's listeners."""

import inspect
from collections.abc import Callable
from typing import Any

import anyio

from dsh_host.contract.decisions import Accept, Allow, Ask, Block, Cancel, Deny
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.results import ToolExecutionFailure
from dsh_host.loop.base import Loop
from dsh_host.loop.signal import Signal
from dsh_host.testing.conformance import answers
from dsh_host.testing.conformance.judge import Judge, brief, origin, raised
from dsh_host.testing.intercept import Contribution, Function
from dsh_host.testing.recorder import execution_in
from dsh_host.values.errors import ToolError, innermost

LISTENER_GRACE_SECONDS = 1
_MOST_ATTEMPTS = 100
_NOT_ASKED = sentinel("NOT_ASKED")

_CHECKS: dict[str, Callable[..., None]] = {
    "tools_pre_execute": answers.pre_decision,
    "approval_request": answers.approval,
    "tools_execute": answers.result,
    "tools_post_execute": answers.post_decision,
    "tools_ptc_dispatch_log": answers.content,
}
_KINDS_OF_CALL = {
    "tools_pre_execute": "ordinary denied nested agentless",
    "approval_request": "ordinary denied nested",
    "tools_execute": "ordinary failed nested agentless",
    "tools_post_execute": "ordinary failed denied nested agentless",
    "tools_ptc_dispatch_log": "ordinary failed",
    "tools_result": "ordinary failed denied nested agentless",
    "tools_progress": "ordinary nested agentless",
    "tools_change": "ordinary",
}
_KEEPS = {"tools_pre_execute": ("keeps-deny", "keeps-ask"), "tools_post_execute": ("keeps-block",)}


def spy_on_listener(part: Contribution, judge: Judge, loop: Loop) -> Function:
    async def listen(*arguments: Any) -> Any:
        return await _Visit(part, judge, loop, arguments).run()

    def observe(*arguments: Any) -> None:
        try:
            with judge.running(part.where):
                part.function(*arguments)
        except Exception as error:
            _judge_survival(part, judge, arguments, None, error)
            raise
        _judge_survival(part, judge, arguments, None, None)

    if part.kind in _CHECKS:
        rules = ("answers-validly", "calls-next-legally", "stops-on-signal", "passes-cancellation")
        judge.expect(part.where, *rules, *_KEEPS.get(part.kind, ()))
    judge.expect(part.where, *(f"survives-{kind}" for kind in _KINDS_OF_CALL[part.kind].split()))
    return listen if part.kind in _CHECKS else observe


def lacks_dep(error: BaseException, judge: Judge) -> bool:
    """`require` fails a call by design, and then the code after it has not been tested."""
    if isinstance(error, ToolError) and error.code == "MISSING_DEP":
        judge.note(f"{error.message.partition(':')[0]}: calls with an agent get one from `deps`")
        return True
    return False


def _judge_survival(
    part: Contribution, judge: Judge, arguments: tuple[Any, ...], inner: object, error: BaseException | None
) -> None:
    execution = execution_in(arguments)
    met = _kinds_of_call(part.kind, execution, (inner, *arguments))
    rules = [f"survives-{kind}" for kind in _KINDS_OF_CALL[part.kind].split() if kind in met]
    rules = rules or ["survives-ordinary"]
    if error is None:
        for rule in rules:
            judge.record(rule, part.where)
    elif not lacks_dep(error, judge):
        # The plainest calls come first, so one fault is charged to the plainest that shows it.
        rule = judge.ledger.blamed.setdefault((part.where, origin(error)), rules[-1])
        judge.record(rule, part.where, raised(error), execution)


def _kinds_of_call(hook: str, execution: ToolExecution | None, seen: tuple[object, ...]) -> set[str]:
    if execution is None:
        return set()
    refused = any(each.outcome not in ("ask", "allowed-once", "block") for each in execution.verdicts)
    failed = any(isinstance(each, ToolExecutionFailure) or getattr(each, "is_error", False) for each in seen)
    kinds = {
        "denied": refused or (hook == "approval_request" and seen[0] == "rejected"),
        "failed": failed and not refused,
        "nested": execution.parent is not None,
        "agentless": execution.agent is None,
    }
    return {kind for kind, holds in kinds.items() if holds}


class Stopwatch:
    """Measures the time that passes after a signal has fired, while it is not paused."""

    def __init__(self, signal: Signal, loop: Loop) -> None:
        self.seconds = 0.0
        self.fired_at: float | None = None
        self._since = anyio.current_time()
        self._withdraw = signal.on_abort(lambda: loop.call(self._fire))

    def _fire(self) -> None:
        self.fired_at = anyio.current_time()

    def resume(self) -> None:
        self._since = anyio.current_time()

    def pause(self) -> None:
        if self.fired_at is not None:
            self.seconds += anyio.current_time() - max(self._since, self.fired_at)

    def stop(self, judge: Judge, where: str, grace: float, execution: ToolExecution) -> None:
        self.pause()
        self._withdraw()
        if self.fired_at is not None:
            fault = f"it went on for {self.seconds:.3g} s after the signal" if self.seconds > grace else None
            judge.record("stops-on-signal", where, fault, execution)


class _Visit:
    """One call to a listener that has a `call_next`."""

    def __init__(self, part: Contribution, judge: Judge, loop: Loop, arguments: tuple[Any, ...]) -> None:
        self._part, self._judge, self._loop = part, judge, loop
        self._arguments, self._next = arguments[:-1], arguments[-1]
        execution = execution_in(arguments)
        assert execution is not None
        self._execution = execution
        self._watch = Stopwatch(getattr(arguments[0], "signal", execution.signal), loop)
        self._mark = loop.mark()
        self._inner: object = _NOT_ASKED
        """What `call_next` last returned or raised."""
        self._attempts = self._in_flight = 0
        self._over = False

    def _record(self, rule: str, fault: str | None = None) -> None:
        self._judge.record(rule, self._part.where, fault, self._execution)

    async def run(self) -> Any:
        try:
            with self._judge.running(self._part.where):
                answer = await self._part.function(*self._arguments, self._call_next)
        except BaseException as error:
            self._judge_error(error)
            raise
        finally:
            self._over = True
            self._watch.stop(self._judge, self._part.where, LISTENER_GRACE_SECONDS, self._execution)
        self._judge_answer(answer)
        return answer

    async def _call_next(self, **options: Any) -> Any:
        self._attempts += 1
        if self._over:
            self._record("calls-next-legally", "it used call_next after it had returned")
        elif self._attempts > (_MOST_ATTEMPTS if self._part.kind == "tools_execute" else 1):
            self._record("calls-next-legally", f"it used call_next {self._attempts} times")
        if self._attempts > _MOST_ATTEMPTS:
            raise ToolError("the conformance suite stopped this listener's attempts")
        pending = self._next(**options)
        self._in_flight += 1
        self._watch.pause()
        try:
            self._inner = await pending
        except BaseException as error:
            self._inner = error
            raise
        finally:
            self._in_flight -= 1
            self._watch.resume()
        return self._inner

    def _judge_error(self, error: BaseException) -> None:
        cause = innermost(error)
        if isinstance(cause, self._loop.Cancelled):
            self._record("passes-cancellation")
        elif not (isinstance(self._inner, BaseException) and cause is innermost(self._inner)):
            on_purpose = isinstance(cause, ToolError) and not lacks_dep(cause, self._judge)
            _judge_survival(
                self._part, self._judge, self._arguments, self._inner, None if on_purpose else cause
            )

    def _judge_answer(self, answer: object) -> None:
        inner = self._inner
        _judge_survival(self._part, self._judge, self._arguments, inner, None)
        self._record("calls-next-legally", "it returned while call_next ran" if self._in_flight else None)
        if isinstance(inner, self._loop.Cancelled) and self._loop.is_cancelled(self._mark):
            self._record("passes-cancellation", f"its caller was cancelled, and it returned {brief(answer)}")
            return
        if inspect.iscoroutine(answer):
            self._record("answers-validly", "it returned a coroutine: an await is missing")
        elif answer is not inner:
            self._record(
                "answers-validly", answers.fault_in(answer, _CHECKS[self._part.kind], *self._arguments)
            )
        if self._part.kind == "tools_pre_execute":
            self._judge_keeping("keeps-deny", answer, (Allow, Ask), (Deny, Cancel))
            if isinstance(inner, Ask):
                self._judge_keeping("keeps-ask", answer, (Allow,), (Ask,))
        elif self._part.kind == "tools_post_execute":
            self._judge_keeping("keeps-block", answer, (Accept,), (Block,))

    def _judge_keeping(
        self, rule: str, answer: object, lenient: tuple[type, ...], strict: tuple[type, ...]
    ) -> None:
        inner = self._inner
        if isinstance(answer, lenient) and inner is _NOT_ASKED:
            self._record(rule, f"it returned {brief(answer)} without asking the inner listeners")
        elif isinstance(answer, lenient) and isinstance(inner, (*strict, Exception)):
            self._record(rule, f"it turned {brief(inner)} into {brief(answer)}")
        elif isinstance(inner, strict):
            self._record(rule)
