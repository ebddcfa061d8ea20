"""A record of every call to a plugin's listeners and guards."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import attrs

from dsh_host.contract.executions import ToolExecution
from dsh_host.dispatch.hooks import SPECS
from dsh_host.testing.intercept import Contribution, Function


@attrs.define(eq=False)
class HookCall:
    """One call to a listener or a guard, with what it returned or raised. A guard's `hook` is "guard"."""

    plugin: str | None
    hook: str
    execution: ToolExecution | None
    answer: Any = None
    error: BaseException | None = None


class HookRecorder:
    """`calls` are in the order in which they began: the outermost listener first."""

    def __init__(self) -> None:
        self.calls: list[HookCall] = []

    def of(self, hook: str, *, plugin: str | None = None) -> list[HookCall]:
        """The calls to one hook, of every plugin or of the named one."""
        if hook not in (known := [*SPECS.keys() - {"host_setup"}, "guard"]):
            raise ValueError(f'"{hook}" is not recorded: use one of {", ".join(sorted(known))}')
        return [each for each in self.calls if each.hook == hook and plugin in (None, each.plugin)]

    def wrap(self, part: Contribution) -> Function:
        def plain(*arguments: Any) -> Any:
            with self._recording(part, arguments) as call:
                call.answer = part.function(*arguments)
            return call.answer

        async def waiting(*arguments: Any) -> Any:
            with self._recording(part, arguments) as call:
                call.answer = await part.function(*arguments)
            return call.answer

        if inspect.iscoroutinefunction(SPECS.get(part.kind)):
            return waiting
        return plain if part.kind in SPECS or part.kind == "guard" else part.function

    @contextmanager
    def _recording(self, part: Contribution, arguments: tuple[Any, ...]) -> Iterator[HookCall]:
        call = HookCall(part.plugin, part.kind, execution_in(arguments))
        self.calls.append(call)
        try:
            yield call
        except BaseException as error:
            call.error = error
            raise


def execution_in(arguments: tuple[Any, ...]) -> ToolExecution | None:
    """The call that a hook's arguments are about."""
    return getattr(arguments[0], "execution", arguments[0]) if arguments else None
