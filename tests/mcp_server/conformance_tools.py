"""A plugin with the tools that `@modelcontextprotocol/conformance` calls by name."""

from dsh_host import Audio, Image, Resource, Text, ToolDefinition, ToolError, ToolOutput, hookimpl

PICTURE = Image(b"\x89PNG\r\n\x1a\n", "image/png")
DOCUMENT = Resource("test://document", media_type="text/plain", text="A document.")
CONTENT = {
    "test_simple_text": [Text("Some text.")],
    "test_image_content": [PICTURE],
    "test_audio_content": [Audio(b"RIFF", "audio/wav")],
    "test_embedded_resource": [DOCUMENT],
    "test_multiple_content_types": [Text("Some text."), PICTURE, DOCUMENT],
}
MODERN_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}


async def succeed(args, context):
    return "done"


async def fail(args, context):
    raise ToolError("this tool always fails")


async def report(args, context):
    for done in (0, 50, 100):
        context.progress(f"{done}% done", done=done, total=100)
    return "done"


@hookimpl
def host_setup(context):
    def register(name, execute=succeed, **fields):
        defaults = {"description": name, "parameters": {"type": "object"}, "output": ToolOutput({})}
        context.tools.register(ToolDefinition(name=name, execute=execute, **defaults | fields))

    for name, blocks in CONTENT.items():
        register(name, output=ToolOutput({}, lambda args, value, blocks=blocks: blocks))
    register("test_error_handling", fail)
    register("test_tool_with_progress", report)
    register("test_tool_with_logging", report)
    register("test_elicitation", needs_approval=True)
    register("json_schema_2020_12_tool", parameters=MODERN_SCHEMA)
