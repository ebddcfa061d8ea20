"""The throwaway host, and the pytest plugin that hands it out."""

import os
import subprocess
import sys

import pytest

from dsh_host import Allow, Answer, Ask, hookimpl, tool
from dsh_host.testing import open_rig, play


@tool(name="shop.buy")
async def buy(item: str) -> str:
    """Buy something."""
    return f"bought {item}"


class Careful:
    name = "careful"

    @hookimpl
    def host_setup(self, context):
        context.prompt("Spend little.")
        context.tools.guard(lambda execution: "too dear" if execution.arguments["item"] == "yacht" else None)

    @hookimpl(tryfirst=True)
    async def tools_pre_execute(self, call_next):
        decision = await call_next()
        return Ask("it costs money") if isinstance(decision, Allow) else decision


async def test_the_approver_follows_its_script_and_then_has_no_answer():
    async with open_rig(tools=[buy]) as rig:
        await rig.host.use(Careful())
        rig.approver.answer("allowed-once", Answer("rejected", message="enough"))
        texts = [(await rig.agent.tools.call("shop.buy", {"item": "tea"})).text for _ in range(3)]
    assert texts[0] == "bought tea"
    assert texts[1].endswith("enough")
    assert "no approval channel" in texts[2]
    assert [each.reason for each in rig.approver.requests] == ["it costs money"] * 3


async def test_the_recorder_has_each_hook_call_with_its_answer_or_error():
    async with open_rig(tools=[buy, tool(lambda: None, name="rest")]) as rig:
        await rig.host.use(Careful())
        rig.approver.answer("allowed-once", "allowed-once")
        await rig.agent.tools.call("shop.buy", {"item": "yacht"})
        await rig.agent.tools.call("rest")
    assert [(each.plugin, each.hook, each.answer) for each in rig.hooks.calls[:3]] == [
        ("careful", "tools_pre_execute", Ask("it costs money")),
        ("scripted-approver", "approval_request", "allowed-once"),
        ("careful", "guard", "too dear"),
    ]
    last = rig.hooks.of("guard", plugin="careful")[-1]
    assert (last.execution.name, type(last.error)) == ("rest", KeyError)
    with pytest.raises(ValueError, match="not recorded"):
        rig.hooks.of("tools_pre")


@pytest.mark.parametrize("format", ["anthropic", "openai-chat", "openai-responses", "gemini"])
async def test_a_scripted_model_takes_real_steps(format):
    async with open_rig(tools=[buy]) as rig:
        await rig.host.use(Careful())
        rig.approver.answer("allowed-once", "allowed-once")
        first, second, last = await play(
            rig.agent,
            [("shop.buy", {"item": "tea"})],
            lambda steps: [("shop.buy", {"item": steps[0].results[0].value})],
            "All done.",
            format=format,
        )
        assert rig.agent.turn == 2
    assert (first.tool_names, first.system) == (["shop.buy"], "Spend little.")
    assert second.results[0].value == "bought bought tea"
    assert last.results == []
    assert "All done." in str(last.messages)


TESTS = """
import anyio, pytest, sniffio

async def test_on_virtual_time(dsh_rig, dsh_loop, tmp_path):
    await anyio.sleep(86400)
    assert sniffio.current_async_library() == dsh_loop
    assert dsh_rig.agent.id == "test" and tmp_path.is_dir()

class TestInAClass:
    @pytest.mark.parametrize("number", [1])
    async def test_method(self, dsh_rig, number):
        assert (await dsh_rig.agent.tools.call("absent")).is_error

async def test_fails(dsh_rig):
    assert dsh_rig.hooks.calls == ["something"]

def test_is_not_async(dsh_rig):
    pass
"""
OTHERS_TEST = "\nasync def test_belongs_to_another_plugin():\n    await anyio.sleep(0)\n"


def run_pytest(folder, source, *options):
    (folder / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-q", "-Werror", *options]
    environment = os.environ | {"PYTEST_PLUGINS": "dsh_host.testing.pytest_plugin"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("options", "more", "passed"),
    [
        ([], "", 4),
        (["-p", "pytest_trio.plugin", "-o", "trio_mode=true"], OTHERS_TEST, 5),
        (["-p", "anyio.pytest_plugin", "-o", "anyio_mode=auto"], OTHERS_TEST, 6),
    ],
    ids=["alone", "pytest-trio", "anyio"],
)
def test_the_fixture_runs_a_test_on_both_loops_beside_any_async_plugin(tmp_path, options, more, passed):
    output = run_pytest(tmp_path, TESTS + more, *options)
    assert f"2 failed, {passed} passed, 2 errors" in output, output
    assert "assert [] == ['something']" in output
    assert "must be a parameter of an `async def` test" in output


def test_a_run_that_does_not_use_the_fixture_imports_no_loop(tmp_path):
    source = (
        "import sys\ndef test(): assert not {'trio', 'anyio', 'dsh_host.testing.rig'} & sys.modules.keys()"
    )
    assert "1 passed" in run_pytest(tmp_path, source)


@pytest.mark.parametrize("answer", ["reject", True, Answer("allow")])
async def test_a_misspelt_answer_is_refused(dsh_rig, answer):
    with pytest.raises(ValueError, match="use one of allowed-once, rejected"):
        dsh_rig.approver.answer(answer)
