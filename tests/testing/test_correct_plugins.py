"""A correct plugin passes, and the report claims no more than the run reached."""

import json
import socket
import sys
import time

import anyio
import attrs
import pytest
import trio

from dsh_host import (
    Accept,
    Allow,
    Ask,
    ConfigError,
    GenericCallView,
    PluginInfo,
    Text,
    ToolCall,
    ToolError,
    ToolModelInput,
    ToolNotFoundError,
    ToolPromptSection,
    ToolRunContext,
    hookimpl,
    tool,
)
from dsh_host.loop.current import current_loop
from dsh_host.testing import ConformanceError, acheck_plugin, check_plugin, run
from dsh_host.testing.conformance.rules import RULES
from installed_plugins import install  # noqa: F401


@attrs.frozen
class Settings:
    forbidden: str | None = None


class Release:
    """A bit of everything but an executor."""

    def __init__(self):
        self.deployed = []

    @hookimpl
    async def host_setup(self, context):
        settings = context.settings(Settings)

        @tool(present_call=lambda args: GenericCallView(f"Deploy to {args['target']}"))
        async def deploy(target: str, replicas: int = 1) -> str:
            """Deploy."""
            self.deployed.append((target, replicas))
            await anyio.sleep(600)
            return "deployed"

        def forbid(execution):
            if execution.name == "deploy" and execution.arguments["target"] == settings.forbidden:
                return "not there"
            return None

        context.tools.register(deploy)
        context.tools.guard(forbid)
        context.prompt(lambda step: "Deploy with care.")
        context.start_soon(anyio.sleep_forever)
        await context.use(Reviewer())

    @hookimpl
    async def tools_pre_execute(self, execution, call_next):
        decision = await call_next()
        return Ask() if execution.name == "deploy" and isinstance(decision, Allow) else decision


class Reviewer:
    @hookimpl
    async def tools_post_execute(self, result, call_next):
        decision = await call_next()
        return Accept([Text("ok")]) if decision == Accept() and not result.is_error else decision


class Programs:
    """An executor that takes only programs: lists of calls."""

    sections = [ToolPromptSection("sdk", 1, lambda tools: ", ".join(each.name for each in tools))]

    @hookimpl
    def host_setup(self, context):
        self.pipelines = {}
        context.tools.set_executor(self)

    @tool(name="run_code")
    async def run_code(self, program: str, context: ToolRunContext) -> list[str]:
        """Run a program."""
        async with self.pipelines[context.call_id].open_scheduler(3, parent=context) as scheduler:
            for number, (name, arguments) in enumerate(json.loads(program)):
                scheduler.submit(ToolCall(f"{context.call_id}:{number}", name, arguments))
        return [each.result.text for each in scheduler.batch.results]

    def describe(self, tools):
        return ToolModelInput([self.run_code.json_form()])

    async def execute(self, input):
        async with input.pipeline.open_scheduler(input.max_parallel_tool_calls) as scheduler:
            for call in input.calls:
                self.pipelines[call.id] = input.pipeline
                if call.name == "run_code":
                    scheduler.submit(call, self.run_code)
                else:
                    scheduler.submit(call, refuse=ToolNotFoundError(call.name, "use run_code"))
        return scheduler.batch


def as_program(calls):
    return [("run_code", {"program": json.dumps([(call.name, call.arguments) for call in calls])})]


RELEASE = {
    "settings": {"forbidden": "moon"},
    "calls": [("deploy", {"target": "staging"}), ("deploy", {"target": "moon"})],
}
EXECUTOR_RULES = {rule for rule in RULES if rule.startswith("executor-")}


def rules_of(findings):
    return {each.rule for each in findings}


def test_a_correct_plugin_passes_every_rule_that_applies_on_both_loops():
    report = check_plugin(Release, strict=True, **RELEASE)
    assert rules_of(report.passed) == RULES.keys() - EXECUTOR_RULES
    assert all(each.loops == ["trio", "asyncio"] for each in report.passed)
    assert report.status("keeps-block", "Reviewer") == "passed"


def test_what_was_not_reached_is_not_passed_and_says_how_to_reach_it():
    report = check_plugin(Release)
    assert rules_of(report.not_exercised) == {"guard-only-denies", "tool-output"}
    assert "supply a call that it denies" in str(report)
    assert report.status("executor-drains") == "not exercised"
    with pytest.raises(ConformanceError):
        check_plugin(Release, strict=True)


def test_a_body_runs_only_on_arguments_that_the_author_supplied():
    plugin = Release()
    check_plugin(plugin)
    assert plugin.deployed == []
    check_plugin(plugin, calls=[("deploy", {"target": "staging"})])
    assert set(plugin.deployed) == {("staging", 1)}


def test_a_supplied_call_that_goes_wrong_is_noted():
    (note,) = check_plugin(Release, calls=[("deplyo", {})], loops=["trio"]).notes
    assert 'unknown tool "deplyo"' in note


def test_an_executor_that_takes_only_programs_is_checked_through_express():
    unreached = rules_of(check_plugin(Programs).not_exercised)
    assert unreached == {
        f"executor-{each}" for each in ("keeps-policy", "keeps-barriers", "keeps-limit", "drains")
    }
    report = check_plugin(Programs, express=as_program, express_limit=3, strict=True)
    assert rules_of(report.passed) >= EXECUTOR_RULES
    assert report.status("tool-output", "run_code") == "passed"
    with pytest.raises(ConformanceError, match="3 calls ran at once under a limit of 2"):
        check_plugin(Programs, express=as_program, express_limit=2)


def test_threads_subprocesses_and_sockets_are_waited_for_in_real_time():
    class RealWork:
        @hookimpl
        def host_setup(self, context):
            context.tools.register(tool(self.work, timeout_ms=20_000))

        async def work(self) -> str:
            await anyio.to_thread.run_sync(time.sleep, 0.005)
            here, there = socket.socketpair()
            with here, there:
                async with await anyio.open_process([sys.executable, "-ISc", "print('hi')"], stdout=there):
                    await anyio.wait_readable(here)
                return here.recv(2).decode()

    report = check_plugin(RealWork, calls=[("work", {})], plugins=["timeout"], strict=True)
    assert report.notes == []


def test_a_plugin_is_run_only_on_the_loop_that_it_declares():
    class OnTrio:
        plugin_info = PluginInfo(loop="trio")

        @hookimpl
        async def host_setup(self, context):
            await trio.sleep(1)

    assert check_plugin(OnTrio).loops == ["trio"]
    with pytest.raises(ConfigError, match="it needs trio"):
        check_plugin(OnTrio, loops=["asyncio"])


def test_a_loop_factory_is_used():
    uvloop = pytest.importorskip("uvloop")
    loops = set()

    class Noting(Reviewer):
        @hookimpl
        def host_setup(self, context):
            loops.add(type(current_loop()._native))

    assert check_plugin(Noting, loops=[uvloop.new_event_loop], strict=True).loops == ["uvloop"]
    assert loops == {uvloop.Loop}


def test_required_plugins_deps_and_a_model_selection_reach_the_plugin():
    class Staff:
        plugin_info = PluginInfo(requires="timeout")

        @hookimpl
        def host_setup(self, context):
            context.tools.register(tool(self.pay), when=lambda step: step.model_selection == "large")
            context.tools.guard(lambda call: "no" if call.require(Settings).forbidden == call.name else None)

        async def pay(self) -> None:
            return None

    bare = check_plugin(Staff, calls=[("pay", {})])
    assert rules_of(bare.not_exercised) >= {"guard-never-raises", "tool-output"}
    assert any("missing dependency Settings" in note for note in bare.notes)
    check_plugin(
        Staff, calls=[("pay", {})], deps=[Settings("probe_ask")], model_selection="large", strict=True
    )


def test_a_listener_may_fail_a_call_on_purpose():
    class Refusing:
        @hookimpl
        async def tools_pre_execute(self):
            raise ToolError("closed for the night")

    assert check_plugin(Refusing).status("survives-ordinary") == "passed"


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_the_suite_runs_from_inside_either_loop(loop):
    async def test():
        return check_plugin(Reviewer), await acheck_plugin(Reviewer)

    blocking, awaited = run(test, loop)
    assert blocking == awaited
    assert blocking.status("keeps-block") == "passed"


def test_the_faults_that_the_suite_provokes_are_not_logged(caplog):
    check_plugin(Reviewer)
    assert caplog.records == []


def test_a_secret_from_the_config_stays_out_of_the_report(monkeypatch):
    class Leaky:
        @hookimpl
        def host_setup(self, context):
            secret = context.settings(Settings).forbidden
            context.tools.guard(lambda execution: {}[secret])

    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    with pytest.raises(ConformanceError, match=r"KeyError: '\$\{env:TOKEN\}'") as caught:
        check_plugin(Leaky, settings={"forbidden": "${env:TOKEN}"})
    assert "hunter2" not in str(caught.value)


def test_a_plugin_that_cannot_be_imported_fails_to_load_and_passes_nothing(install):  # noqa: F811
    install("acme", "import no_such_module")
    with pytest.raises(ConformanceError, match="no_such_module") as caught:
        check_plugin("acme")
    assert (rules_of(caught.value.report.failed), caught.value.report.passed) == ({"loads"}, [])


@pytest.mark.parametrize(
    ("plugin", "options", "kind", "says"),
    [
        ("timeuot", {}, ConfigError, 'did you mean "timeout"'),
        (Release, {"settings": {"forbiden": "x"}}, ConfigError, "forbiden"),
        (Release, {"config": "absent.toml"}, ConfigError, "cannot read the config"),
        (Release, {"calls": ("deploy", {})}, TypeError, "a call is a ToolCall or a pair"),
        (Release, {"loops": "trio"}, ValueError, "loops is a list"),
    ],
)
def test_unusable_input_is_an_error_and_not_a_finding(plugin, options, kind, says):
    with pytest.raises(kind, match=says):
        check_plugin(plugin, **options)
