"""Which calls are tried again, and when."""

import logging
import random
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import anyio
import attrs
from attrs.validators import ge, le

from dsh_host import (
    NextExecute,
    PluginContext,
    ToolExecution,
    ToolExecutionResult,
    ToolFailure,
    did_you_mean,
    hookimpl,
)

logger = logging.getLogger("dsh_host.retry")

_NEVER = frozenset(
    {
        "ABORTED",
        "ABORTED_BEFORE_DISPATCH",
        "INVALID_ARGS",
        "INVALID_TOOL_OUTPUT",
        "REDACTION_FAILED",
        "TOOL_OUTCOME_UNKNOWN",
        "UNKNOWN_TOOL",
    }
)
_SAME_EVERY_TIME = (
    "AssertionError",
    "AttributeError",
    "FileExistsError",
    "FileNotFoundError",
    "ImportError",
    "IndexError",
    "IsADirectoryError",
    "KeyError",
    "ModuleNotFoundError",
    "NameError",
    "NotADirectoryError",
    "NotImplementedError",
    "PermissionError",
    "RecursionError",
    "TypeError",
    "Unicode*Error",
    "ValidationError",
    "ValueError",
    "ZeroDivisionError",
)


@attrs.frozen(kw_only=True)
class RetrySettings:
    attempts: int = attrs.field(default=3, validator=[ge(1), le(100)])
    delay_ms: float = attrs.field(default=200, validator=ge(0))
    max_delay_ms: float = attrs.field(default=5000, validator=ge(0))
    safe: Sequence[str] = ()
    exclude: Sequence[str] = ()
    on: Sequence[str] = attrs.field(default=("TOOL_TIMEOUT", "TRANSIENT", "*Error", "*Exception", "*Timeout"))
    not_on: Sequence[str] = _SAME_EVERY_TIME

    @on.validator
    def _check_on(self, _: object, kinds: Sequence[str]) -> None:
        if refused := sorted(_NEVER.intersection(kinds)):
            raise ValueError(f'"{refused[0]}" is never retried: take it out of "on"')


def report_unknown_tools(context: PluginContext, settings: RetrySettings) -> None:
    """A misspelling in `exclude` would repeat the very tool that it was meant to spare."""
    names = [each.name for each in context.tools.definitions()]
    for key in ("safe", "exclude"):
        for pattern in getattr(settings, key):
            if pattern != "*" and not any(fnmatchcase(name, pattern) for name in names):
                hint = did_you_mean(pattern, names) or "it applies if one is added later"
                context.report(f'"{pattern}" in plugins.{context.name}.{key} names no known tool: {hint}')


class Retry:
    def __init__(self, settings: RetrySettings) -> None:
        self._settings = settings

    @hookimpl
    async def tools_execute(self, execution: ToolExecution, call_next: NextExecute) -> ToolExecutionResult:
        settings, verdicts = self._settings, len(execution.verdicts)
        result = await call_next()
        for attempt in range(1, settings.attempts):
            # A new verdict means that a guard, added since the call began, has denied it.
            if result.error is None or len(execution.verdicts) > verdicts:
                break
            if not (self._is_safe(execution) and self._may_pass(result.error)):
                break
            longest_ms = min(settings.delay_ms * 2 ** (attempt - 1), settings.max_delay_ms)
            with anyio.move_on_after(random.uniform(longest_ms / 2, longest_ms) / 1000):
                await execution.signal.wait()
            if execution.signal.aborted:
                break
            logger.info("call %r of tool %r: attempt %d", execution.call_id, execution.name, attempt + 1)
            again = await call_next()
            if _refused_by_limits(again):
                break  # the refusal would hide that the tool ran, and why it failed
            result = again
        return result

    def _is_safe(self, execution: ToolExecution) -> bool:
        hints, name = execution.hints, execution.name
        declared = hints.read_only or hints.idempotent or _matches(name, self._settings.safe)
        return declared and not _matches(name, self._settings.exclude)

    def _may_pass(self, failure: ToolFailure) -> bool:
        kind = _kind(failure)
        return (
            kind not in _NEVER
            and _matches(kind, self._settings.on)
            and not _matches(kind, self._settings.not_on)
        )


def _refused_by_limits(result: ToolExecutionResult) -> bool:
    """By name, since a tool may have a code such as RATE_LIMITED of its own."""
    return bool(result.error and result.error.info and result.error.info.name == "CallLimitError")


def _kind(failure: ToolFailure) -> str:
    """Its code, or the name of the exception's class. Else the empty string."""
    if failure.info is not None:
        return failure.info.code
    return failure.raised.__name__ if failure.raised else ""


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
