"""Before policy: find the tool, read its arguments, and say whether the call may overlap others."""

from dsh_host.dispatch.arguments import fit_arguments, read_arguments
from dsh_host.dispatch.call import Call
from dsh_host.registry.admission import executable, executable_view
from dsh_host.registry.registration import Registration
from dsh_host.values.errors import LimitError, ToolError, ToolNotFoundError
from dsh_host.values.text import did_you_mean

NEVER_AGAIN = sentinel("NEVER_AGAIN")


def look_up(call: Call) -> None:
    """Settle the call's tool, arguments and mode. Repeated if the registry changes while it waits."""
    batch = call.batch
    view = batch.scope.view
    if call.looked_up_in is view or call.looked_up_in is NEVER_AGAIN:
        return
    call.looked_up_in = view
    call.refusal, call.parallel = None, False
    tool = call.registration if call.unregistered else executable(batch.scope, call.name, batch.tool_set)
    call.registration, call.definition = tool, tool.definition if tool else None
    try:
        call.sent, call.text = read_arguments(call.request.arguments, batch.settings)
        call.arguments = call.sent
        if tool is not None:
            call.arguments = fit_arguments(call.sent, tool, batch.settings)
            call.parallel = tool.is_safe is True or _is_safe(tool, call)
            if batch.depth:
                _check_nesting(call)
    except Exception as error:
        call.refusal, call.parallel = error, False
    if tool is None:
        call.refusal = unknown_tool(call)


def refuse(call: Call, error: ToolError) -> None:
    """Fail the call before policy, whatever the registry holds."""
    look_up(call)
    call.refusal, call.parallel, call.looked_up_in = error, False, NEVER_AGAIN


def _is_safe(tool: Registration, call: Call) -> bool:
    try:
        return callable(tool.is_safe) and tool.is_safe(call.arguments) is True
    except Exception, SystemExit:
        return False


def _check_nesting(call: Call) -> None:
    batch, parent = call.batch, call.parent
    if batch.depth > (limit := batch.settings.max_call_depth):
        raise LimitError(f"calls are nested more than {limit} deep (max_call_depth)")
    if parent is not None and parent.parallel and not call.parallel:
        raise ToolError(
            f'concurrency-safe tool "{parent.name}" cannot call exclusive tool "{call.name}", '
            "since other calls may be running",
            "EXCLUSIVE_IN_PARALLEL",
        )


def unknown_tool(call: Call) -> ToolNotFoundError:
    batch = call.batch
    names = executable_view(batch.scope, batch.tool_set).registrations
    return ToolNotFoundError(call.name, did_you_mean(call.name, map(batch.shown_name, names)))
