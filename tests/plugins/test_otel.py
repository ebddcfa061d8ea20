import subprocess
import sys
import textwrap

import anyio
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from dsh_host import Block, ConfigError, Text, ToolHints, open_host
from dsh_host_otel import Telemetry
from support import answering, calls, listener, make_tool, on_both_loops, plugin


class Collector:
    def __init__(self):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        self._traces = TracerProvider(shutdown_on_exit=False)
        self._traces.add_span_processor(SimpleSpanProcessor(self._exporter))
        self._metrics = MeterProvider([self._reader], shutdown_on_exit=False)
        self.tracer = self._traces.get_tracer("test")

    def host(self, *tools, plugins=(), config=None, **settings):
        telemetry = Telemetry(tracer_provider=self._traces, meter_provider=self._metrics, **settings)
        return open_host(tools=tools, plugins=[telemetry, *plugins], config=config)

    @property
    def spans(self):
        return self._exporter.get_finished_spans()

    @property
    def parents(self):
        names = {span.context.span_id: span.name for span in self.spans}
        return {span.name: span.parent and names[span.parent.span_id] for span in self.spans}

    @property
    def metric(self):
        return self._reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics[0]


@pytest.fixture
def seen():
    return Collector()


async def test_a_call_gives_one_span_and_one_duration_with_no_content(seen):
    async with seen.host(make_tool(description="Echoes.")) as host:
        await host.agent("main").tools.execute(calls(("t", {"private": 1})))
    [span], metric = seen.spans, seen.metric
    labels = {"gen_ai.tool.name": "t", "gen_ai.tool.type": "function"}
    assert (span.name, span.kind) == ("execute_tool t", SpanKind.INTERNAL)
    assert span.status.status_code is StatusCode.UNSET
    assert dict(span.attributes) == labels | {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.call.id": "c0",
        "gen_ai.tool.description": "Echoes.",
        "gen_ai.agent.id": "main",
    }
    [point] = metric.data.data_points
    assert (metric.name, metric.unit, point.attributes) == ("gen_ai.execute_tool.duration", "s", labels)
    assert point.sum == (span.end_time - span.start_time) / 1e9
    assert (point.explicit_bounds[0], point.explicit_bounds[-1]) == (0.01, 81.92)


@on_both_loops
async def test_nested_calls_and_spans_made_in_a_body_are_children(seen):
    async def outer(args, context):
        await context.call("plain")
        await context.call("denied")

    def plain(args, context):
        with seen.tracer.start_as_current_span("query"):
            context.call_sync("leaf")

    tools = make_tool("outer", outer), make_tool("plain", plain), make_tool("denied"), make_tool("leaf")
    async with seen.host(*tools, make_tool()) as host:
        host.tools.guard(lambda execution: "no" if execution.name == "denied" else None)
        with seen.tracer.start_as_current_span("request"):
            await host.tools.execute(calls("outer", "t"))
    assert seen.parents == {
        "request": None,
        "execute_tool outer": "request",
        "execute_tool t": "request",
        "execute_tool plain": "execute_tool outer",
        "execute_tool denied": "execute_tool outer",
        "query": "execute_tool plain",
        "execute_tool leaf": "query",
    }


@on_both_loops
async def test_a_span_ends_with_its_body_though_its_result_waits_for_an_earlier_call(seen):
    async def slow(args, context):
        await anyio.sleep(1)

    tools = make_tool("slow", slow, is_concurrency_safe=True), make_tool(is_concurrency_safe=True)
    async with seen.host(*tools) as host:
        await host.tools.execute(calls("slow", "t"))
    slow_span, quick_span = seen.spans
    assert quick_span.end_time < slow_span.end_time
    assert set(seen.parents.values()) == {None}


async def test_failed_denied_and_invalid_calls_are_visible_without_their_messages(seen):
    tools = make_tool("fails", answering(KeyError("private"))), make_tool("denied")
    async with seen.host(*tools) as host:
        host.tools.guard(lambda execution: "private" if execution.name == "denied" else None)
        await host.agent("a").tools.execute(calls("fails", "denied", ("fails", "{")))
        await host.use(plugin("censor", tools_post_execute=listener(Block([Text("private")]))))
        await host.tools.call("fails")
    kinds = ["_OTHER", "DENIED", "INVALID_ARGS", "BLOCKED"]
    assert [span.attributes["error.type"] for span in seen.spans] == kinds
    assert [point.attributes["error.type"] for point in seen.metric.data.data_points] == kinds
    assert {span.status.status_code for span in seen.spans} == {StatusCode.ERROR}
    assert seen.spans[3].attributes["dsh_host.verdicts"] == ("post-execute: block by censor",)
    assert not any("private" in span.to_json() for span in seen.spans)


@on_both_loops
async def test_a_cancelled_call_still_ends_its_span(seen):
    async with seen.host(make_tool("t", lambda args, context: anyio.sleep_forever())) as host:
        with anyio.move_on_after(1):
            await host.tools.call("t")
    assert [span.attributes["error.type"] for span in seen.spans] == ["ABORTED"]


async def test_one_span_covers_every_attempt(seen, autojump_clock):
    async def fail(args, context):
        seen.tracer.start_span("attempt").end()
        raise ConnectionError

    tool = make_tool("t", fail, hints=ToolHints(read_only=True))
    async with seen.host(tool, config={"plugins": {"retry": {}}}) as host:
        await host.tools.call("t")
    assert [span.name for span in seen.spans] == [*["attempt"] * 3, "execute_tool t"]


async def test_made_up_names_share_one_time_series(seen):
    async with seen.host() as host:
        await host.tools.execute(calls("one", "two"))
    assert [span.attributes["dsh_host.requested_tool"] for span in seen.spans] == ["one", "two"]
    [point] = seen.metric.data.data_points
    assert (point.count, point.attributes["error.type"]) == (2, "UNKNOWN_TOOL")


async def test_content_is_recorded_when_asked_for_and_is_redacted(seen):
    async with seen.host(make_tool(), record_arguments=True, record_results=True) as host:
        host.tools.redact(lambda text: text.replace('hunter"2', "***"))
        await host.tools.call("t", {"password": 'hunter"2'})
    [span] = seen.spans
    assert span.attributes["gen_ai.tool.call.arguments"] == '{"password":"***"}'
    assert span.attributes["gen_ai.tool.call.result"] == '{"password":"***"}'


def test_the_entry_point_imports_nothing_until_a_global_provider_is_set_and_then_uses_it():
    script = """
        import sys, trio
        from dsh_host import open_host, tool

        @tool
        async def ping() -> str:
            return "pong"

        async def main():
            async with open_host(tools=[ping]) as host:
                await host.tools.call("ping")
                assert "opentelemetry.trace" not in sys.modules
                from opentelemetry import trace
                from opentelemetry.sdk.trace import TracerProvider, export
                await host.tools.call("ping")
                provider = TracerProvider()
                exporter = export.ConsoleSpanExporter(formatter=lambda span: span.name + ";")
                provider.add_span_processor(export.SimpleSpanProcessor(exporter))
                trace.set_tracer_provider(provider)
                await host.tools.call("ping", "{")
                await host.tools.call("ping")

        trio.run(main)
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("execute_tool ping;" * 2, "")


async def test_with_the_api_alone_it_adds_no_listener(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk", None)
    async with open_host(autoload=["otel"]) as host:
        assert host.plugins[0].hooks == ["host_setup"]


async def test_without_its_extra_only_a_table_stops_start_up(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    async with open_host(autoload=["otel"]) as host:
        assert host.plugins[0].state == "loaded"
    with pytest.raises(ConfigError, match=r"dsh-host\[otel\]"):
        async with open_host(config={"plugins": {"otel": {}}}):
            pass
