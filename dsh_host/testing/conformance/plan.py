"""What the author asks to have checked."""

from collections.abc import Callable, Sequence
from typing import TypedDict

import attrs

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.results import ToolCall
from dsh_host.host.config import Config, ConfigSource
from dsh_host.loop.base import LoopName
from dsh_host.testing.scripted import CallLike, as_calls
from dsh_host.testing.virtual_time import LOOPS, LoopFactory

type Express = Callable[[Sequence[ToolCall]], Sequence[CallLike]]


class Options(TypedDict, total=False):
    settings: object
    config: ConfigSource
    calls: Sequence[CallLike]
    tools: Sequence[ToolDefinition]
    plugins: Sequence[object]
    deps: Sequence[object]
    model_selection: object
    express: Express | None
    express_limit: int | None
    loops: Sequence[LoopName | LoopFactory]
    seed: int
    timeout: float


def _supplied(calls: Sequence[CallLike]) -> list[ToolCall]:
    return as_calls(calls, "supplied_")


@attrs.frozen(kw_only=True)
class Plan:
    plugin: object
    settings: object = None
    config: Config = attrs.field(default=None, converter=Config)
    calls: list[ToolCall] = attrs.field(factory=list, converter=_supplied)
    tools: Sequence[ToolDefinition] = ()
    plugins: Sequence[object] = ()
    deps: Sequence[object] = ()
    model_selection: object = None
    express: Express | None = None
    express_limit: int | None = None
    loops: Sequence[LoopName | LoopFactory] = attrs.field(default=LOOPS)
    seed: int = 0
    timeout: float = attrs.field(default=30, validator=attrs.validators.gt(0))

    @loops.validator
    def _check_loops(self, field: object, loops: Sequence[object]) -> None:
        if not loops or not all(each in LOOPS or callable(each) for each in loops):
            raise ValueError(
                f'loops is a list of "trio", "asyncio" and asyncio loop factories, not {loops!r}'
            )
