"""The exceptions that the host, tools and plugins raise on purpose."""

from collections.abc import Sequence
from typing import Any


class ToolError(Exception):
    """A failure whose message is meant for the model. `code` lets policy and programs tell it apart."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses build their message from other arguments, so rebuild without calling __init__.
        return Exception.__new__, (type(self), *self.args), self.__dict__


class ToolNotFoundError(ToolError):
    """The caller can see no tool of this name."""

    def __init__(self, name: str, hint: str = "") -> None:
        shown = name if len(name) <= 200 else f"{name[:200]}..."
        super().__init__(f'unknown tool "{shown}"' + (f": {hint}" if hint else ""), "UNKNOWN_TOOL")


class _Violations(ToolError):
    def __init__(self, subject: str, violations: Sequence[str], code: str) -> None:
        super().__init__(f"{subject}: {'; '.join(violations)}", code)
        self.violations = list(violations)


class ToolArgsError(_Violations):
    """The arguments do not fit the tool's parameters."""

    def __init__(self, violations: Sequence[str]) -> None:
        super().__init__("invalid arguments", violations, "INVALID_ARGS")


class ToolOutputError(_Violations):
    """A value does not fit the tool's output schema, or could not be rendered."""

    def __init__(self, name: str, violations: Sequence[str]) -> None:
        super().__init__(f'tool "{name}" returned invalid output', violations, "INVALID_TOOL_OUTPUT")


class JsonSchemaError(_Violations):
    """A schema is malformed, or says something that would not be enforced."""

    def __init__(self, violations: Sequence[str]) -> None:
        super().__init__("unsupported JSON schema", violations, "UNSUPPORTED_SCHEMA")


class AbortError(ToolError):
    """A signal fired."""

    def __init__(self, message: str = "tool call aborted", code: str = "ABORTED") -> None:
        super().__init__(message, code)


class ToolActivationError(ToolError):
    """A `when` condition or an admission rule raised; its exception is the cause."""

    def __init__(self, name: str) -> None:
        super().__init__(f'cannot resolve availability of tool "{name}"', "TOOL_ACTIVATION_FAILED")


class ToolExecutorUnavailableError(ToolError):
    """The executor that a scope selected has been removed."""

    def __init__(self) -> None:
        super().__init__(
            "The selected tool executor is unavailable. "
            "Load an executor in this composition before running the agent.",
            "TOOL_EXECUTOR_UNAVAILABLE",
        )


class LimitError(ToolError, ValueError):
    """Input is past one of the host's limits, which the message names."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "LIMIT_EXCEEDED")


class ReplyError(ValueError):
    """A provider's reply does not have the shape of its format."""


class ClosedError(RuntimeError):
    """The host, agent, step or call that was asked for more work has ended."""


class ConfigError(Exception):
    """The configuration cannot be used, so the host does not start."""


class PluginError(ConfigError):
    """A plugin could not be loaded, so the host does not start."""


def innermost(error: BaseException) -> BaseException:
    """The first exception inside any exception groups."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe_exception(error: BaseException) -> str:
    """A `ToolError`'s message, or `KeyError: 'x'` for any other; for a group, that of each member."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe_exception, error.exceptions))
    try:
        message = str(error)
    except Exception:
        message = "<unprintable thrown value>"
    if isinstance(error, ToolError):
        return message
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
