"""The executor: it shows the model `run_code` and an SDK, and hands each call to the host's scheduler."""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import lru_cache

from dsh_host import (
    JsonValue,
    ToolBatchInput,
    ToolBatchResult,
    ToolDefinition,
    ToolModelInput,
    ToolNotFoundError,
    ToolPipeline,
    ToolPromptSection,
    ToolRunContext,
    did_you_mean,
)
from dsh_host_ptc import prompt
from dsh_host_ptc.run_code import NAME, run_code_tool
from dsh_host_ptc.sdk import Sdk
from dsh_host_ptc.settings import PtcSettings
lazy from dsh_host_ptc.runtime import Runtime

_PIPELINE: ContextVar[ToolPipeline] = ContextVar("dsh_host_ptc.pipeline")
"""That of the batch that a `run_code` call is part of."""


class DirectExecutor:
    """What the host does with no executor, for an agent that opts out of its host's."""

    def describe(self, tools: Sequence[ToolDefinition]) -> ToolModelInput:
        return _declared(tools)

    async def execute(self, input: ToolBatchInput) -> ToolBatchResult:
        return await input.pipeline.run(input.calls, input.max_parallel_tool_calls)


class PtcExecutor:
    def __init__(self, settings: PtcSettings) -> None:
        self._settings = settings
        self._allows_direct_calls = settings.mode == "both"
        self._run_code = run_code_tool(settings, self._run)
        self._runtime: Runtime | None = None
        self._sdk = lru_cache(maxsize=32)(lambda tools: Sdk(_callable(tools)))
        self.sections = [
            ToolPromptSection(
                "tools:sdk", 5000, lambda tools: prompt.sdk_section(self._sdk(tuple(tools)).text)
            )
        ]
        if not self._allows_direct_calls:
            self.sections.append(ToolPromptSection("tools:ptc-only", 800, prompt.ONLY_RUN_CODE))

    def describe(self, tools: Sequence[ToolDefinition]) -> ToolModelInput:
        return _declared([*(_callable(tools) if self._allows_direct_calls else ()), self._run_code])

    async def execute(self, input: ToolBatchInput) -> ToolBatchResult:
        with _PIPELINE.set(input.pipeline):
            async with input.pipeline.open_scheduler(input.max_parallel_tool_calls) as scheduler:
                for call in input.calls:
                    if call.name == NAME:
                        scheduler.submit(call, self._run_code)
                    elif self._allows_direct_calls:
                        scheduler.submit(call)
                    else:
                        scheduler.submit(call, refuse=self._refusal(call.name, input.pipeline))
        return scheduler.batch

    def _refusal(self, name: str, pipeline: ToolPipeline) -> ToolNotFoundError:
        names = self._sdk(tuple(pipeline.definitions())).names
        if name not in names:
            return ToolNotFoundError(name, did_you_mean(name, [NAME, *names]))
        hint = f"only `{NAME}` is callable directly — call `{name}` from inside a `{NAME}` program instead"
        return ToolNotFoundError(name, hint)

    async def _run(self, code: str, timeout_ms: float, context: ToolRunContext) -> JsonValue:
        pipeline = _PIPELINE.get()
        self._runtime = self._runtime or Runtime(self._settings)
        sdk = self._sdk(tuple(pipeline.definitions()))
        return await self._runtime.run(code, timeout_ms, sdk, pipeline, context)

    async def aclose(self) -> None:
        if self._runtime is not None:
            await self._runtime.aclose()


def _callable(tools: Sequence[ToolDefinition]) -> list[ToolDefinition]:
    """Our `run_code` hides a registered tool of that name."""
    return [each for each in tools if each.name != NAME]


def _declared(tools: Sequence[ToolDefinition]) -> ToolModelInput:
    return ToolModelInput([each.json_form() for each in tools])
