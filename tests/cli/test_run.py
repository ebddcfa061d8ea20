import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
READ = {"path": "notes.txt"}
REPLIES = {
    "tool_call_id": {
        "choices": [
            {
                "message": {
                    "role": "assistant",
                    "tool_calls": [
                        {
                            "id": "c1",
                            "type": "function",
                            "function": {"name": "read", "arguments": json.dumps(READ)},
                        }
                    ],
                }
            }
        ]
    },
    "function_call_output": {
        "output": [{"type": "function_call", "call_id": "c1", "name": "read", "arguments": json.dumps(READ)}]
    },
    "tool_result": {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c1", "name": "read", "input": READ}],
    },
    "functionResponse": {"role": "model", "parts": [{"functionCall": {"name": "read", "args": READ}}]},
}


def blocks(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)[0]["content"]


def test_the_sample_reply_globs_greps_and_reads_this_repository(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    found, matched, read = blocks(cli("run", "docs/examples/reply.json"))
    assert "dsh_host/contract/hookspecs.py" in found["content"]
    assert "def tools_post_execute" in matched["content"]
    assert "def tools_pre_execute" in read["content"]


@pytest.mark.parametrize("mark", REPLIES)
def test_each_format_is_recognised_and_answered_in_kind(cli, mark):
    result = cli("run", input=json.dumps(REPLIES[mark]))
    assert (result.exit_code, result.stderr) == (0, "")
    assert len(json.loads(result.stdout)) == 1
    assert mark in result.stdout
    assert "two \\u00e9" in result.stdout


def test_failed_calls_have_their_results_and_the_status_is_zero(cli, reply):
    results = blocks(cli("run", "-", input=reply(("raed", READ), ("read", {}), ("read", READ))))
    assert [(each["tool_use_id"], "is_error" in each) for each in results] == [
        ("c1", True),
        ("c2", True),
        ("c3", False),
    ]


def test_a_reply_without_calls_gives_no_messages(cli):
    assert cli("run", input='{"role": "assistant", "content": "Done."}').stdout == "[]\n"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("NaN", "NaN"),
        ("1e999", "Infinity"),
        ("9" * 5000, "Infinity"),
        ("[" * 300 + "]" * 300, "max_json_depth"),
        ("[" * 500_000 + '"]"' + "]" * 500_000, "max_json_depth"),
        ('{"a": ' * 200_000 + "1" + "}" * 200_000, "max_json_depth"),
    ],
    ids=["nan", "overflow", "digits", "deep", "very deep list", "very deep object"],
)
def test_a_fault_in_one_calls_arguments_costs_only_that_call(cli, reply, fault, cause):
    text = reply(("read", READ), ("read", {**READ, "limit": "FAULT"}), ("read", READ))
    before, faulty, after = blocks(cli("run", input=text.replace('"FAULT"', fault)))
    assert faulty["is_error"]
    assert cause in faulty["content"]
    assert "two é" in before["content"] == after["content"]


def test_changed_ids_are_named_on_stderr(cli, reply):
    result = cli("run", input=reply(("read", READ), ("read", READ)).replace("c2", "c1"))
    first, second = (each["tool_use_id"] for each in blocks(result))
    assert first != second
    assert f"{first}, {second}" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_reply_saved_on_windows_works(cli, reply, encoding):
    Path("reply.json").write_text(reply(("read", READ)).replace(", ", ",\n"), encoding, newline="\r\n")
    assert "two é" in blocks(cli("run", "reply.json"))[0]["content"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "is empty"),
        (b'{"role": "assistant",\n oops}', "line 2 column 2"),
        (b'{"role": "caf\xe9"}', "not UTF-8"),
        (b"[" * 1_000_000, "not valid JSON"),
        (b'{"role": "user", "content": "hi"}', "role 'user'"),
        (b'{"type": "error", "error": {"message": "over\\u001b[2Jloaded"}}', "over\\x1b[2Jloaded"),
        (b"42", "not int"),
    ],
    ids=["empty", "broken", "latin-1", "endless", "user", "error", "number"],
)
def test_an_unusable_reply_is_one_line_and_status_two(cli, data, cause):
    Path("reply.json").write_bytes(data)
    result = cli("run", "reply.json")
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (2, "")
    assert line.startswith("dsh-host: reply.json: ")
    assert cause in line


def test_a_missing_reply_is_named(cli):
    result = cli("run", "absent.json")
    assert result.exit_code == 2
    assert result.stderr == "dsh-host: absent.json: cannot read the reply: No such file or directory\n"


def test_a_batch_past_the_limit_is_refused_whole(cli, reply):
    Path("host.toml").write_text("max_batch_calls = 1\n[plugins.fs]")
    result = cli("--config", "host.toml", "run", input=reply(("read", READ), ("read", READ)))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "max_batch_calls" in result.stderr


def test_every_call_has_a_result_when_a_plugins_task_crashes(cli, install, reply):
    install(
        "acme",
        """
        import anyio

        async def crash():
            raise OSError("link down")

        @hookimpl
        def host_setup(context):
            @tool
            async def wait() -> str:
                "Wait."
                context.start_soon(crash)
                await anyio.sleep_forever()

            context.tools.register(wait)
        """,
    )
    result = cli("run", input=reply(("wait", {}), ("read", READ)))
    assert result.exit_code == 1
    assert [each["is_error"] for each in json.loads(result.stdout)[0]["content"]] == [True, True]
    assert result.stderr.splitlines()[-1].endswith("link down")
