"""Carries an exception between processes with its class name, text and code, even if it will not pickle."""

import pickle
import traceback
from contextlib import suppress

import attrs

from dsh_host import ToolError
from dsh_host_dask.pickling import dumps


class RemoteTraceback(Exception):
    """The cause of a rebuilt exception, so that the host's log shows where it was raised."""


@attrs.frozen
class Raised:
    kind: str
    text: str
    is_tool_error: bool
    code: str | None
    members: tuple[Raised, ...]
    trace: str
    pickled: bytes

    @classmethod
    def of(cls, error: BaseException) -> Raised:
        text, pickled = "<unprintable thrown value>", b""
        with suppress(Exception):
            text = str(error)
        with suppress(Exception):
            pickled = dumps(error)
        return cls(
            type(error).__name__,
            text,
            isinstance(error, ToolError),
            str(error.code) if isinstance(error, ToolError) and error.code else None,
            tuple(map(cls.of, error.exceptions)) if isinstance(error, BaseExceptionGroup) else (),
            "".join(traceback.format_exception(error)),
            pickled,
        )

    def rebuild(self) -> Exception:
        error = self._equivalent()
        error.__cause__ = RemoteTraceback(f"\n{self.trace}")
        return error

    def _equivalent(self) -> Exception:
        if self.members:
            return ExceptionGroup(self.text, [each._equivalent() for each in self.members])
        with suppress(Exception):
            original = pickle.loads(self.pickled)
            # Unpickling calls __init__ again, which may change the text. And a worker's
            # KeyboardInterrupt or cancellation must not pass for the host's own.
            if isinstance(original, Exception) and str(original) == self.text:
                return original
        base, details = (ToolError, [self.code]) if self.is_tool_error else (Exception, [])
        stand_in: Exception = type(self.kind, (base,), {})(self.text, *details)
        return stand_in
