"""The suite's own tools, and the innermost listeners through which it plays every other plugin."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

import anyio
import attrs

from dsh_host.contract.definitions import ToolDefinition, ToolOutput
from dsh_host.contract.executions import ApprovalRequest, PtcDispatchLog, ToolExecution, ToolRunContext
from dsh_host.contract.hookspecs import hookimpl
from dsh_host.contract.results import ToolExecutionResult
from dsh_host.contract.subjects import CommandSubject, PathSubject, TextSubject, ToolHints
from dsh_host.values.content import Image, Resource, Text, UserMessage
from dsh_host.values.errors import ToolError

PROBE_PREFIX = "probe_"
INSTANT = 0.005
"""Short enough for a loop that keeps real time."""

_ROOT = Path("/dsh-host-probe").absolute()
_SUBJECTS = (PathSubject(_ROOT / "a.txt", _ROOT), CommandSubject("probe --flag"), TextSubject("probe"))
_MEDIA = (Image(b"probe", "image/png"), Text(""), Resource("probe:resource"))
_REPEATABLE = ToolHints(read_only=True, idempotent=True)


@attrs.define(eq=False)
class BodyRun:
    """One run of a probe's body."""

    tag: Any
    exclusive: bool
    through_pipeline: bool
    beside: list[BodyRun]
    """The others that were running when it began."""


class Probes:
    """A plugin. For each hook in `script`, its listener does that in place of passing the call on.

    An entry is an answer, an exception to raise, or a function to call first.
    """

    name = "conformance-probes"

    def __init__(self, watch_body: Callable[[ToolExecution, Any], Awaitable[ToolExecutionResult]]) -> None:
        self._watch_body = watch_body
        self.script: Mapping[str, object] = {}
        self.scripted = 0
        """How often the script has been followed."""
        self.runs: list[BodyRun] = []
        self.running: list[BodyRun] = []
        self.results: list[tuple[ToolExecution, ToolExecutionResult]] = []
        self.previewed: list[ToolExecution] = []
        self._dispatching: list[ToolExecution] = []

    def tools(self) -> list[ToolDefinition]:
        return [
            self._tool("echo", _echo, is_concurrency_safe=True, subjects=lambda _: _SUBJECTS),
            self._tool("wait", _wait, is_concurrency_safe=True, hints=_REPEATABLE, timeout_ms=60_000),
            self._tool("alone", _wait, hints=ToolHints(destructive=True)),
            self._tool("late", _wait, timeout_ms=1, hints=_REPEATABLE),
            self._tool("ask", _echo, needs_approval=True),
            self._tool("fail", _fail, hints=_REPEATABLE),
            self._tool("nest", _nest),
            self._tool("large", _large),
            self._tool(
                "media", _echo, output=ToolOutput({}, lambda args, value: _MEDIA, lambda *_: {"a": 1})
            ),
        ]

    def _tool(
        self, name: str, body: Callable[[Any, Any], Awaitable[object]], **options: Any
    ) -> ToolDefinition:
        async def execute(args: Any, context: Any) -> object:
            exclusive = "is_concurrency_safe" not in options
            run = BodyRun(args.get("tag"), exclusive, context in self._dispatching, self.running.copy())
            self.runs.append(run)
            self.running.append(run)
            try:
                return await body(args, context)
            finally:
                self.running.remove(run)

        options.setdefault("output", ToolOutput({}))
        return ToolDefinition(
            name=PROBE_PREFIX + name,
            description="A tool of the conformance suite.",
            parameters={"type": "object", "properties": {"seconds": {"type": "number"}}},
            execute=execute,
            **options,
        )

    async def _act(self, hook: str, call_next: Callable[[], Awaitable[Any]]) -> Any:
        if hook not in self.script:
            return await call_next()
        self.scripted += 1
        action = self.script[hook]
        if isinstance(action, type):
            raise action("the conformance suite raised this")
        if not callable(action):
            return action
        if inspect.isawaitable(pending := action()):
            await pending
        return await call_next()

    def guard(self, execution: ToolExecution) -> Any:
        if "guard" not in self.script or execution.name == f"{PROBE_PREFIX}nest":
            return None
        self.scripted += 1
        return self.script["guard"]

    @hookimpl
    async def tools_pre_execute(self, execution: ToolExecution, call_next: Any) -> Any:
        self.previewed.append(execution)
        return await self._act("tools_pre_execute", call_next)

    @hookimpl
    async def approval_request(self, request: ApprovalRequest) -> Any:
        async def approve() -> str:
            return "allowed-once"

        return await self._act("approval_request", approve)

    @hookimpl
    async def tools_execute(self, execution: ToolExecution, call_next: Any) -> Any:
        self._dispatching.append(execution)
        try:
            return await self._act("tools_execute", lambda: self._watch_body(execution, call_next))
        finally:
            self._dispatching.remove(execution)

    @hookimpl
    async def tools_post_execute(self, call_next: Any) -> Any:
        return await self._act("tools_post_execute", call_next)

    @hookimpl
    async def tools_ptc_dispatch_log(self, dispatch: PtcDispatchLog, call_next: Any) -> Any:
        return await self._act("tools_ptc_dispatch_log", call_next)

    @hookimpl
    def tools_result(self, execution: ToolExecution, result: ToolExecutionResult) -> None:
        self.results.append((execution, result))


async def _echo(args: Any, context: ToolRunContext) -> object:
    context.path_hidden(_ROOT / "a.txt")
    context.progress("working", done=1, total=2)
    context.progress()
    if args.get("context"):
        context.defer_context(UserMessage([Text("more")], {"kind": "probe"}))
    return args.get("value")


async def _wait(args: Any, context: object) -> str:
    await anyio.sleep(args.get("seconds", INSTANT))
    return "waited"


async def _fail(args: Any, context: object) -> object:
    if args.get("how") == "output":
        return object()
    raise ToolError("the probe failed", "PROBE") if args.get("how") == "coded" else KeyError("probe")


async def _nest(args: Any, context: ToolRunContext) -> list[bool]:
    return [(await context.call(name, arguments)).is_error for name, arguments in args["calls"]]


async def _large(args: Any, context: object) -> str:
    return "A long line of output, 日本語 too.\n" * 5000
