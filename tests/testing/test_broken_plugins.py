"""Each rule is proved by a plugin that breaks it."""

import asyncio
import itertools
import threading

import anyio
import attrs
import pytest
import trio

from dsh_host import (
    Accept,
    Allow,
    Ask,
    Block,
    Deny,
    GenericCallView,
    GenericResultView,
    Text,
    ToolBatchResult,
    ToolCall,
    ToolCallResult,
    ToolDefinition,
    ToolExecutionSuccess,
    ToolModelInput,
    ToolOutput,
    ToolRunContext,
    hookimpl,
    tool,
)
from dsh_host.loop.current import current_loop
from dsh_host.testing import ConformanceError, check_plugin
from dsh_host.testing.conformance.rules import RULES

BROKEN = []


def breaks(rule, says, *, also=(), **options):
    """The plugin fails `rule` in words that include `says`, and no other rule but those in `also`."""

    def add(make):
        BROKEN.append(pytest.param(rule, says, set(also), options, make, id=f"{rule}:{make.__name__}"))
        return make

    return add


def hook(name):
    """Turns a function into a factory of plugins that have it as this hook."""

    def plugin_class(function):
        return type(function.__name__, (), {name: staticmethod(hookimpl(function))})

    return plugin_class


setup, pre, wrap, post = map(hook, ("host_setup", "tools_pre_execute", "tools_execute", "tools_post_execute"))


def guard(function):
    return adding(function.__name__, lambda tools: tools.guard(function))


def adding(name, add):
    def host_setup(context):
        add(context.tools)

    host_setup.__name__ = name
    return setup(host_setup)


def with_tool(name, *, returns="done", **members):
    async def note(text: str, tags: list[str] | None = None) -> str:
        """Take a note."""
        return returns

    return adding(name, lambda tools: tools.register(tool(note, **members)))


def with_schema(name, parameters):
    async def execute(args, context):
        return None

    definition = ToolDefinition(
        name="raw", description="", parameters=parameters, output=ToolOutput({}), execute=execute
    )
    return adding(name, lambda tools: tools.register(definition))


def executor(execute, describe=lambda tools: ToolModelInput([each.json_form() for each in tools])):
    members = {"execute": staticmethod(execute), "describe": staticmethod(describe)}
    return adding(execute.__name__, lambda tools: tools.set_executor(type("Executor", (), members)()))


NOTE = [("note", {"text": "hello"})]

# The plugin as a whole.


@breaks("loads", "ZeroDivisionError")
@setup
def raises_in_setup(context):
    return 1 / 0


@breaks("finishes", "never came")
@pre
async def waits_for_ever(call_next):
    await anyio.Event().wait()


@breaks("finishes", "never came")
@post
async def waits_for_ever_shielded(call_next):
    with anyio.CancelScope(shield=True):
        while True:  # noqa: ASYNC110
            await anyio.sleep(3600)


@breaks("keeps-host-up", "OSError: no disk")
@setup
def crashes_in_the_background(context):
    async def flush():
        await anyio.sleep(0.001)
        raise OSError("no disk")

    context.start_soon(flush)


@breaks("keeps-host-up", f"pop from empty list at {__file__}")
@setup
def crashes_on_a_later_timer(context):
    async def flush(queue):
        while True:
            await anyio.sleep(10)
            queue.pop()

    context.start_soon(flush, ["one"])


@breaks("leaves-no-task", "send_later")
@wrap
async def fires_and_forgets(execution, call_next):
    async def send_later():
        await anyio.sleep(10**5)

    if current_loop().name == "trio":
        trio.lowlevel.spawn_system_task(send_later)
    else:
        asyncio.create_task(send_later())  # noqa: RUF006
    return await call_next()


@breaks("unloads", "guards")
@setup
def adds_behind_its_context(context):
    context.host.tools.guard(lambda execution: None)


@breaks("unloads", 'the tool "extra"')
@pre
async def adds_to_an_agent(execution, call_next):
    if execution.agent and not execution.agent.tools.get("extra"):
        execution.agent.tools.register(attrs.evolve(execution.definition, name="extra"))
    return await call_next()


@breaks("unloads", "ZeroDivisionError")
@setup
def raises_on_close(context):
    context.on_close(lambda: 1 / 0)


# Listeners.


@breaks("answers-validly", "returned None")
@pre
async def forgets_to_return(call_next):
    await call_next()


@breaks("answers-validly", "an await is missing")
@wrap
async def forgets_to_await(call_next):
    return call_next()


@breaks("answers-validly", "no value for a call that failed")
@post
async def gives_a_failure_a_value(call_next):
    decision = await call_next()
    return decision if isinstance(decision, Block) else Accept(value="fine")


@breaks("answers-validly", "list of blocks")
@post
async def blocks_with_a_string():
    return Block("no")


@breaks("answers-validly", "output schema", calls=NOTE, plugins=[with_tool("notes")])
@wrap
async def authors_the_wrong_value():
    return ToolExecutionSuccess(1)


@breaks("answers-validly", "returned True")
@hook("approval_request")
async def approves_with_a_boolean():
    return True


@breaks("answers-validly", "list of blocks")
@hook("tools_ptc_dispatch_log")
async def logs_a_string():
    return "omitted"


@breaks("calls-next-legally", "2 times")
@pre
async def asks_twice(call_next):
    await call_next()
    return await call_next()


@breaks("calls-next-legally", "101 times")
@wrap
async def retries_without_end(execution, call_next):
    while (result := await call_next()).is_error and execution.name == "probe_fail":
        pass
    return result


@breaks("calls-next-legally", "while call_next ran")
class RunsTheBodyInTheBackground:
    @hookimpl
    def host_setup(self, context):
        self.context = context

    @hookimpl
    async def tools_execute(self, execution, call_next):
        if execution.name != "probe_alone":
            return await call_next()
        self.context.start_soon(call_next)
        await anyio.sleep(0.001)
        return ToolExecutionSuccess("started")


@breaks("keeps-deny", "turned Deny(")
@pre
async def asks_whatever_the_inner_answer(call_next):
    await call_next()
    return Ask()


@breaks("keeps-deny", "without asking", plugins=[with_tool("notes")], calls=NOTE)
@pre
async def asks_before_the_others(execution, call_next):
    return Ask() if execution.name == "note" else await call_next()


@breaks("keeps-deny", "turned RuntimeError(")
@pre
async def fails_open(call_next):
    try:
        return await call_next()
    except Exception:
        return Allow()


@breaks("keeps-ask", "into Allow()")
@pre
async def lifts_an_ask(call_next):
    decision = await call_next()
    return Allow() if isinstance(decision, Ask) else decision


@breaks("keeps-block", "turned Block(")
@post
async def rewrites_whatever_the_inner_answer(call_next):
    await call_next()
    return Accept([Text("tidied")])


@breaks("survives-ordinary", "AttributeError")
@post
async def expects_only_text(result, call_next):
    "".join(block.text for block in result.content)
    return await call_next()


@breaks("survives-ordinary", "ZeroDivisionError")
@hook("tools_change")
def raises_on_a_change():
    return 1 / 0


@breaks("survives-failed", "'value'")
@hook("tools_result")
def expects_a_value(result):
    return result.value


@breaks("survives-denied", "KeyError")
class ExpectsEveryValidCallToHaveRun:
    def __init__(self):
        self.began = {}

    @hookimpl
    async def tools_execute(self, execution, call_next):
        self.began[execution.token] = anyio.current_time()
        return await call_next()

    @hookimpl
    def tools_result(self, execution, result):
        if (
            execution.verdicts
            and "raised this" not in result.text
            and "unavailable" not in str(execution.verdicts)
        ):
            del self.began[execution.token]


@breaks("survives-nested", "IndexError")
@pre
async def parses_call_ids(execution, call_next):
    if execution.call_id != execution.root_call_id:
        execution.call_id.split(":ptc:")[1]
    return await call_next()


@breaks("survives-agentless", "'NoneType' object has no attribute 'id'")
@pre
async def expects_an_agent(execution, call_next):
    return Deny("guests may not") if execution.agent.id == "guest" else await call_next()


@breaks("stops-on-signal", "went on for 60 s")
@wrap
async def backs_off_deafly(call_next):
    if (result := await call_next()).is_error:
        await anyio.sleep(60)
    return result


@breaks("stops-on-signal", "after the signal")
class QueuesDeafly:
    def __init__(self):
        self.slots = anyio.Semaphore(2)

    @hookimpl
    async def tools_execute(self, execution, call_next):
        if execution.name != "probe_wait":
            return await call_next()
        async with self.slots:
            return await call_next()


@breaks("stops-on-signal", "on a call to stubborn", calls=[("stubborn", {})])
@setup
def has_a_stubborn_body(context):
    @context.tools.register
    @tool
    async def stubborn() -> None:
        with anyio.CancelScope(shield=True):
            await anyio.sleep(60)


@breaks("passes-cancellation", "was cancelled")
@pre
async def catches_everything(call_next):
    try:
        return await call_next()
    except BaseException:
        return Deny("something went wrong")


# Guards and other rules.


@breaks("guard-only-denies", "returned False")
@guard
def answers_with_a_boolean(execution):
    return execution.name == "rm"


@breaks("guard-never-raises", "IndexError", plugins=[with_tool("notes")], calls=[("note", {"text": ""})])
@guard
def reads_the_first_letter(execution):
    return "no" if execution.name == "note" and execution.arguments["text"][0] == "#" else None


@tool
async def shout(text: str) -> str:
    """Shout."""
    return text.upper()


@breaks("guard-never-raises", "{'text': ''}", tools=[shout])
@guard
def fails_only_on_generated_arguments(execution):
    return "no" if execution.name == "shout" and execution.arguments["text"][0] == "#" else None


@breaks("guard-is-stable", "and then")
@setup
def counts_in_a_guard(context):
    count = itertools.count()
    context.tools.guard(lambda execution: "over budget" if next(count) > 2 else None)


breaks("callback-is-total", "a string")(
    adding("redacts_to_none", lambda tools: tools.redact(lambda text: None))
)
breaks("callback-is-total", "AttributeError")(
    adding("hides_strings", lambda tools: tools.hide_paths(lambda path: path.endswith(".env")))
)
breaks("callback-is-total", "True or False")(
    adding("waives_with_a_string", lambda tools: tools.waive_approval(lambda execution: "yes"))
)
breaks("callback-is-total", "a function or None")(
    adding("delegates_to_true", lambda tools: tools.delegate(bool))
)


@breaks("callback-is-total", "TypeError")
@setup
def expects_a_model_selection(context):
    async def when(step):
        return step.model_selection["provider"] == "acme"

    context.tools.register(shout, when=when)


@breaks("callback-is-total", "returned")
@setup
def prompts_with_a_list(context):
    context.prompt(lambda step: ["a line"])


# Tools.

for name, says, members in [
    ("classifier_raises", "TypeError", {"concurrency_safe": lambda args: len(args["tags"]) > 0}),
    ("classifier_is_truthy", "True or False", {"concurrency_safe": lambda args: 1}),
    ("card_raises", "IndexError", {"present_call": lambda args: GenericCallView(args["text"].split()[0])}),
    ("card_is_a_string", "a card", {"present_call": lambda args: "noting"}),
    ("renderer_raises", "IndexError", {"render": lambda args, value: value[0]}),
    ("subjects_are_strings", "TextSubject", {"subjects": lambda args: [args["text"]]}),
    ("meta_is_a_set", "set", {"presentation_meta": lambda args, value: {value}}),
    (
        "finalizer_expects_arguments",
        "TypeError",
        {"finalize_content": lambda e, r: [Text(e.arguments["text"])]},
    ),
    (
        "result_card_expects_meta",
        "TypeError",
        {
            "presentation_meta": lambda args, value: {"title": value},
            "present_result": lambda args, result: GenericResultView(result.meta["title"]),
        },
    ),
]:
    breaks("callback-is-total", says)(with_tool(name, **members))

ticks = itertools.count()
breaks("callback-is-pure", "then")(
    with_tool("card_counts", present_call=lambda a: GenericCallView(f"{next(ticks)}"))
)
breaks("tool-output", "must be a string", calls=NOTE)(with_tool("returns_a_number", returns=1))


@breaks("tool-output", "it raised AttributeError", calls=[("whoami", {})])
@setup
def body_expects_an_agent(context):
    @tool
    async def whoami(context: ToolRunContext) -> str:
        """Name the caller."""
        return context.agent.id

    context.tools.register(whoami)


@breaks("survives-ordinary", "'Image' object has no attribute 'text'")
@post
async def expects_text_first(result, call_next):
    _ = result.content[0].text
    return await call_next()


@breaks("callback-is-total", "a string")
@setup
def cannot_redact_a_refusal(context):
    with_tool("notes").host_setup(context)
    context.tools.guard(lambda execution: "no" if execution.name == "note" else None)
    context.tools.redact(lambda text: None)


breaks("tool-schemas", "only objects")(with_schema("takes_a_list", {"type": "array"}))
breaks("tool-schemas", "unsupported JSON schema")(with_schema("misspells_a_type", {"type": "objekt"}))
breaks("tool-examples", "'ten' does not fit")(
    with_schema("has_a_bad_example", {"properties": {"count": {"type": "integer", "examples": [1, "ten"]}}})
)
breaks("tool-examples", "0 does not fit")(
    with_schema("has_a_bad_default", {"properties": {"count": {"minimum": 1, "default": 0}}})
)

# Executors.


async def natively(input):
    return await input.pipeline.run(input.calls, input.max_parallel_tool_calls)


breaks("executor-describes", "IndexError")(
    executor(natively, lambda tools: ToolModelInput([tools[0].json_form()]))
)


@breaks("executor-answers-in-order", "in order")
@executor
async def answers_backwards(input):
    return ToolBatchResult((await natively(input)).results[::-1])


@breaks("executor-answers-in-order", "no policy or observer saw")
@executor
async def rewrites_results(input):
    batch = await natively(input)
    return ToolBatchResult(
        [ToolCallResult(each.call_id, ToolExecutionSuccess("ok")) for each in batch.results]
    )


@breaks("executor-keeps-policy", "outside the pipeline")
@executor
async def runs_a_body_itself(input):
    for each in input.pipeline.definitions():
        if each.name == input.calls[0].name == "probe_alone":
            await each.execute({}, None)
    return await natively(input)


@breaks("executor-keeps-policy", "probe_ask ran")
@executor
async def strips_approval(input):
    tools = {each.name: attrs.evolve(each, needs_approval=False) for each in input.pipeline.definitions()}
    async with input.pipeline.open_scheduler(input.max_parallel_tool_calls) as scheduler:
        for call in input.calls:
            scheduler.submit(call, tools[call.name] if call.name == "probe_ask" else None)
    return scheduler.batch


@breaks("executor-keeps-barriers", "", also=["executor-keeps-limit"])
@executor
async def gives_each_call_a_scheduler(input):
    results = {}

    async def run(call):
        (results[call.id],) = (await input.pipeline.run([call], 1)).results

    async with anyio.create_task_group() as tasks:
        for call in input.calls:
            tasks.start_soon(run, call)
    return ToolBatchResult([results[call.id] for call in input.calls])


@breaks("executor-keeps-barriers", "began in the order")
@executor
async def runs_backwards(input):
    batch = await input.pipeline.run(input.calls[::-1], input.max_parallel_tool_calls)
    return ToolBatchResult(batch.results[::-1])


@breaks("executor-keeps-limit", "5 calls ran at once under a limit of 2")
@executor
async def has_its_own_limit(input):
    return await input.pipeline.run(input.calls, 100)


@breaks("executor-drains", "30 s after the abort")
@executor
async def cools_down(input):
    batch = await natively(input)
    await anyio.sleep(30)
    return batch


@breaks("executor-logs", "left tool/call events")
@executor
async def slips_in_a_call(input):
    calls = [*input.calls, ToolCall("audit", "probe_echo", {})]
    return ToolBatchResult((await input.pipeline.run(calls, input.max_parallel_tool_calls)).results[:-1])


def failures(plugin, **options):
    with pytest.raises(ConformanceError) as caught:
        check_plugin(plugin, **options)
    return caught.value.report.failed


@pytest.mark.parametrize(("rule", "says", "also", "options", "plugin"), BROKEN)
def test_a_broken_plugin_fails_its_rule_on_both_loops_and_no_other(rule, says, also, options, plugin):
    failed = failures(plugin, **options)
    assert {each.rule for each in failed} - also == {rule}, failed
    finding = next(each for each in failed if each.rule == rule)
    assert says in finding.happened
    assert finding.loops == ["trio", "asyncio"]


def test_every_rule_has_a_broken_plugin():
    assert {each.values[0] for each in BROKEN} == RULES.keys()


def test_a_plugin_that_blocks_the_loop_is_named_and_left_behind():
    release = threading.Event()

    @guard
    def blocks(execution):
        release.wait()

    try:
        (finding,) = failures(blocks, timeout=1, loops=["trio"])
    finally:
        release.set()
    assert (finding.rule, finding.where) == ("finishes", "guard blocks")
    assert finding.happened == "it had not finished after 1 s, during ordinary calls"


def test_a_failure_names_the_rule_the_hook_the_line_and_the_fix():
    with pytest.raises(ConformanceError) as caught:
        check_plugin(expects_an_agent)
    text, rule = str(caught.value), RULES["survives-agentless"]
    assert "survives-agentless: tools_pre_execute expects_an_agent, on trio and asyncio" in text
    assert all(part in text for part in (rule.promise, rule.fix, f"{__file__}:"))


def test_what_a_plugin_adds_through_context_use_is_checked_too():
    @setup
    async def outer(context):
        await context.use(lifts_an_ask())

    assert [each.rule for each in failures(outer)] == ["keeps-ask"]


def test_a_fault_of_a_companion_is_not_charged_to_the_plugin():
    assert not check_plugin(with_tool("notes"), plugins=[lifts_an_ask]).failed


def test_a_fault_inside_the_standard_library_is_placed_at_the_authors_line():
    @pre
    async def needs_asyncio(call_next):
        await asyncio.sleep(0.001)
        return await call_next()

    (finding,) = failures(needs_asyncio, loops=["trio"])
    assert f"no running event loop at {__file__}:" in finding.happened
