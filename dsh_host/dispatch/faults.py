"""What the model, and the log, are told about an exception in a call."""

import inspect
import logging
lazy import secrets
lazy import traceback

from dsh_host.contract.results import ToolErrorInfo, ToolExecutionFailure
from dsh_host.dispatch.call_state import CallState
from dsh_host.dispatch.outcomes import failure
from dsh_host.dispatch.redaction import RedactionError
from dsh_host.registry.policy import Rule
from dsh_host.values.errors import ToolError, describe_exception, innermost

logger = logging.getLogger("dsh_host")

_OTHER_LOOP = {
    "trio": (
        ("no running event loop", "unrecognized yield message"),
        'asyncio: use dsh_host.aio.open_host, or loop = "asyncio" with sync and the command line',
    ),
    "asyncio": (("must be called from async context", "Task got bad yield"), "trio: use dsh_host.open_host"),
}


def wrong_answer(call: CallState, what: str, rule: Rule, answer: object, expected: str) -> ToolError:
    """Note that a listener or guard broke its contract."""
    if inspect.iscoroutine(answer):
        answer.close()
        expected += " (is an await missing?)"
    owner = f' of plugin "{rule.plugin}"' if rule.plugin else ""
    call.fault = ToolError(f"{what}{owner} returned {type(answer).__name__}, not {expected}")
    return call.fault


def failure_from(call: CallState, error: BaseException) -> ToolExecutionFailure:
    cause = innermost(error)
    if not isinstance(cause, ToolError):
        return failure(explain(call, error), raised=type(cause))
    info = ToolErrorInfo(type(cause).__name__, str(cause.code)) if cause.code else None
    return failure(explain(call, error), info)


def explain(call: CallState, error: BaseException) -> str:
    """What the model is told about an exception. An unexpected one is logged too."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(explain(call, member) for member in error.exceptions)
    message, batch = describe_exception(error), call.batch
    if isinstance(error, ToolError):
        return message
    if batch.settings.mask_errors:
        message = f"internal error (reference {secrets.token_hex(6)})"
        log_fault(call, logging.ERROR, message, error)
        return message
    log_fault(call, logging.ERROR, "unexpected exception", error)
    message = batch.dispatcher.runtime.scrub(message)
    symptoms, cure = _OTHER_LOOP[batch.loop.name]
    return f"{message} (this code needs {cure})" if any(each in message for each in symptoms) else message


def log_fault(call: CallState, level: int, what: str, error: BaseException) -> None:
    if not logger.isEnabledFor(level):
        return
    runtime, redaction = call.batch.dispatcher.runtime, call.redaction
    if redaction is None and not runtime.secrets.has_secrets:
        logger.log(level, "call %r of tool %r: %s", call.id, call.name, what, exc_info=error)
        return
    trace = "".join(traceback.format_exception(error))
    try:
        trace = runtime.scrub(trace if redaction is None else redaction.json(trace))
    except RedactionError:
        trace = type(error).__name__
    logger.log(level, "call %r of tool %r: %s\n%s", call.id, call.name, what, trace)
