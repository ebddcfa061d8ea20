"""An ask as an elicitation: its words, and what an answer to it means."""

import hashlib
from typing import Any

from mcp.server import ServerRequestContext
from mcp_types import ElicitResult

from dsh_host import Answer, ApprovalRequest, to_json
from dsh_host.values.frozen import thaw
from dsh_host.values.text import dump_json
from dsh_host.wire.plain import Record

ANSWER_SECONDS = 600
FORM: Record = {"type": "object", "properties": {}}
"""No fields: to accept is to allow."""

_BY = "mcp-client"
UNANSWERED = Answer("cancelled", message=f"no answer came within {ANSWER_SECONDS} s", by=_BY)
DISMISSED = Answer("cancelled", by=_BY)
_ANSWERS = {"accept": Answer("allowed-once", by=_BY), "decline": Answer("rejected", by=_BY)}


def can_elicit(request: ServerRequestContext[Any]) -> bool:
    capabilities = request.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


def answer_in(response: object) -> Answer:
    return _ANSWERS.get(response.action, DISMISSED) if isinstance(response, ElicitResult) else DISMISSED


def question(request: ApprovalRequest) -> str:
    """Each fact is one literal on one indented line, which neither a terminal nor Markdown will obey."""
    agent: Any = request.agent
    arguments, reason = agent._shown_to_approver(request)
    lines = ["Allow this call?", "", f"    tool {request.tool_name!r}"]
    lines += [f"    {key!r} = {thaw(value)!r}" for key, value in arguments.items()]
    return "\n".join([*lines, "", "Reason:", "", f"    {reason!r}"] if reason else lines)


def fingerprint(request: ApprovalRequest) -> bytes:
    """All that an answer is about: the call, what it touches, who asks and why."""
    execution = request.execution
    return digest(to_json([execution.arguments, execution.subjects, execution.verdicts, question(request)]))


def digest(value: object) -> bytes:
    return hashlib.sha256(dump_json(value).encode("utf-8", "surrogatepass")).digest()


def cannot_ask(request: ApprovalRequest) -> Answer:
    ask = [each for each in request.execution.verdicts if each.outcome == "ask"][-1]
    way_round = (
        f"put allow = [{dump_json(request.tool_name)}] in [plugins.permissions] of the server's config"
        if ask.rule == "needs_approval"
        else f'change the server\'s settings for plugin "{ask.plugin}", which asks about this call'
    )
    return Answer("unavailable", message=f"to allow it, use an MCP client with elicitation, or {way_round}")
