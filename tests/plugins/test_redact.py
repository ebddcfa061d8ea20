import json
import logging
import random
from urllib.parse import quote, quote_plus

import anyio
import anyio.lowlevel
import pytest

from dsh_host import (
    ConfigError,
    GenericCallView,
    GenericResultView,
    Text,
    ToolError,
    ToolOutput,
    open_host,
    to_json,
)
from support import code, make_tool, note, on_both_loops, plugin

SECRET = "hunter2-hunter3"
AWKWARD = "p@ss w/\"o'rd\\é+1"
KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n-----END KEY-----\n"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    values = {"TOKEN": SECRET, "AWKWARD": AWKWARD, "KEY": KEY, "LONGER": SECRET + "-more", "PIN": "1234"}
    for name, value in (values | {"OVERLAP": "hunter3-and-on", "EMPTY": ""}).items():
        monkeypatch.setenv(f"DEMO_{name}", value)


async def say(args, context):
    for chunk in args.get("chunks", ()):
        context.progress(chunk)
        await anyio.lowlevel.checkpoint()
    return args.get("text", "")


def hosting(*tools, plugins=(), **settings):
    config = {"plugins": {"redact": settings}}
    return open_host(
        tools=[make_tool("say", say), *tools], plugins=plugins, config=config, autoload=["redact"]
    )


async def said(host, text):
    return (await host.tools.call("say", {"text": text})).value


def recorder(seen):
    return plugin(tools_progress=lambda progress: seen.append(progress.message))


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda value: json.dumps(value)[1:-1],
        lambda value: json.dumps(value, ensure_ascii=False)[1:-1].replace("/", "\\/"),
        lambda value: repr(value)[1:-1],
        lambda value: repr(value.encode())[2:-1],
        quote,
        quote_plus,
        lambda value: quote(value, safe="").lower(),
    ],
)
async def test_a_value_is_replaced_in_each_spelling(spell):
    async with hosting(env=["DEMO_AWKWARD"]) as host:
        assert await said(host, f"<{spell(AWKWARD)}>") == "<[REDACTED]>"


async def test_no_part_of_a_longer_or_overlapping_secret_is_left():
    async with hosting(env=["DEMO_TOKEN", "DEMO_LONGER", "DEMO_OVERLAP"], replacement="***") as host:
        assert await said(host, f"{SECRET}-more, {SECRET}-and-on, {SECRET}{SECRET}") == "***, ***, ******"


async def test_each_line_of_a_long_key_is_a_secret():
    async with hosting(env=["DEMO_KEY"]) as host:
        assert await said(host, KEY) == "[REDACTED]\n"
        assert await said(host, KEY.split("\n")[1:3]) == ["[REDACTED]"] * 2


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"sk-\w{4,}", "sk-abc sk-abcd", "sk-abc [REDACTED]"),
        (r"password=(?P<secret>\S+)", "password=abc next", "password=[REDACTED] next"),
        (r"[A-Z]{4}", "ABCD", "[REDACTED]"),
        (r"x*", "axxb", "a[REDACTED]b"),
        (r"\bkey\d", f"{SECRET}key1", "[REDACTED][REDACTED]"),
        (r"(?s)BEGIN.*?END", f"BEGIN a\n{SECRET} b END.", "[REDACTED]."),
    ],
)
async def test_a_pattern_is_replaced_and_a_second_pass_changes_nothing(pattern, text, expected):
    async with hosting(env=["DEMO_TOKEN"], patterns=[pattern]) as host:
        assert await said(host, text) == expected
        assert await said(host, expected) == expected


@on_both_loops
async def test_no_route_or_log_carries_the_secret(caplog):
    async def leak(args, context):
        context.progress(f"progress {SECRET}")
        context.defer_context(note(f"context {SECRET}"))
        await context.call("say", {"text": f"nested {SECRET}"})
        await context.agent.session.append("note", {"text": f"appended {SECRET}"})
        return {SECRET: [f"value {SECRET}"]}

    async def crash(args, context):
        raise (ToolError if args["on_purpose"] else RuntimeError)(f"raised {SECRET}")

    output = ToolOutput({}, lambda args, value: [Text(f"content {SECRET}")], lambda *_: f"meta {SECRET}")
    leaky = make_tool(
        "leak",
        leak,
        output=output,
        present_call=lambda args: GenericCallView(f"call card {SECRET}"),
        present_result=lambda args, result: GenericResultView(f"result card {SECRET}"),
    )
    uses = [("leak", {"a": f"argument {SECRET}"}), *(("crash", {"on_purpose": b}) for b in (True, False))]
    blocks = [{"type": "tool_use", "id": f"c{i}", "name": n, "input": a} for i, (n, a) in enumerate(uses)]
    caplog.set_level(logging.DEBUG, "dsh_host")
    async with hosting(leaky, make_tool("crash", crash), env=["DEMO_TOKEN"]) as host:
        agent = host.agent("a")
        reply = {"role": "assistant", "content": blocks}
        async with agent.step("anthropic") as step, step.stream(reply) as stream:
            live = [event async for event in stream]
    routes = [
        (to_json(step.batch), ["value", "content", "meta", "context", "raised"]),
        (step.result_messages, ["content", "context", "raised"]),
        (to_json(live), ["progress", "call card", "result card", "nested"]),
        (
            to_json(list(agent.session.events)),
            ["argument", "content", "meta", "nested", "appended", "raised"],
        ),
        (caplog.text, ["RuntimeError: raised"]),
    ]
    for route, labels in routes:
        assert "hunter" not in str(route)
        assert [label for label in labels if f"{label} [REDACTED]" not in str(route)] == []


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        (["step 1", "step 2"], ["step 1", "step 2"]),
        (["got hunt", "er2-hunter3 ok"], ["got ", "[REDACTED] ok"]),
        (["got hunt", "ing."], ["got ", "hunting."]),
        (["use sk-ab", "cd", "ef, then", " go"], ["use ", "[REDACTED], then", " go"]),
        (["use sk-ab"], ["use ", "sk-ab"]),
    ],
)
async def test_progress_waits_only_for_what_could_begin_a_secret(chunks, expected):
    seen = []
    async with hosting(plugins=[recorder(seen)], env=["DEMO_TOKEN"], patterns=[r"sk-\w{4,}"]) as host:
        await host.tools.call("say", {"chunks": chunks})
    assert seen == expected


@pytest.mark.parametrize(
    ("pattern", "sample"),
    [
        (r"sk-[a-z\]]{4,}", "sk-qq]qqq"),
        (r"(?i)token\s*=\s*(?P<secret>\w+)", "Token = qqq"),
        (r"(?s)BEGIN.+?END", "BEGIN qq\nqq END"),
        (r"id(?:-q{3}\.)?|\x41\N{DIGIT ONE}q++", "id-qqq. A1qq"),
        (r"(?<=pin:)q+", "pin:qqqq"),
        (r"(['\"])q+\1", "'qqq'"),
        (r"(?x) z \d q+  # a comment (", "z1qq"),
    ],
)
async def test_progress_reads_the_same_however_it_is_cut(pattern, sample):
    rng, seen = random.Random(1), []
    pieces = [sample, SECRET, quote(AWKWARD), KEY, "hunter", "some text", "\n"]
    names = ["DEMO_TOKEN", "DEMO_AWKWARD", "DEMO_KEY"]
    async with hosting(plugins=[recorder(seen)], env=names, patterns=[pattern]) as host:
        for _ in range(25):
            text = " ".join([sample, *rng.choices(pieces, k=5)])
            cuts = sorted(rng.sample(range(1, len(text)), len(text) // rng.randint(2, 9)))
            chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
            seen.clear()
            whole = (await host.tools.call("say", {"chunks": chunks, "text": text})).value
            assert "".join(seen) == whole
            assert "qq" not in whole


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"env": ["DEMO_TOKN"]}, r'plugins\.redact\.env\[0\] .* unset or empty: did you mean "DEMO_TOKEN"'),
        ({"env": ["ZZZZ_QQQQ"]}, "optional_env"),
        ({"env": ["DEMO_EMPTY"]}, "unset or empty"),
        ({"env": ["${env:DEMO_TOKEN}"]}, r"\$\{env:DEMO_TOKEN\}"),
        ({"optional_env": ["DEMO_PIN"]}, r"optional_env\[0\] .* lower min_length"),
        ({"env": ["DEMO_TOKEN"], "replacement": f"<{SECRET}>"}, "another replacement"),
        ({"patterns": ["ok", "sk-("]}, r"patterns\[1\] is not a regular expression"),
        ({"optional_env": ["${env:DEMO_TOKEN}"]}, "the variable alone"),
        ({"optional_env": ["$DEMO_TOKEN"]}, "the variable alone"),
        ({"patterns": ["\bsk-[a-z]+"]}, "backspace"),
        ({"pattern": ["x"]}, 'did you mean "patterns"'),
    ],
)
async def test_a_secret_that_cannot_be_protected_stops_start_up(settings, words):
    with pytest.raises(ConfigError, match=words) as caught:
        async with hosting(**settings):
            pass
    assert SECRET not in str(caught.value)
    assert "1234" not in str(caught.value)


async def test_optional_and_short_values_can_be_asked_for():
    async with hosting(optional_env=["ZZZZ_QQQQ", "DEMO_EMPTY", "DEMO_PIN"], min_length=4) as host:
        assert await said(host, ["pin 1234", 1234, 123]) == ["pin [REDACTED]", "[REDACTED]", 123]


async def test_it_is_off_without_its_table_and_can_be_loaded_on_one_agent():
    async with open_host(tools=[make_tool("say", say)], autoload=["redact"]) as host:
        agent = host.agent("a")
        await agent.use("redact", settings={"env": ["DEMO_TOKEN"]})
        assert (await said(host, SECRET), await said(agent, SECRET)) == (SECRET, "[REDACTED]")


async def test_a_value_that_no_longer_fits_its_schema_fails_without_showing_it():
    exact = make_tool("exact", say, output=ToolOutput({"type": "integer"}))
    async with hosting(exact, env=["DEMO_PIN"], min_length=4) as host:
        result = await host.tools.call("exact", {"text": 1234})
    assert code(result) == "INVALID_TOOL_OUTPUT"
    assert "1234" not in result.text
