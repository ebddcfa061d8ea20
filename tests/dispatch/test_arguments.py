"""What a model sends, and the stated limits on it."""

import pytest

from dsh_host import LimitError
from support import bare_host, calls, code, codes, logged, make_tool

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
PROPERTIES = {
    **dict.fromkeys(("room", "zip", "body", "path"), STRING),
    **dict.fromkeys(("limit", "id", "n"), INTEGER),
    "tags": {"type": "array", "items": STRING},
    "all": {"type": "boolean"},
    "mode": {"type": "string", "enum": ["fast", "slow"]},
    "maybe": {"type": ["integer", "null"]},
    "rows": {"type": "array", "items": {"type": "object", "properties": {"n": INTEGER}}},
}
ECHO = make_tool(parameters={"type": "object", "properties": PROPERTIES})


@pytest.mark.parametrize(
    ("sent", "used"),
    [
        ("", {}),
        ("  ", {}),
        (None, {}),
        ("null", {}),
        ({"room": "A"}, {"room": "A"}),
        (r'"{\"room\":\"A\"}"', {"room": "A"}),
        (r'{"tags":"[\"a\"]","limit":"5","all":"true"}', {"tags": ["a"], "limit": 5, "all": True}),
        ('{"rows":[{"n":"1"}]}', {"rows": [{"n": 1}]}),
        ('{"zip":"90001","body":"{}"}', {"zip": "90001", "body": "{}"}),
        ('{"path":"a.txt","limit":null,"maybe":null}', {"path": "a.txt", "maybe": None}),
        ('{"id":9007199254740995}', {"id": 9007199254740995}),
        ('{"n":1,"n":2}\r\n', {"n": 2}),
    ],
)
async def test_policy_and_the_body_get_the_arguments_that_were_meant(sent, used):
    seen = []
    async with bare_host(tools=[ECHO]) as host:
        host.tools.guard(lambda execution: seen.append(execution.arguments))
        assert [(await host.tools.call("t", sent)).value] == seen == [used]


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ('{"room":5}', '"room" must be a string'),
        ('{"limit":true}', '"limit" must be an integer'),
        ('{"mode":"warp"}', '"mode" must be one of ["fast","slow"]'),
        ('{"n":1}{"n":2}', "Extra data: line 1 column 8"),
        ('{"path":"no', "Unterminated string"),
        ("{room: A}", "column 2"),
        ('{"x":NaN}', "NaN is not a JSON value"),
        ('{"x":1e999}', "1e999 is too large"),
        ({"x": float("inf")}, '"arguments.x" is inf'),
        pytest.param("[" * 100_000, "nested more than 128 deep (max_json_depth)", id="deep"),
        pytest.param(" " * (2**24 + 1), "longer than 16777216 bytes (max_argument_bytes)", id="long"),
    ],
)
async def test_bad_arguments_fail_that_call_alone_before_policy(sent, cause):
    seen = []
    async with bare_host(tools=[ECHO]) as host:
        host.tools.guard(lambda execution: seen.append(execution.call_id))
        batch = await host.agent("a").tools.execute(calls(("t", sent), "t"), log=(1, 1))
    assert (codes(batch), seen) == (["INVALID_ARGS", "ok"], ["c1"])
    assert cause in batch.results[0].result.text


async def test_an_unknown_name_suggests_only_visible_tools():
    async with bare_host(tools=[make_tool("read_file"), make_tool("read_files")]) as host:
        agent = host.agent("a")
        agent.tools.restrict(deny=["read_files"])
        batch = await agent.tools.execute(calls("read_flie", "read_file"))
    assert codes(batch) == ["UNKNOWN_TOOL", "ok"]
    assert batch.results[0].result.text == 'Error: unknown tool "read_flie": did you mean "read_file"?'


async def test_the_log_keeps_the_text_sent_and_the_arguments_used():
    async with bare_host(tools=[ECHO]) as host:
        agent = host.agent("a")
        await agent.tools.execute(calls(("t", '{"n": "5"}')), log=(1, 1))
    (data,) = logged(agent, "tool/call")
    assert (data["arguments"], data["repairedArguments"]) == ('{"n": "5"}', {"n": 5})


@pytest.mark.parametrize(
    ("config", "fits", "too_much"),
    [
        ({"repair_arguments": False}, '{"n":5}', '{"n":"5"}'),
        ({"max_json_depth": 3}, '{"x":[["[[[["]]}', '{"x":[[[]]]}'),
        ({"max_json_depth": 3}, {"x": [[]]}, {"x": [[[]]]}),
        ({"max_argument_bytes": 10}, '{"x":"é"}', '{"x":"éa"}'),
    ],
)
async def test_each_setting_draws_its_line_exactly(config, fits, too_much):
    async with bare_host(tools=[ECHO], config=config) as host:
        assert codes(await host.tools.execute(calls(("t", fits), ("t", too_much)))) == ["ok", "INVALID_ARGS"]


async def test_a_batch_that_is_too_long_is_refused_whole():
    async with bare_host(tools=[ECHO]) as host:
        agent = host.agent("a")
        with pytest.raises(LimitError, match=r"10000 \(max_batch_calls\)"):
            await agent.tools.execute(calls("t") * 10_001, log=(1, 1))
    assert agent.session.events == []


async def test_a_tool_that_calls_itself_stops_at_the_limit():
    depths = []

    async def recurse(args, context):
        depths.append(args["depth"])
        result = await context.call("t", {"depth": args["depth"] + 1})
        return [code(result), result.text] if result.is_error else result.value

    async with bare_host(tools=[make_tool("t", recurse)]) as host:
        result = await host.agent("a").tools.call("t", {"depth": 0})
    assert result.value == ["LIMIT_EXCEEDED", "Error: calls are nested more than 16 deep (max_call_depth)"]
    assert depths == list(range(17))
