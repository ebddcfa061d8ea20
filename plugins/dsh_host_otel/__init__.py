"""OpenTelemetry spans and durations for tool calls, by the GenAI conventions."""

import inspect
import os
import sys
from collections.abc import Awaitable
from importlib.util import find_spec

import attrs

from dsh_host import ConfigError, NextExecute, PluginContext, ToolExecution, ToolExecutionResult, hookimpl
lazy from dsh_host_otel.telemetry import Telemetry, has_global_provider

__all__ = ["OtelSettings", "Telemetry"]

_SDK_CORE = "opentelemetry.sdk.resources"
"""Each of the SDK's providers imports this, so until it is imported there can be none."""


@attrs.frozen(kw_only=True)
class OtelSettings:
    record_arguments: bool = False
    record_results: bool = False


@hookimpl
async def host_setup(context: PluginContext) -> None:
    if context.configured and not _is_installed("opentelemetry.trace"):
        raise ConfigError('it needs the otel extra: pip install "dsh-host[otel]"')
    # The API alone comes with other packages, and says nothing about whether anyone wants traces.
    if context.configured or _is_installed("opentelemetry.sdk"):
        named = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ or "OTEL_PYTHON_METER_PROVIDER" in os.environ
        await context.use(_Standby(context.settings(OtelSettings), eager=context.configured or named))


def _is_installed(module: str) -> bool:
    return find_spec("opentelemetry") is not None and find_spec(module) is not None


class _Standby:
    """Passes calls straight through, and imports nothing, until the application sets a global provider."""

    def __init__(self, settings: OtelSettings, *, eager: bool) -> None:
        self._settings = settings
        self._eager = eager
        self._telemetry: Telemetry | None = None

    @hookimpl(tryfirst=True)
    @inspect.markcoroutinefunction  # returning the awaitable saves a coroutine on every call
    def tools_execute(
        self, execution: ToolExecution, call_next: NextExecute
    ) -> Awaitable[ToolExecutionResult]:
        if (self._eager or _SDK_CORE in sys.modules) and (telemetry := self._started()):
            return telemetry.tools_execute(execution, call_next)
        return call_next()

    @hookimpl
    def tools_result(self, execution: ToolExecution, result: ToolExecutionResult) -> None:
        if (self._eager or _SDK_CORE in sys.modules) and (telemetry := self._started()):
            telemetry.tools_result(execution, result)

    def _started(self) -> Telemetry | None:
        if self._telemetry is None and has_global_provider():
            self._telemetry = Telemetry(**attrs.asdict(self._settings))
        return self._telemetry
