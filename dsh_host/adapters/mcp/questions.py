"""Questions that have gone out as `input_required`, each waiting for the retry that answers it."""

import json
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio
import attrs
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, CallToolRequestParams

from dsh_host import Answer
from dsh_host.adapters.mcp.asking import ANSWER_SECONDS, FORM, answer_in, digest
from dsh_host.wire.plain import Record

if TYPE_CHECKING:
    from dsh_host.adapters.mcp.call import ServedCall

MAX_OPEN = 100
_KEY = "approval"


@attrs.frozen
class Question:
    fingerprint: bytes
    call: ServedCall | None = None
    """The call that is still running and waits for the answer, which `deliver` takes to it."""
    deliver: Callable[[Answer], object] | None = None


class Questions:
    """One agent's. They never leave the process, so a `requestState` is only a random key."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[Question, bytes, float]] = {}

    def put(self, question: Question, text: str, params: CallToolRequestParams) -> Record:
        if len(self._open) >= MAX_OPEN:
            oldest, _, _ = self._open.pop(next(iter(self._open)))
            if oldest.call is not None:
                oldest.call.signal.abort("too many approvals are open")
        state = secrets.token_urlsafe()
        self._open[state] = question, _call_in(params), anyio.current_time() + ANSWER_SECONDS
        form = {"mode": "form", "message": text, "requestedSchema": FORM}
        return {
            "resultType": "input_required",
            "inputRequests": {_KEY: {"method": "elicitation/create", "params": form}},
            "requestState": state,
        }

    def take(self, state: str, params: CallToolRequestParams) -> tuple[Question, Answer]:
        question, call, deadline = self._open.get(state, (None, None, 0))
        if question is None or anyio.current_time() > deadline:
            raise MCPError(INVALID_PARAMS, "requestState is unknown, used or expired: call again without it")
        if call != _call_in(params):
            raise MCPError(INVALID_PARAMS, "requestState belongs to another tool or to other arguments")
        del self._open[state]
        return question, answer_in((params.input_responses or {}).get(_KEY))


def _call_in(params: CallToolRequestParams) -> bytes:
    return digest(json.dumps([params.name, params.arguments or {}], sort_keys=True))
