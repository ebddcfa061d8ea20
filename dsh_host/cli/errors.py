"""Exit statuses, and the line that explains one."""

import sys
from contextlib import suppress

from dsh_host.cli.escaping import visible
from dsh_host.contract.results import ToolBatchExecutionError
from dsh_host.contract.storage import SessionError
from dsh_host.values.errors import ConfigError, LimitError, ReplyError, describe_exception, innermost

OK = 0
FAILED = 1
UNUSABLE = 2
PENDING = 3
BY_SIGNAL = 128
"""Plus the signal's number, as in a shell."""
INTERRUPTED = BY_SIGNAL + 2
PIPE_CLOSED = BY_SIGNAL + 13


class InputError(Exception):
    """What the user gave cannot be used. The message names the cause."""


def explain(error: BaseException) -> tuple[int, str]:
    """The exit status for an error that ended a command, and what to say about it."""
    error = innermost(error)
    if isinstance(error, (InputError, ConfigError, ReplyError, LimitError, SessionError)):
        return UNUSABLE, str(error)
    if isinstance(error, ToolBatchExecutionError):
        return FAILED, f"the batch was cut short: {describe_exception(error.cause)}"
    cause = f": {describe_exception(error.__cause__)}" if error.__cause__ else ""
    return FAILED, describe_exception(error) + cause


def complain(message: str, trace: str = "") -> None:
    """Put one line on stderr, and then any traceback."""
    lines = [f"dsh-host: {message}", *trace.splitlines()]
    with suppress(OSError):  # a closed stderr must not cost the result
        sys.stderr.write("".join(f"{visible(line)}\n" for line in lines))
