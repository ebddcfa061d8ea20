"""A call, with all that its listeners and its body can ask of it through their views."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar, copy_context
from pathlib import Path

from dsh_host.contract.events import Progress
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.contract.subjects import CommandSubject, PathSubject, Subject, TextSubject
from dsh_host.dispatch.call_state import CallState
from dsh_host.dispatch.faults import log_fault
from dsh_host.dispatch.output import success
from dsh_host.dispatch.presentation import call_card
from dsh_host.dispatch.redaction import Redaction, RedactionError
from dsh_host.loop.signal import Signal
from dsh_host.registry.policy import Rules
from dsh_host.values.cards import ToolCallView
from dsh_host.values.content import ContentBlock, UserMessage, checked_message
from dsh_host.values.errors import ClosedError
from dsh_host.values.frozen import NO_ITEMS, JsonValue, ReadOnlyList
from dsh_host.values.text import well_formed

CURRENT_CALL: ContextVar[Call | None] = ContextVar("dsh_host.call", default=None)
_set_current_call = CURRENT_CALL.set


class Call(CallState):
    __slots__ = ()

    def start(self) -> None:
        """Take the policy, and the context variables, that the call keeps to its end."""
        batch = self.batch
        self.policy = policy = batch.scope.policy
        self.context = context = copy_context() if batch.context is None else batch.context.copy()
        context.run(_set_current_call, self)
        if policy.redactors:
            self.redaction = Redaction(policy.redactors)
        batch.running[self] = None

    def end(self) -> None:
        self.finished = True
        self.batch.running.pop(self, None)
        # Both refer back to this call, and reference counts free it sooner than the collector would.
        self._view = self.context = None  # type: ignore[assignment]
        if self.settled is not None:
            self.settled.set()

    def view(self) -> ToolExecution:
        if self._view is None:
            self._view = ToolExecution(self, self.batch.signal)
        return self._view

    def observe(self, observers: Rules, hook: str, news: object) -> None:
        for rule in observers:
            try:
                self.context.copy().run(rule.function, self.view(), news)
            except BaseException as error:
                if not self.batch.note_interruption(error):
                    log_fault(self, logging.WARNING, f'{hook} of plugin "{rule.plugin}" failed', error)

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

    def _require_running(self, method: str) -> None:
        if not self.dispatching:
            raise ClosedError(f'{method}() was used after the body of call "{self.id}" had ended')
