"""The `bash` tool."""

import signal
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, TypedDict

from dsh_host import (
    JsonValue,
    TerminalCallView,
    TerminalResultView,
    ToolDefinition,
    ToolError,
    ToolHints,
    ToolResult,
    ToolRunContext,
    tool,
)
from dsh_host_shell.output import Output
from dsh_host_shell.parsing.subjects import subjects_of
from dsh_host_shell.settings import ShellSettings

type Run = Callable[[str, float, Output, ToolRunContext], Awaitable[int | None]]

_MAX_COMMAND_LENGTH = 32_000  # in UTF-8 this always fits Linux's 128 KiB for one argument
_SIGNAL_NAMES = {128 + each: each.name for each in signal.Signals}


class Finished(TypedDict):
    output: str
    exit_code: int
    signal: str | None
    omitted_bytes: int


def bash_tool(root: Path, run: Run, settings: ShellSettings) -> ToolDefinition:
    online = settings.network or not settings.sandbox

    @tool(
        description=_description(settings),
        needs_approval=True,
        hints=ToolHints(read_only=False, destructive=True, idempotent=False, open_world=online),
        subjects=lambda arguments: subjects_of(arguments["command"]),
        render=_render,
        presentation_meta=lambda arguments, value: value,
        present_call=lambda arguments: TerminalCallView(
            arguments["command"], arguments["description"] or None, str(root)
        ),
        present_result=_result_card,
    )
    async def bash(
        context: ToolRunContext,
        command: Annotated[str, "The command line.", {"minLength": 1, "maxLength": _MAX_COMMAND_LENGTH}],
        timeout_ms: Annotated[
            int, "When to kill it.", {"minimum": 1, "maximum": settings.max_timeout_ms}
        ] = settings.timeout_ms,
        description: Annotated[str, "What it is for, in a few words, for the user."] = "",
    ) -> Finished:
        if any(each == "\0" or "\ud800" <= each <= "\udfff" for each in command):
            raise ToolError("a command cannot hold a NUL or half a surrogate pair", "INVALID_COMMAND")
        output = Output(settings.max_output_bytes, context.progress, settings.max_progress_bytes)
        status = await run(command, timeout_ms / 1000, output, context)
        text, omitted = output.result()
        if status is None:
            message = f"the command timed out after {timeout_ms}ms and was killed"
            raise ToolError(f"{message}. Its output:\n{text}" if text else message, "COMMAND_TIMEOUT")
        return Finished(
            output=text, exit_code=status, signal=_SIGNAL_NAMES.get(status), omitted_bytes=omitted
        )

    return bash


def _description(settings: ShellSettings) -> str:
    text = (
        "Run a bash command in the workspace, and get its output and exit code. Each call is a new shell "
        "with no input, and background processes end with it. Long output loses its middle."
    )
    if settings.sandbox:
        text += (
            " It runs in a sandbox: most files outside the workspace are absent or read-only, /tmp is emptied"
            " after each call, and git's config and hooks cannot be changed or removed. Only the user can"
            " run git init in the workspace's top folder."
        )
        text += "" if settings.network else " There is no network."
    return text


def _render(arguments: JsonValue, value: JsonValue) -> str:
    output: str = value["output"]
    if not value["exit_code"]:
        return output or "[no output]"
    ending = f"[exit code {value['exit_code']}{f': {value["signal"]}' if value['signal'] else ''}]"
    return f"{output.removesuffix('\n')}\n{ending}" if output else ending


def _result_card(arguments: JsonValue, result: ToolResult) -> TerminalResultView | None:
    match result.meta:
        case {"output": str(output), "signal": str(name)}:
            return TerminalResultView(output=output, signal=name)
        case {"output": str(output), "exit_code": int(code)}:
            return TerminalResultView(output=output, exit_code=code)
    return None
