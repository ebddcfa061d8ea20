"""The `run_code` tool, as the model and the pipeline see it."""

from collections.abc import Awaitable, Callable

from dsh_host import GenericCallView, JsonValue, ToolDefinition, ToolOutput, ToolRunContext
from dsh_host_ptc.output import render
from dsh_host_ptc.settings import PtcSettings
from dsh_host_ptc.source import normalized

NAME = "run_code"

_VALUE = {
    "type": "object",
    "properties": {"logs": {"type": "array", "items": {"type": "string"}}, "result": {}},
    "required": ["logs"],
    "additionalProperties": False,
}


def run_code_tool(
    settings: PtcSettings, run: Callable[[str, float, ToolRunContext], Awaitable[JsonValue]]
) -> ToolDefinition:
    longest = max(settings.timeout_ms, settings.max_timeout_ms)

    async def execute(args: JsonValue, context: ToolRunContext) -> JsonValue:
        return await run(
            normalized(args["code"]), min(args.get("timeoutMs", settings.timeout_ms), longest), context
        )

    properties = {
        "code": {"type": "string", "description": "The body of an async Python function."},
        "description": {
            "type": "string",
            "pattern": r"\S",
            "description": "What the program does, in a few words, for the user.",
        },
        "timeoutMs": {
            "type": "number",
            "exclusiveMinimum": 0,
            "description": f"Its time limit, tool calls included: {settings.timeout_ms}, up to {longest}.",
        },
    }
    return ToolDefinition(
        name=NAME,
        description=(
            "Run a Python program that calls tools through `tools`, as the system prompt describes. "
            "Only what it prints and returns comes back."
        ),
        parameters={
            "type": "object",
            "properties": properties,
            "required": ["code"],
            "additionalProperties": False,
        },
        output=ToolOutput(_VALUE, render),
        execute=execute,
        present_call=_card,
    )


def _card(args: JsonValue) -> GenericCallView:
    return GenericCallView(title=args.get("description", "Run code"), kind="execute", raw_input=args["code"])
