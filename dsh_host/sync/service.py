"""`.tools`, for plain code."""

from dsh_host.host.service import ToolsService as Async
from dsh_host.sync.mirror import Mirror, adding, awaited, called


class ToolsService(Mirror[Async]):
    """`dsh_host.ToolsService` with nothing to await. Functions that you give it run on the loop."""

    register = adding(Async.register)
    restrict = adding(Async.restrict)
    guard = adding(Async.guard)
    set_executor = adding(Async.set_executor)
    admit = adding(Async.admit)
    waive_approval = adding(Async.waive_approval)
    hide_paths = adding(Async.hide_paths)
    redact = adding(Async.redact)
    delegate = adding(Async.delegate)

    get = called(Async.get)
    executable = called(Async.executable)
    definitions = called(Async.definitions)
    schemas = called(Async.schemas)
    describe = called(Async.describe)
    check_guards = called(Async.check_guards)
    resolve = awaited(Async.resolve)

    execute = awaited(Async.execute)
    call = awaited(Async.call)
    preview = awaited(Async.preview)
