"""Reminds a model that it keeps making the same call. It never changes a result."""

import fnmatch
import re
from collections.abc import Callable, Sequence

import attrs

from dsh_host import (
    JsonValue,
    Next,
    PluginContext,
    PostToolDecision,
    ToolExecution,
    ToolExecutionResult,
    hookimpl,
)
lazy from dsh_host_repeat.reminder import reminder


@attrs.frozen(kw_only=True)
class RepeatSettings:
    thresholds: Sequence[int] = attrs.field(default=(3, 5, 8))
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    arguments_preview_chars: int = attrs.field(default=500, validator=attrs.validators.ge(1))

    @thresholds.validator
    def _check_thresholds(self, _: object, counts: Sequence[int]) -> None:
        if not counts or min(counts) < 2 or len(set(counts)) < len(counts):
            raise ValueError("thresholds must be one or more different integers, each at least 2")


@hookimpl
async def host_setup(context: PluginContext) -> None:
    await context.use(_Counter(context.settings(RepeatSettings), context))


class _Streak:
    """An agent's last tracked call, and how many times in a row it was made."""

    __slots__ = ("arguments", "count", "name", "turn")

    def __init__(self) -> None:
        self.name = ""
        self.arguments: JsonValue = None
        self.turn = self.count = 0


class _Counter:
    def __init__(self, settings: RepeatSettings, context: PluginContext) -> None:
        self._settings = settings
        self._thresholds = frozenset(settings.thresholds)
        self._streak_of = context.state(_Streak).of
        self._tracks = _tracker(settings.include, settings.exclude)

    @hookimpl
    async def tools_post_execute(
        self, execution: ToolExecution, result: ToolExecutionResult, call_next: Next[PostToolDecision]
    ) -> PostToolDecision:
        agent = execution.agent
        if agent is None:
            return await call_next()
        name, arguments, turn = execution.name, execution.arguments, agent.turn
        if self._tracks is not None and not self._tracks(name):
            return await call_next()
        if arguments is None:
            arguments = (result.text,)  # text that could not be parsed is known by its error
        last = self._streak_of(agent)
        if not (arguments == last.arguments and name == last.name and turn == last.turn) or _bools_differ(
            arguments, last.arguments
        ):
            last.name, last.arguments, last.turn, last.count = name, arguments, turn, 0
        last.count = count = last.count + 1
        decision = await call_next()
        if count not in self._thresholds:
            return decision
        message = reminder(
            execution, count, count == min(self._thresholds), self._settings.arguments_preview_chars
        )
        return attrs.evolve(decision, additional_contexts=[message, *decision.additional_contexts])


def _bools_differ(one: JsonValue, other: JsonValue) -> bool:
    """For values that Python calls equal. To it True is 1; to JSON it is not, though 1.0 is."""
    if isinstance(one, dict):
        for key, member in one.items():
            if member is not other[key] and _bools_differ(member, other[key]):
                return True
        return False
    if isinstance(one, list):
        return any(map(_bools_differ, one, other, strict=True))
    return (type(one) is bool) is not (type(other) is bool)


def _tracker(include: Sequence[str], exclude: Sequence[str]) -> Callable[[str], bool] | None:
    """None if every tool is tracked."""
    if not include and not exclude:
        return None
    included, excluded = _any_of(include or ["*"]), _any_of(exclude)
    return lambda name: bool(included.match(name)) and not excluded.match(name)


def _any_of(patterns: Sequence[str]) -> re.Pattern[str]:
    only_stars = (re.sub(r"[?\[]", r"[\g<0>]", pattern) for pattern in patterns)
    return re.compile("|".join(map(fnmatch.translate, only_stars)) or "(?!)")
