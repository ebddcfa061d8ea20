"""How a remote call fails when its body is not the cause."""

from dsh_host import ToolError


class ToolOutcomeUnknownError(ToolError):
    def __init__(self) -> None:
        super().__init__(
            "the worker that had this call was lost, so its outcome is unknown: "
            "check whether it took effect before you repeat it",
            "TOOL_OUTCOME_UNKNOWN",
        )


class ToolNotStartedError(ToolError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"this call did not start, so it had no effect: {cause}", "TOOL_NOT_STARTED")


class NotRemoteError(ToolError):
    """The tool is written in a way that only works in the host."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f'tool "{name}" cannot run on a Dask worker: {cause}', "NOT_REMOTE")


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
