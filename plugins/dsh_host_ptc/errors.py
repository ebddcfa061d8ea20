"""Why a program failed, in words for the model."""

from dsh_host import ToolError

_SHOWN_CHARACTERS = 10_000


class RunFailure(Exception):
    """A program did not reach its end. `kind` is a word for the cause, such as `timeout`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(f"code run failed ({kind}): {clipped(message)}")
        self.kind = kind

    def as_tool_error(self, printed: str) -> ToolError:
        shown = clipped(printed) if self.kind == "output-limit" else printed
        return ToolError(with_output(str(self), shown), "CODE_RUN_FAILED")


def with_output(message: str, printed: str) -> str:
    return f"{message}\nCaptured output:\n{printed}" if printed else message


def clipped(text: str, limit: int = _SHOWN_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text) - limit} more characters)"
