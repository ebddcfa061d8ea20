"""What the suite holds a plugin to."""

import attrs


@attrs.frozen
class Rule:
    promise: str
    fix: str
    reach: str
    """How to exercise it, if a run did not."""


_LOAD = "make the plugin load and finish first"
_CALLS = "supply calls that reach it, the tools that they name, and settings that turn it on"
_PROBES = (
    "use settings that let the probe_* tools run; if the executor takes no direct calls, "
    "say with `express` how a batch is put to it"
)


def _survives(calls: str, fix: str) -> Rule:
    return Rule(f"A listener raises nothing but `ToolError` on {calls}.", fix, _CALLS)


RULES: frozendict[str, Rule] = frozendict(
    {
        "loads": Rule("The plugin imports and sets up.", "correct what the error names", _LOAD),
        "finishes": Rule(
            "Nothing hangs.",
            "wait only for what will come, and never block the loop; if it is just slow, raise `timeout`",
            _LOAD,
        ),
        "keeps-host-up": Rule(
            "No background task crashes the host.",
            "give context.start_soon an async function that waits through anyio and catches its own errors",
            _LOAD,
        ),
        "leaves-no-task": Rule(
            "No task outlives the plugin.",
            "start it with context.start_soon, or in a task group that the listener waits for",
            _LOAD,
        ),
        "unloads": Rule(
            "Unloading raises nothing and leaves nothing registered.",
            "add through context.tools, or pass the disposer to context.on_close; raise nothing on closing",
            _LOAD,
        ),
        "answers-validly": Rule(
            "A listener's own answer is a valid decision of its hook.",
            "return the hook's decision on every path: `return await call_next()` has no opinion",
            f"if it should do more than pass the inner answer on, {_CALLS}",
        ),
        "calls-next-legally": Rule(
            "`call_next` is used at most once (100 times in `tools_execute`), within the listener.",
            "await call_next() once, in the listener itself, and keep its answer in a variable",
            _CALLS,
        ),
        "keeps-deny": Rule(
            "An inner `Deny`, `Cancel` or exception never becomes an `Ask` or an `Allow`.",
            "await call_next() first, and return its answer unless that is Allow",
            _CALLS,
        ),
        "keeps-ask": Rule(
            "An inner `Ask` never becomes an `Allow`.",
            "pass the Ask on; to approve, answer approval_request or use context.tools.waive_approval",
            _CALLS,
        ),
        "keeps-block": Rule(
            "An inner `Block` or exception never becomes an `Accept`.",
            "await call_next() first, and return its answer if that is a Block",
            _CALLS,
        ),
        "survives-ordinary": _survives(
            "ordinary calls", "expect any tool, any arguments and any kind of content, not just your own"
        ),
        "survives-failed": _survives(
            "failed calls",
            "a failure has no value, and an unknown or malformed call has no definition or arguments",
        ),
        "survives-denied": _survives(
            "denied calls", "a denied call has no value, may have no error.info, and skips tools_execute"
        ),
        "survives-nested": _survives(
            "nested calls", "a nested call starts and ends inside its parent: keep state by execution.token"
        ),
        "survives-agentless": _survives(
            "calls with no agent", "execution.agent may be None, which context.state(...).of accepts"
        ),
        "stops-on-signal": Rule(
            "Once the signal fires, a listener waits at most 1 s more and a body 5 s.",
            "end each wait when execution.signal fires; a plain body checks context.signal.aborted",
            "supply calls and settings that make it wait",
        ),
        "passes-cancellation": Rule(
            "A listener does not swallow its caller's cancellation.",
            "catch Exception, not BaseException, or raise it again",
            _CALLS,
        ),
        "guard-only-denies": Rule(
            "A guard returns a reason, a `Deny` or None.",
            "return None to let the call pass: a guard cannot allow or ask",
            "it never denied: supply a call that it denies, with the tool and settings that this takes",
        ),
        "guard-never-raises": Rule(
            "A guard raises nothing.",
            "expect any tool and any valid arguments, and execution.agent to be None",
            _CALLS,
        ),
        "guard-is-stable": Rule(
            "A guard gives the same answer twice.",
            "a guard may be asked again, so count and spend in a listener",
            _CALLS,
        ),
        "callback-is-total": Rule(
            "Classifiers, renderers, presenters and rules answer every valid input, with the right type.",
            "handle all that the schema allows, such as empty strings and absent keys, or narrow the schema",
            "supply calls that reach it, or give the schema `examples` that fit it",
        ),
        "callback-is-pure": Rule(
            "A tool's classifiers, renderers and presenters give the same answer twice.",
            "use only the arguments: cards are drawn again when a log is replayed",
            "supply a call to the tool, or give its schema `examples` that fit it",
        ),
        "tool-schemas": Rule(
            "A tool's schemas are valid, and its parameters are an object that each provider can be told of.",
            'make the parameters {"type": "object", ...}, with only keywords that are enforced',
            "use settings under which it registers a tool",
        ),
        "tool-examples": Rule(
            "Each example and default fits its schema.",
            "correct the example or the schema: models copy examples",
            "give the schema `examples`",
        ),
        "tool-output": Rule(
            "A body's value fits the output schema, and it raises nothing but `ToolError` or `OSError`.",
            "return what the schema or the return annotation promises, and fail with ToolError",
            "supply a call to it that succeeds: a body is run on no other arguments",
        ),
        "executor-describes": Rule(
            "`describe` and `sections` work for any tools, and for none.",
            "return ToolModelInput([...]) of ToolSchemas with distinct names",
            _LOAD,
        ),
        "executor-answers-in-order": Rule(
            "Each call gets one result, in order, and it is the pipeline's.",
            "submit every call, with refuse= if need be, and return scheduler.batch",
            _PROBES,
        ),
        "executor-keeps-policy": Rule(
            "No body runs outside the pipeline, or after a refusal.",
            "reach a body only by scheduler.submit(call), with the registered definition",
            _PROBES,
        ),
        "executor-keeps-barriers": Rule(
            "Calls start in order, and an exclusive one runs alone.",
            "submit the calls in order, to one scheduler",
            _PROBES,
        ),
        "executor-keeps-limit": Rule(
            "No more calls run at once than the limit.",
            "open one scheduler, with input.max_parallel_tool_calls",
            f"{_PROBES}, and its own limit with `express_limit`",
        ),
        "executor-drains": Rule(
            "After an abort the executor returns promptly, with nothing left running.",
            "stay in the scheduler's `async with` block, and end your own waits when input.signal fires",
            _PROBES,
        ),
        "executor-logs": Rule(
            "The log has each call and its result, once.",
            "submit each call once, and open the scheduler for inner calls with parent=",
            _PROBES,
        ),
    }
)
