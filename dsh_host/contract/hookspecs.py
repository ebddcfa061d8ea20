"""The hooks that a plugin can implement. A listener names only the arguments that it wants."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

import pluggy

from dsh_host.contract.decisions import Answer, ApprovalOutcome, PostToolDecision, PreToolDecision
from dsh_host.contract.events import Progress
from dsh_host.contract.executions import ApprovalRequest, PtcDispatchLog, ToolExecution
from dsh_host.contract.results import ToolExecutionResult
from dsh_host.loop.signal import Signal
from dsh_host.values.content import ContentBlock

PROJECT = "dsh_host"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)

type Next[T] = Callable[[], Awaitable[T]]
"""The `call_next` of a listener: it runs the inner listeners and gives their answer."""


class NextExecute(Protocol):
    """The `call_next` of `tools_execute`."""

    def __call__(self, *, signal: Signal | None = None) -> Awaitable[ToolExecutionResult]: ...


class Hooks(Protocol):
    @hookspec
    def host_setup(self, context: Any) -> Awaitable[None] | None:
        """Set the plugin up, once, as it loads. Plain or async.

        `context` is a `PluginContext`. All that is added through it goes when the plugin does.
        If this raises, the host does not start.
        """

    @hookspec
    async def tools_pre_execute(
        self, execution: ToolExecution, call_next: Next[PreToolDecision]
    ) -> PreToolDecision:
        """Decide whether a call may run: return `Allow()`, `Deny(reason)`, `Cancel()` or `Ask(reason)`.

        Only calls to a real tool with valid arguments get here. Call `call_next` at most once, and pass
        its `Deny` on. The innermost answer is `Allow()`, or `Ask()` if the tool needs approval.
        An exception, or any other answer, fails the call.
        """

    @hookspec
    async def approval_request(
        self, request: ApprovalRequest, call_next: Next[ApprovalOutcome | Answer]
    ) -> ApprovalOutcome | Answer:
        """Settle an `Ask`: `"allowed-once"`, `"rejected"`, `"cancelled"`, `"unavailable"` or an `Answer`.

        `"deferred"` leaves a step waiting for `agent.resume`; outside a step, or for a nested call, it counts
        as `"unavailable"`. That is the innermost answer, and so is an exception or any other answer.
        Unlike other listeners, this one is cancelled when the signal fires.
        """

    @hookspec
    async def tools_execute(self, execution: ToolExecution, call_next: NextExecute) -> ToolExecutionResult:
        """Wrap the body of a call that policy allowed: return the result of `call_next`, or your own.

        `call_next(signal=...)` adds a signal for the inner wrappers and the body. Each further call runs
        them all again. A body's exception arrives as a failure. Of a success that you author, only `value`
        and `additional_contexts` count. An exception, or any other answer, fails the call.
        """

    @hookspec
    async def tools_post_execute(
        self, execution: ToolExecution, result: ToolExecutionResult, call_next: Next[PostToolDecision]
    ) -> PostToolDecision:
        """Review a result: return `Accept(...)`, perhaps with new content or value, or `Block(feedback)`.

        Failed, denied and unknown calls get here too. Call `call_next` at most once; the innermost answer
        is `Accept()`. A new value is validated and rendered again, unless `rendered=` gives the content to
        show for it. An exception, or any other answer, fails the call.
        """

    @hookspec
    async def tools_ptc_dispatch_log(
        self, dispatch: PtcDispatchLog, call_next: Next[Sequence[ContentBlock]]
    ) -> Sequence[ContentBlock]:
        """Return the content to log for a nested call. Its caller already has the whole result.

        After an exception, or any other answer, the original content is logged.
        """

    @hookspec
    def tools_result(self, execution: ToolExecution, result: ToolExecutionResult) -> None:
        """Observe the final result of each call, once. An exception is logged and changes nothing."""

    @hookspec
    def tools_progress(self, execution: ToolExecution, progress: Progress) -> None:
        """Observe a body's report on its work. An exception is logged and changes nothing."""

    @hookspec
    def tools_change(self) -> None:
        """Observe that a tool or a restriction came or went, in any scope. An exception is logged."""
