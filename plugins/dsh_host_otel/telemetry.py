"""One `execute_tool` span and one duration for each call."""

import json
from time import time_ns

import attrs
from opentelemetry import context, metrics, trace
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import Span, StatusCode, TracerProvider

from dsh_host import NextExecute, ToolExecution, ToolExecutionResult, ToolFailure, Verdict, hookimpl

_SCOPE = "dsh_host"
_API_MODULES = ("opentelemetry.trace", "opentelemetry.metrics")
_BUCKETS = [0.01 * 2**power for power in range(14)]
_OTHER = "_OTHER"
_LONGEST_NAME = 200
_REFUSALS = {"deny": "DENIED", "block": "BLOCKED"}


def has_global_provider() -> bool:
    """Until one is set, the API hands out its own stand-ins. That for metrics has no public name."""
    providers = trace.get_tracer_provider(), metrics.get_meter_provider()
    return not all(type(each).__module__.startswith(_API_MODULES) for each in providers)


@attrs.define
class _Run:
    span: Span
    started: int
    ended: int


class Telemetry:
    """A plugin. With no providers, it uses the global ones."""

    name = "telemetry"

    def __init__(
        self,
        *,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
        record_arguments: bool = False,
        record_results: bool = False,
    ) -> None:
        self._tracer = trace.get_tracer(_SCOPE, tracer_provider=tracer_provider)
        self._durations = metrics.get_meter(_SCOPE, meter_provider=meter_provider).create_histogram(
            "gen_ai.execute_tool.duration",
            "s",
            "How long a tool call ran.",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )
        self._record_arguments = record_arguments
        self._record_results = record_results
        self._runs: dict[object, _Run] = {}

    @hookimpl(tryfirst=True)
    async def tools_execute(self, execution: ToolExecution, call_next: NextExecute) -> ToolExecutionResult:
        run = self._runs[execution.token] = self._runs.get(execution.token) or self._start(execution)
        attached = context.attach(trace.set_span_in_context(run.span))
        try:
            return await call_next()
        finally:
            context.detach(attached)
            run.ended = time_ns()  # its final result may have to wait for earlier calls

    @hookimpl
    def tools_result(self, execution: ToolExecution, result: ToolExecutionResult) -> None:
        run = self._runs.pop(execution.token, None) or self._start(execution)
        span, labels = run.span, _labels(execution)
        try:
            if result.error is not None:
                labels["error.type"] = _error_type(result.error, execution)
                span.set_attribute("error.type", labels["error.type"])
                span.set_status(StatusCode.ERROR, result.text if self._record_results else None)
            if span.is_recording():
                span.set_attributes(self._details(execution, result))
        finally:
            span.end(run.ended)
        self._durations.record((run.ended - run.started) / 1e9, labels, trace.set_span_in_context(span))

    def _start(self, execution: ToolExecution) -> _Run:
        now, labels = time_ns(), _labels(execution)
        attributes = labels | {"gen_ai.operation.name": "execute_tool"}
        name = f"execute_tool {labels['gen_ai.tool.name']}"
        return _Run(self._tracer.start_span(name, attributes=attributes, start_time=now), now, now)

    def _details(self, execution: ToolExecution, result: ToolExecutionResult) -> dict[str, str | list[str]]:
        details: dict[str, str | list[str]] = {}
        if execution.parent is None:  # the conventions want only ids that came from a model
            details["gen_ai.tool.call.id"] = execution.call_id
        if execution.agent is not None:
            details["gen_ai.agent.id"] = execution.agent.id
        if execution.definition is None:
            details["dsh_host.requested_tool"] = execution.redact(execution.name)[:_LONGEST_NAME]
        else:
            details["gen_ai.tool.description"] = execution.definition.description
        if verdicts := execution.verdicts:
            details["dsh_host.verdicts"] = list(map(_describe, verdicts))
        if self._record_arguments and execution.arguments is not None:
            arguments = execution.redact(execution.arguments)
            details["gen_ai.tool.call.arguments"] = json.dumps(arguments, separators=(",", ":"))
        if self._record_results and not result.is_error:
            details["gen_ai.tool.call.result"] = result.text
        return details


def _labels(execution: ToolExecution) -> dict[str, str]:
    """A model can make up any number of names, and each would be a new time series."""
    name = _OTHER if execution.definition is None else execution.name
    return {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"}


def _error_type(failure: ToolFailure, execution: ToolExecution) -> str:
    if failure.info is not None:
        return failure.info.code
    return _REFUSALS.get(execution.verdicts[-1].outcome, _OTHER) if execution.verdicts else _OTHER


def _describe(verdict: Verdict) -> str:
    """Without the rule, whose text may hold a path or a secret."""
    return f"{verdict.stage}: {verdict.outcome}" + (f" by {verdict.plugin}" if verdict.plugin else "")
