"""The `tools_post_execute` listeners, and what their decision does to a result."""

from functools import partial

import attrs

from dsh_host.contract.decisions import Accept, Block, PostToolDecision
from dsh_host.contract.results import ToolExecutionFailure, ToolExecutionResult, ToolFailure
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.faults import wrong_answer
from dsh_host.dispatch.outcomes import with_contexts
from dsh_host.dispatch.output import success
from dsh_host.values.content import Text, checked_content, checked_messages
from dsh_host.values.errors import ToolError

_ACCEPT = Accept()


async def review(call: Call, result: ToolExecutionResult) -> ToolExecutionResult:
    decision = await _from(call, result, 0, [])
    if call.fault is not None:
        raise call.fault
    if decision is _ACCEPT:
        return result
    contexts = checked_messages(decision.additional_contexts)
    if isinstance(decision, Block):
        feedback = checked_content(decision.feedback)
        lines = [b.text if isinstance(b, Text) else f"[{b.json_tags['type']} content]" for b in feedback]
        message = "\n".join(lines) or "tool result blocked by post-execute policy"
        return ToolExecutionFailure(ToolFailure(message), feedback, None, contexts)
    earlier = result.additional_contexts
    if decision.replaces_value:
        if decision.content is not None:
            raise ToolError("tools/post-execute accept decision cannot replace both value and content")
        if result.is_error:
            raise ToolError("tools/post-execute cannot replace the value of a failed result")
        result = success(call, decision.value)
        if decision.rendered is not None:
            result = attrs.evolve(result, content=checked_content(decision.rendered))
    elif decision.content is not None:
        result = attrs.evolve(result, content=checked_content(decision.content))
    return with_contexts(result, [*earlier, *contexts]) if earlier or contexts else result


async def _accept() -> Accept:
    return _ACCEPT


async def _from(call: Call, result: ToolExecutionResult, index: int, blocks: list[Block]) -> PostToolDecision:
    listeners = call.policy.tools_post_execute
    rule, index = listeners[index], index + 1
    call_next = _accept if index == len(listeners) else partial(_from, call, result, index, blocks)
    decision = await rule.function(call.view(), result, call_next)
    if isinstance(decision, Accept):
        return decision
    if not isinstance(decision, Block):
        raise wrong_answer(call, "tools_post_execute", rule, decision, "Accept or Block")
    # A listener that only adds a context to an inner block is not its author.
    if not any(decision.feedback is known.feedback for known in blocks):
        blocks.append(decision)
        call.note("post-execute", rule.plugin, "block")
    return decision
