"""What a server's answer becomes, for programs and for the model."""

import pytest
from opentelemetry import trace

from dsh_host import Accept, Audio, Image, Resource, Text, ToolExecutionSuccess
from support import code, plugin

TYPED = {"name": "typed", "outputSchema": {"type": "object", "properties": {"n": {"minimum": 0}}}}
BLOCKS = [
    ({"type": "text", "text": "one"}, Text("one")),
    ({"type": "image", "data": "AA==", "mimeType": "image/png"}, Image("AA==", "image/png")),
    ({"type": "audio", "data": "AQ==", "mimeType": "audio/wav"}, Audio("AQ==", "audio/wav")),
    (
        {"type": "resource_link", "uri": "a:1", "name": "A", "description": "first", "mimeType": "text/csv"},
        Resource("a:1", "A", "first", "text/csv"),
    ),
    ({"type": "resource", "resource": {"uri": "a:2", "text": "two"}}, Resource("a:2", text="two")),
    ({"type": "resource", "resource": {"uri": "a:3", "blob": "Ag=="}}, Resource("a:3", data="Ag==")),
]
SENT, SHOWN = map(list, zip(*BLOCKS, strict=True))


def text(*texts):
    return [{"type": "text", "text": each} for each in texts]


@pytest.fixture
def answer(scripted, connect):
    """The result of a call that the server answers with these members."""

    async def answer(tool="do", plugins=(), tables=None, error=None, **result):
        async with connect(s=scripted("do", TYPED), plugins=plugins, tables=tables) as host:
            return await host.tools.call(
                f"mcp__s__{tool}", {"reply": {"error": error} if error else {"result": result}}
            )

    return answer


@pytest.mark.parametrize(
    ("result", "value", "content"),
    [
        ({"content": text("one", "two")}, "one\ntwo", [Text("one\ntwo")]),
        ({"content": []}, "", [Text("")]),
        ({"content": SENT}, SENT, SHOWN),
        (
            {"content": [{"type": "video", "id": 1}]},
            '{"type":"video","id":1}',
            [Text('{"type":"video","id":1}')],
        ),
        ({"content": text("n is 1"), "structuredContent": {"n": 1}}, {"n": 1}, [Text("n is 1")]),
        ({"tool": "typed", "content": SENT, "structuredContent": {"n": 1}}, {"n": 1}, SHOWN),
        (
            {"tool": "typed", "content": SENT[1:2], "structuredContent": {"n": 1}},
            {"n": 1},
            [Text('{"n":1}'), SHOWN[1]],
        ),
    ],
)
async def test_programs_get_a_value_and_the_model_every_block(result, value, content, answer):
    result = await answer(**result)
    assert (result.value, result.content) == (value, content)


async def test_an_error_result_keeps_every_block_and_needs_no_structure(loop, answer):
    result = await answer("typed", content=SENT + text("two"), isError=True)
    assert (code(result), result.error.message) == ("MCP_TOOL_ERROR", "one\ntwo")
    assert result.content == [Text("Error: one\ntwo"), *SHOWN[1:]]


@pytest.mark.parametrize(
    ("reply", "expected_code", "words"),
    [
        ({"content": [], "isError": True}, "MCP_TOOL_ERROR", "did not say why"),
        ({"structuredContent": {"why": "full"}, "isError": True}, "MCP_TOOL_ERROR", '{"why":"full"}'),
        ({"error": {"code": -32000, "message": "busy"}}, "MCP_ERROR", "MCP error -32000: busy"),
        ({"error": "busy"}, "MCP_ERROR", "not valid JSON-RPC"),
        ({"content": "one"}, "INVALID_TOOL_OUTPUT", '"content" must be a list'),
        ({"tool": "typed", "content": text("1")}, "INVALID_TOOL_OUTPUT", "no structuredContent"),
        (
            {"tool": "typed", "structuredContent": {"n": -1}},
            "INVALID_TOOL_OUTPUT",
            '"value.n" must be at least 0',
        ),
        ({"resultType": "input_required", "inputRequests": {"a": {}}}, "MCP_INPUT_REQUIRED", "wants input"),
    ],
)
async def test_a_failure_says_what_went_wrong(reply, expected_code, words, answer):
    result = await answer(**reply)
    assert code(result) == expected_code
    assert words in result.text


async def test_a_call_that_is_put_off_is_sent_again_with_its_state(scripted, connect):
    async with connect(s=scripted()) as host:
        assert (await host.tools.call("mcp__s__do", {"put_off": True})).value == {"put_off": True}


async def test_half_a_surrogate_pair_in_an_answer_is_replaced(scripted, connect):
    async with connect(s=scripted()) as host:
        assert (await host.tools.call("mcp__s__do", {"cut": True})).text == "ok \ufffd"


async def test_big_integers_and_nulls_go_both_ways_exactly(scripted, connect):
    async with connect(s=scripted()) as host:
        result = await host.tools.call("mcp__s__do", '{"id":9007199254740995,"x":[null,1e+300],"y":null}')
    assert result.value == {"id": 9007199254740995, "x": [None, 1e300], "y": None}


async def test_the_model_does_not_see_the_blocks_of_a_value_that_policy_replaced(answer):
    async def wrap(call_next):
        await call_next()
        return ToolExecutionSuccess({"n": 0})

    async def review():
        return Accept(value={"n": 0})

    for policy in plugin(tools_execute=wrap), plugin(tools_post_execute=review):
        result = await answer("typed", [policy], content=text("n is 1"), structuredContent={"n": 1})
        assert result.content == [Text('{"n":0}')]


@pytest.mark.parametrize("more", [{}, {"structuredContent": {"n": 1}}, {"isError": True}])
async def test_redaction_covers_the_blocks_and_keeps_the_media(more, answer):
    def host_setup(context):
        context.tools.redact(lambda text: text.replace("one", "[hidden]"))

    result = await answer(plugins=[plugin(host_setup=host_setup)], content=SENT[:2], **more)
    assert result.text.endswith("[hidden]")
    assert result.content[1:] == SHOWN[1:2]


async def test_the_callers_trace_goes_to_the_server(scripted, connect):
    span = trace.NonRecordingSpan(trace.SpanContext(0xABC, 0xDEF, is_remote=False))
    async with connect(s=scripted()) as host:
        with trace.use_span(span):
            result = await host.tools.call("mcp__s__do", {"surroundings": True})
    assert result.value["meta"]["traceparent"] == f"00-{0xABC:032x}-{0xDEF:016x}-00"
