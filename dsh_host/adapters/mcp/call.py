"""One `tools/call` on its way through the host."""

import logging
from collections import deque
from collections.abc import Sequence
from typing import Any

import anyio
from mcp.server import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS
from pydantic import ValidationError

from dsh_host import (
    Agent,
    Answer,
    ApprovalRequest,
    ContentBlock,
    LiveEvent,
    Progress,
    Signal,
    ToolBatchExecutionError,
    ToolBatchResult,
    ToolCall,
    ToolDefinition,
    ToolExecution,
    ToolExecutionResult,
    ToolExecutionSuccess,
)
from dsh_host.adapters.mcp import asking, revisions
from dsh_host.adapters.mcp.content import mcp_block, present
from dsh_host.adapters.mcp.progress import Reporter, wants_progress
from dsh_host.adapters.mcp.questions import Question
from dsh_host.adapters.mcp.structured import structured_content
from dsh_host.wire.plain import Record

logger = logging.getLogger("dsh_host")

_REPORTS_KEPT = 1000
_PUT_TO_CLIENT = Answer("cancelled", message="the client was asked, and may call again with the answer")

type Asked = tuple[Question, str]


class ServedCall:
    """Where asks are `input_required`, one at the top ends the call, so that it holds no barrier while a
    person thinks, and the retry is a new call. A nested ask cannot, since its outer call has had effects:
    that call runs on, and the retry takes it up again.
    """

    def __init__(
        self,
        agent: Agent,
        call: ToolCall,
        request: ServerRequestContext[Any],
        *,
        logs: bool,
        grant: tuple[bytes, Answer] | None,
    ) -> None:
        self._agent = agent
        self._call = call
        self._request = request
        self._logs = logs
        self._grant = grant
        self._reports = logs or wants_progress(request)
        self._can_ask = asking.can_elicit(request)
        self._retries = request.protocol_version >= revisions.INPUT_REQUIRED
        self._progress: deque[Progress] = deque(maxlen=_REPORTS_KEPT)
        self._reporter = Reporter(call.id)
        self._nested_asks: list[Asked] = []
        self._own_ask: Asked | None = None
        self._news: anyio.Event | None = None
        self._definition: ToolDefinition | None = None
        self._unreviewed: Sequence[ContentBlock] | None = None
        self._outcome: ToolBatchResult | Exception | None = None
        self.signal = Signal()

    @property
    def needs_task(self) -> bool:
        """Whether its request has anything to do but wait for the result."""
        return self._reports or (self._can_ask and self._retries)

    async def run(self) -> None:
        try:
            self._outcome = await self._execute()
        except Exception as error:
            self._outcome = error
        self._wake()

    async def _execute(self) -> ToolBatchResult:
        agent, tools, name = self._agent, self._agent.tools, self._call.name
        tool_set = await tools.resolve(signal=self.signal)
        try:
            self._definition = tools.get(name, tool_set)
            batch = await tools.execute(
                [self._call],
                signal=self.signal,
                tool_set=tool_set,
                log=agent.next_position(),
                on_event=self._watch if self._reports else None,
            )
            result = batch.results[0].result
            if _code(result) == "UNKNOWN_TOOL" and all(
                each.name != name for each in tools.describe(tool_set).schemas
            ):
                raise MCPError(INVALID_PARAMS, result.text.removeprefix("Error: "))
        except ToolBatchExecutionError as error:
            if not error.partial.results:
                raise
            logger.error("the host failed after a call", exc_info=error.cause)
            batch = error.partial
        finally:
            tool_set.dispose()
        if batch.concluded:
            agent.end_turn()
        return batch

    async def follow(self, request: ServerRequestContext[Any]) -> Record | Asked:
        """Pass on progress until there is a result or a question. To be cancelled aborts the call."""
        try:
            while True:
                if self._progress:
                    await self._reporter.send(request, self._progress.popleft(), logs=self._logs)
                elif self._outcome is not None:
                    return self._conclusion(self._outcome, request.protocol_version)
                elif self._nested_asks:
                    return self._nested_asks.pop(0)
                else:
                    self._news = anyio.Event()
                    await self._news.wait()
        except BaseException:
            self.signal.abort("the client cancelled the call")
            raise

    def _watch(self, event: LiveEvent) -> None:
        if type(event) is Progress:
            self._progress.append(event)
            self._wake()

    def _wake(self) -> None:
        if self._news is not None:
            self._news.set()

    def _is_own(self, execution: ToolExecution) -> bool:
        return execution.agent is self._agent and execution.parent is None

    # The result.

    def before_review(self, execution: ToolExecution, result: ToolExecutionResult) -> None:
        if self._is_own(execution):
            self._unreviewed = result.content

    def _conclusion(self, outcome: ToolBatchResult | Exception, revision: str) -> Record | Asked:
        if isinstance(outcome, Exception):
            raise outcome
        result = outcome.results[0].result
        if self._own_ask is not None and _code(result) == "APPROVAL_CANCELLED":
            return self._own_ask
        blocks = [*result.content, *(each for note in outcome.additional_contexts for each in note.content)]
        structured = None
        if isinstance(result, ToolExecutionSuccess):
            replaced = self._is_replaced(result)
            structured = structured_content(self._definition, result, revision, replaced=replaced)
        return present(
            resultType="complete",
            content=[mcp_block(each, revision) for each in blocks],
            structuredContent=structured,
            isError=result.is_error,
        )

    def _is_replaced(self, result: ToolExecutionSuccess) -> bool:
        """Whether the content no longer says what the value does. To add to it is not to replace it."""
        content, before = result.content, self._unreviewed
        if before is not None and (content is before or list(content[: len(before)]) == list(before)):
            return False
        try:  # the value may have been replaced, and the content made from the new one
            assert self._definition is not None
            return list(self._definition.output.render(self._call.arguments, result.value)) != list(content)
        except Exception:
            return True

    # Approval.

    async def ask(self, request: ApprovalRequest) -> Answer:
        if not self._can_ask or self._outcome is not None:
            return asking.cannot_ask(request)
        if self._retries and self._is_own(request.execution):
            return self._ask_by_retry(request)
        with anyio.move_on_after(asking.ANSWER_SECONDS):
            return await (self._ask_and_wait(request) if self._retries else self._elicit(request))
        if self._retries:
            self.signal.abort("the client did not come back")
        return asking.UNANSWERED

    async def _elicit(self, request: ApprovalRequest) -> Answer:
        session, id = self._request.session, self._request.request_id
        try:
            return asking.answer_in(await session.elicit_form(asking.question(request), asking.FORM, id))
        except MCPError, ValidationError:
            return asking.cannot_ask(request)

    def _ask_by_retry(self, request: ApprovalRequest) -> Answer:
        fingerprint, grant, self._grant = asking.fingerprint(request), self._grant, None
        if grant is not None and grant[0] == fingerprint:
            return grant[1]
        self._own_ask = Question(fingerprint), asking.question(request)
        return _PUT_TO_CLIENT

    async def _ask_and_wait(self, request: ApprovalRequest) -> Answer:
        answers: list[Answer] = []
        answered = anyio.Event()

        def deliver(answer: Answer) -> None:
            answers.append(answer)
            answered.set()

        self._nested_asks.append((Question(b"", self, deliver), asking.question(request)))
        self._wake()
        await answered.wait()
        return answers[0]


def _code(result: ToolExecutionResult) -> str | None:
    return result.error.info.code if result.error and result.error.info else None
