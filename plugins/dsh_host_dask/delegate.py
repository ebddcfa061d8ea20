"""What stands in for a remote body, in the host."""

import pickle
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial

from dsh_host import (
    AbortError,
    JsonValue,
    ToolDefinition,
    ToolExecution,
    ToolOutputError,
    ToolRunContext,
    hookimpl,
)
from dsh_host_dask.errors import NotRemoteError, ToolOutcomeUnknownError, summary
from dsh_host_dask.messages import Job, Outcome
from dsh_host_dask.pickling import dump_body


class Delegate:
    name = "dask-delegate"

    def __init__(
        self, patterns: Sequence[str], send: Callable[[Job, ToolRunContext], Outcome], loop: str
    ) -> None:
        self._patterns = patterns
        self._send = send
        self._loop = loop
        self._lost: set[object] = set()

    def body_for(self, definition: ToolDefinition) -> Callable[[JsonValue, ToolRunContext], object] | None:
        """A plain function, because the host waits those out, whatever is cancelled."""
        if any(fnmatchcase(definition.name, pattern) for pattern in self._patterns):
            return partial(self._run, definition)
        return None

    @hookimpl
    def tools_result(self, execution: ToolExecution) -> None:
        self._lost.discard(execution.token)

    def _run(self, definition: ToolDefinition, arguments: JsonValue, context: ToolRunContext) -> object:
        # A wrapper may ask again: `retry` sees only TOOL_TIMEOUT if the deadline passed before the loss.
        if context.token in self._lost:
            raise ToolOutcomeUnknownError
        try:
            outcome = self._send(self._job(definition, arguments, context), context)
        except ToolOutcomeUnknownError:
            self._lost.add(context.token)
            raise
        return _act_out(outcome, context)

    def _job(self, definition: ToolDefinition, arguments: JsonValue, context: ToolRunContext) -> Job:
        try:
            body = dump_body(definition)
        except Exception as error:
            raise NotRemoteError(context.name, f"its body cannot be pickled ({summary(error)})") from error
        return Job(
            name=context.name,
            call_id=context.call_id,
            root_call_id=context.root_call_id,
            body=body,
            arguments=pickle.dumps(arguments),
            loop=self._loop,
        )


def _act_out(outcome: Outcome, context: ToolRunContext) -> object:
    for message in outcome.contexts:
        context.defer_context(message)
    if outcome.concluded:
        context.conclude_turn()
    if outcome.raised is not None:
        raise outcome.raised.rebuild()
    if outcome.value is None:
        raise AbortError
    try:
        return pickle.loads(outcome.value)
    except Exception as error:
        raise ToolOutputError(context.name, [f"value is not lossless JSON: {summary(error)}"]) from error
