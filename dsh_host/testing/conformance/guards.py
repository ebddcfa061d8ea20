"""Spies on a plugin's guards and its other rules."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from dsh_host.contract.executions import ToolExecution
from dsh_host.testing.conformance import answers
from dsh_host.testing.conformance.judge import Judge, brief, raised
from dsh_host.testing.conformance.listeners import lacks_dep
from dsh_host.testing.intercept import Contribution, Function

_CHECKS: dict[str, Callable[[Any], None]] = {
    "waive_approval": answers.boolean,
    "redact": lambda text: answers.need(isinstance(text, str), "a string"),
    "delegate": lambda body: answers.need(body is None or callable(body), "a function or None"),
    "prompt": lambda section: answers.need(isinstance(section.text, str), "a string or None"),
}
"""Of the other rules' answers, the host reads only whether they are true."""


def spy_on_guard(part: Contribution, judge: Judge) -> Function:
    where = part.where
    judge.expect(where, "guard-only-denies", "guard-never-raises", "guard-is-stable")

    def guard(execution: ToolExecution) -> Any:
        try:
            with judge.running(where):
                answer, again = part.function(execution), part.function(execution)
        except Exception as error:
            if not lacks_dep(error, judge):
                judge.record("guard-never-raises", where, raised(error), execution)
            raise
        judge.record("guard-never-raises", where)
        change = None if answer == again else f"it answered {brief(answer)} and then {brief(again)}"
        judge.record("guard-is-stable", where, change, execution)
        if answer is not None:
            judge.record(
                "guard-only-denies", where, answers.fault_in(answer, answers.guard_answer), execution
            )
        return answer

    return guard


def spy_on_rule(part: Contribution, judge: Judge) -> Function:
    where, check = part.where, _CHECKS.get(part.kind, bool)
    judge.expect(where, "callback-is-total")

    def blame(error: Exception, arguments: tuple[Any, ...]) -> None:
        if not lacks_dep(error, judge):
            given = getattr(arguments[0], "name", arguments[0])
            judge.record("callback-is-total", where, f"{raised(error)}, given {brief(given)}")

    def judged(answer: object) -> object:
        judge.record("callback-is-total", where, answers.fault_in(answer, check))
        return answer

    async def awaited(pending: Awaitable[object], arguments: tuple[Any, ...]) -> object:
        try:
            with judge.running(where):
                return judged(await pending)
        except Exception as error:
            blame(error, arguments)
            raise

    def rule(*arguments: Any) -> Any:
        try:
            with judge.running(where):
                answer = part.function(*arguments)
        except Exception as error:
            blame(error, arguments)
            raise
        return awaited(answer, arguments) if inspect.isawaitable(answer) else judged(answer)

    return rule
