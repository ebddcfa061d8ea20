"""The state of one call, which each stage of the pipeline works on."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context, ContextVar, copy_context
from pathlib import Path
from typing import TYPE_CHECKING, Any
lazy import secrets
lazy import traceback

from dsh_host.contract.decisions import Verdict
from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.events import Progress
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.results import ToolCall, ToolErrorInfo, ToolExecutionFailure, ToolExecutionResult
from dsh_host.contract.subjects import CommandSubject, PathSubject, Subject, TextSubject
from dsh_host.dispatch.gate import Gate
from dsh_host.dispatch.outcomes import failure
from dsh_host.dispatch.presentation import call_card
from dsh_host.dispatch.redaction import Redaction, RedactionError
from dsh_host.loop.base import Event
from dsh_host.loop.signal import Signal
from dsh_host.registry.policy import Policy, Rule, Rules
from dsh_host.registry.registration import Registration
from dsh_host.values.cards import ToolCallView
from dsh_host.values.content import ContentBlock, UserMessage, checked_message
from dsh_host.values.errors import ClosedError, ToolError, describe_exception, innermost
from dsh_host.values.frozen import NO_ITEMS, JsonValue, ReadOnlyList
from dsh_host.values.text import well_formed
lazy from dsh_host.dispatch.output import success

if TYPE_CHECKING:
    from dsh_host.dispatch.batch import Batch

logger = logging.getLogger("dsh_host")

CURRENT_CALL: ContextVar[Call | None] = ContextVar("dsh_host.call", default=None)

_OTHER_LOOP = {
    "trio": (("no running event loop", "unrecognized yield message"), "asyncio: use dsh_host.aio.open_host"),
    "asyncio": (("must be called from async context", "Task got bad yield"), "trio: use dsh_host.open_host"),
}


class Call:
    """Most calls use few of these fields, so each starts as a class attribute."""

    # Set when the call is looked up.
    registration: Registration | None = None
    definition: ToolDefinition | None = None
    unregistered = False
    """The executor supplied the definition."""
    refusal: BaseException | None = None
    """Why the call fails before policy."""
    arguments: JsonValue = None
    sent: JsonValue = None
    """The arguments before any repair."""
    text: str | None = None
    parallel = False
    looked_up_in: object = None

    # Set when it starts.
    policy: Policy
    context: Context
    redaction: Redaction | None = None
    logged_at: int | None = None
    logged_data: JsonValue = None

    # Set on the way.
    result: ToolExecutionResult | None = None
    reviewed = True
    """Whether the result goes on to `project_content` and post-execute."""
    fault: BaseException | None = None
    """A listener's or a redactor's fault, which fails the call even if an outer listener catches it."""
    verdicts: Sequence[Verdict] = NO_ITEMS
    guards_met: Rules = ()
    dispatching = False
    invoked = False
    body_signal: Signal | None = None
    body_result: ToolExecutionResult | None = None
    deferred: Sequence[UserMessage] = NO_ITEMS
    concluded = False
    is_postponed = False
    holds_gate = False
    committed = False
    answered: Event | None = None
    finished = False
    work_in_flight = 0
    """Bodies and nested batches that are running."""
    work_done: Event | None = None
    settled: Event | None = None
    nested_gate: Gate | None = None
    nested_count = 0
    nested_stop: Signal | None = None
    _view: ToolExecution | None = None
    _token: object = None
    _subjects: Sequence[Subject] | None = None

    def __init__(self, batch: Batch, request: ToolCall) -> None:
        self.batch = batch
        self.request = request
        self.id = request.id
        self.name = request.name
        self.agent = batch.agent

    def start(self) -> None:
        """Take the policy, and the context variables, that the call keeps to its end."""
        batch = self.batch
        self.policy = policy = batch.scope.policy
        self.context = copy_context() if batch.context is None else batch.context.copy()
        self.context.run(CURRENT_CALL.set, self)
        if policy.redactors:
            self.redaction = Redaction(policy.redactors)
        batch.running[self] = None

    def end(self) -> None:
        self.finished = True
        self.batch.running.pop(self, None)
        # Both refer back to this call, and reference counts free it sooner than the collector would.
        self._view = None
        self.__dict__.pop("context", None)
        if self.settled is not None:
            self.settled.set()

    def awaits_log_listeners(self) -> bool:
        return bool(
            self.logged_at is not None and self.batch.log is None and self.policy.tools_ptc_dispatch_log
        )

    async def wait_until_finished(self) -> None:
        if not self.finished:
            self.settled = self.settled or self.batch.loop.event()
            await self.settled.wait()

    def view(self) -> ToolExecution:
        if self._view is None:
            self._view = ToolExecution(self, self.batch.signal)
        return self._view

    def note(self, stage: Any, plugin: str | None, outcome: str, rule: str | None = None) -> None:
        scrub = self.batch.dispatcher.runtime.scrub
        self.verdicts = [*self.verdicts, Verdict(stage, plugin, outcome, rule and scrub(rule))]

    def wrong_answer(self, what: str, rule: Rule, answer: object, expected: str) -> ToolError:
        """Note that a listener or guard broke its contract."""
        if inspect.iscoroutine(answer):
            answer.close()
            expected += " (is an await missing?)"
        owner = f' of plugin "{rule.plugin}"' if rule.plugin else ""
        self.fault = ToolError(f"{what}{owner} returned {type(answer).__name__}, not {expected}")
        return self.fault

    def observe(self, observers: Rules, hook: str, news: object) -> None:
        for rule in observers:
            try:
                self.context.copy().run(rule.function, self.view(), news)
            except BaseException as error:
                if not self.batch.note_interruption(error):
                    self.log(logging.WARNING, f'{hook} of plugin "{rule.plugin}" failed', error)

    def failure_from(self, error: BaseException) -> ToolExecutionFailure:
        cause = innermost(error)
        if not isinstance(cause, ToolError):
            return failure(self.explain(error), raised=type(cause))
        info = ToolErrorInfo(type(cause).__name__, str(cause.code)) if cause.code else None
        return failure(self.explain(error), info)

    def explain(self, error: BaseException) -> str:
        """What the model is told about an exception. An unexpected one is logged too."""
        if isinstance(error, BaseExceptionGroup):
            return "; ".join(map(self.explain, error.exceptions))
        message = describe_exception(error)
        if isinstance(error, ToolError):
            return message
        if self.batch.settings.mask_errors:
            message = f"internal error (reference {secrets.token_hex(6)})"
            self.log(logging.ERROR, message, error)
            return message
        self.log(logging.ERROR, "unexpected exception", error)
        message = self.batch.dispatcher.runtime.scrub(message)
        symptoms, cure = _OTHER_LOOP[self.batch.loop.name]
        return f"{message} (this code needs {cure})" if any(each in message for each in symptoms) else message

    def log(self, level: int, what: str, error: BaseException) -> None:
        if not logger.isEnabledFor(level):
            return
        runtime = self.batch.dispatcher.runtime
        if self.redaction is None and not runtime.secrets.has_secrets:
            logger.log(level, "call %r of tool %r: %s", self.id, self.name, what, exc_info=error)
            return
        try:
            trace = runtime.scrub(self.redact("".join(traceback.format_exception(error))))
        except RedactionError:
            trace = type(error).__name__
        logger.log(level, "call %r of tool %r: %s\n%s", self.id, self.name, what, trace)

    # What ToolExecution and ToolRunContext pass on.

    @property
    def parent(self) -> Call | None:
        return self.batch.parent

    def token(self) -> object:
        if self._token is None:
            self._token = object()
        return self._token

    def subjects(self) -> Sequence[Subject]:
        if self._subjects is None:
            tool = self.registration
            if tool is None or tool.definition.subjects is None or self.refusal is not None:
                return NO_ITEMS
            found = ReadOnlyList(tool.callback(tool.definition.subjects)(self.arguments))
            if not all(isinstance(each, (PathSubject, CommandSubject, TextSubject)) for each in found):
                raise TypeError(
                    f'subjects of tool "{self.name}" must give PathSubject, CommandSubject or TextSubject'
                )
            self._subjects = found
        return self._subjects

    def card(self) -> ToolCallView:
        return call_card(self)

    def redact(self, value: JsonValue) -> JsonValue:
        return value if self.redaction is None else self.redaction.json(value)

    def render(self, value: JsonValue) -> Sequence[ContentBlock]:
        return success(self, value).content

    def _path_hiders(self) -> Rules:
        current = self.batch.scope.policy
        return self.policy.path_hiders + (() if current is self.policy else current.path_hiders)

    def hides_paths(self) -> bool:
        return bool(self._path_hiders())

    def path_hidden(self, path: Path) -> bool:
        return any(rule.function(path) for rule in self._path_hiders())

    def defer_context(self, message: UserMessage) -> None:
        self._require_running("defer_context")
        self.defer([checked_message(message)])

    def defer(self, messages: Sequence[UserMessage]) -> None:
        # A body may pass on a nested call's context, which has already arrived by itself.
        self.deferred = list({each.id: each for each in (*self.deferred, *messages)}.values())

    def conclude_turn(self) -> None:
        self._require_running("conclude_turn")
        self.concluded = True

    def progress(self, message: str | None, done: float | None, total: float | None) -> None:
        if not isinstance(message, (str, type(None))):
            raise TypeError(f"a progress message must be a string, not {type(message).__name__}")
        if self.batch.watcher is not None or self.policy.tools_progress:
            self.batch.loop.call(lambda: self._report(message, done, total))

    def _report(self, message: str | None, done: float | None, total: float | None) -> None:
        if not self.dispatching:
            return
        if message and self.redaction is not None:
            message = self.redacted_progress(self.redaction.stream, message)
            if message is None and done is None and total is None:
                return
        self.publish_progress(Progress(self.id, message and well_formed(message), done, total))

    def redacted_progress(self, redact: Callable[..., str], *chunk: str) -> str | None:
        try:
            return redact(*chunk) or None
        except RedactionError as error:
            self.fault = error
            return None

    def publish_progress(self, progress: Progress) -> None:
        self.observe(self.policy.tools_progress, "tools_progress", progress)
        if self.batch.watcher is not None:
            self.batch.watcher(progress)

    def nest(self, name: str, arguments: object, signal: Signal) -> Awaitable[ToolExecutionResult]:
        self._require_running("call")
        self.nested_count += 1
        return self.batch.call_within(
            self, ToolCall(f"{self.id}:call:{self.nested_count}", name, arguments), signal
        )

    def nest_sync(self, name: str, arguments: object, signal: Signal) -> ToolExecutionResult:
        async def nested() -> ToolExecutionResult:
            return await self.nest(name, arguments, signal)

        if self.batch.loop.in_loop_thread():
            raise RuntimeError("call_sync() would block the event loop: use `await context.call(...)`")
        return self.batch.loop.from_thread(nested)

    def end_work(self) -> None:
        self.work_in_flight -= 1
        if self.work_done is not None and not self.work_in_flight:
            self.work_done.set()

    def _require_running(self, method: str) -> None:
        if not self.dispatching:
            raise ClosedError(f'{method}() was used after the body of call "{self.id}" had ended')
