"""What programs can do, and what the type check stops."""

import ast
import asyncio
import json
import re
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

from dsh_host import ToolError
from dsh_host_ptc import prompt
from support import code, logged

_, *SECTIONS = ("\n" + Path(__file__).with_name("correct_programs.txt").read_text("utf-8")).split("\n## ")
CORRECT = dict(each.split("\n", 1) for each in SECTIONS)


def as_json(value):
    return json.loads(json.dumps(value))


def on_cpython(program, office):
    """The value that `run_code` should have, from running the program as a function's body."""

    class Tools(dict):
        __getattr__ = dict.__getitem__

    def bind(definition):
        async def call(args=()):
            return as_json(await definition(**dict(args)))

        return call

    module = ast.parse("async def body(): pass")
    module.body[0].body = ast.parse(f"if True:\n{program}" if program[0] == " " else program).body
    tools = Tools({each.name: bind(each) for each in office.tools})
    names = {"tools": tools, "asyncio": asyncio, "ToolCallError": ToolError}
    exec(compile(module, "program", "exec"), names)
    with redirect_stdout(StringIO()) as printed:
        result = asyncio.run(names["body"]())
    return {"logs": printed.getvalue().splitlines()} | ({} if result is None else {"result": as_json(result)})


@pytest.fixture
def expected(office):
    values = {name: on_cpython(program, office) for name, program in CORRECT.items()}
    effects, office.effects = office.effects, []
    return values, effects


async def test_correct_programs_do_what_they_do_on_cpython(dsh_rig, start, office, expected):
    run = await start(dsh_rig)
    values, effects = expected
    assert len(CORRECT) >= 40
    for name, program in CORRECT.items():
        result = await run(program)
        assert not result.is_error, f"{name}: {result.text}"
        assert result.value == values[name], name
    assert office.effects == effects


MISTAKES = {
    'await tools.read_fiel({"path": "a"})': 'no tool "read_fiel": did you mean "read_file"',
    'await tools["mail.send_to"]({"to": []})': 'no tool "mail.send_to": did you mean "mail.send-to"',
    'await tools.run_code({"code": ""})': 'no tool "run_code"',
    'await tools.tickets({"stat": "open"})': 'no key "stat": did you mean "state"',
    'await tools["mail.send-to"]({"to": [{"name": "a", "emial": ""}]})': 'no key "emial"',
    'await asyncio.gather(*[tools.read_file({"pth": p}) for p in "ab"])': 'no key "pth"',
    'await tools.add({"a": 1})': 'needs the key "b"',
    'await tools.add({"a": "one", "b": 1})': '"a" of AddArgs must be int',
    'await tools.tickets({"state": "opened"})': 'not Literal["opened"]',
    'print((await tools.tickets({}))["itmes"])': 'no key "itmes": did you mean "items"',
    "await tools.add(a=1, b=2)": "takes one dict",
    'await tools.read_file("config.json")': "takes one dict",
    'tools.save({"text": "b"})': "needs `await`",
    "import tools": "no module `tools` (`tools` is already defined",
    "print(totl)": "`totl` is not defined",
    "import numpy": "no module `numpy`",
    "from textwrap import dedent": "no module `textwrap`",
}


@pytest.mark.parametrize("indent", ["", "    "])
async def test_a_mistake_fails_with_its_line_before_any_effect(dsh_rig, start, office, indent):
    run = await start(dsh_rig)
    for line, complaint in MISTAKES.items():
        if indent and "module" in complaint:
            continue
        result = await run(f'{indent}await tools.save({{"text": "a"}})\n\n{indent}{line}')
        assert code(result) == "CODE_RUN_FAILED", line
        assert "(type-check): nothing was run\nline 3: " in result.text, line
        assert complaint in result.text
    assert office.effects == logged(dsh_rig.agent, "tool/ptc-dispatch-start") == []


async def test_a_function_of_its_own_that_is_not_awaited_is_no_silent_success(dsh_rig, start):
    run = await start(dsh_rig)
    result = await run('async def main():\n    await tools.save({"text": "a"})\nmain()')
    assert "line 3: this call needs `await`" in result.text


@pytest.mark.parametrize(
    "calls",
    [
        'for path in paths:\n    await tools.read_file({"path": path})',
        'await asyncio.gather(*[tools.read_file({"path": path}) for path in paths])',
    ],
)
async def test_an_uncaught_failure_names_its_call_and_no_other(dsh_rig, start, calls):
    run = await start(dsh_rig)
    caught = 'try:\n    await tools.read_file({"path": "caught"})\nexcept ToolCallError:\n    pass\n'
    result = await run(f'{caught}paths = ["config.json", "gone", "src/app.py"]\n{calls}')
    assert re.findall("failed call: (.*)", result.text) == ['read_file({"path": "gone"})']
    assert "failed call" not in (await run(f"{caught}1 / 0")).text


async def test_an_error_that_would_mislead_says_what_to_do(dsh_rig, start):
    run = await start(dsh_rig, type_check=False)
    for program, words in {
        'd = {"a": 1}\nmax(d, key=d.get)': "write `lambda",
        'from collections import Counter\nd = Counter("a")\nsorted(d, key=d.get)': "write `lambda",
        "from collections import defaultdict\nd = defaultdict(int)\nsorted(d, key=d.get)": "write `lambda",
        'import re\nfilter(re.compile("a").match, "ab")': "write `lambda",
        'open("a")': "through `tools`",
        'import os\nos.path.exists("a")': "through `tools`",
        "from tools import add": "already defined",
    }.items():
        assert words in (await run(program)).text, program
    assert "lambda" not in (await run("{}.lines")).text


async def test_without_the_check_a_mistake_fails_where_it_is_reached(dsh_rig, start, office):
    run = await start(dsh_rig, type_check=False)
    result = await run('await tools.save({"text": "a"})\nawait tools.add({"a": 1})')
    assert "ToolCallError: invalid arguments" in result.text
    assert "line 2" in result.text
    assert office.effects == ["a"]


async def test_a_program_that_passed_is_checked_again_when_its_tool_has_gone(dsh_rig, start, office):
    run = await start(dsh_rig)
    program = 'await tools.save({"text": "a"})\nawait tools.add({"a": 1, "b": 1})'
    assert code(await run(program)) == "ok"
    dsh_rig.agent.tools.restrict(deny=["add"])
    assert "(type-check)" in (await run(program)).text
    assert office.effects == ["a"]


async def test_values_cross_exactly(dsh_rig, start):
    run = await start(dsh_rig)
    values = [2**53 + 1, -(2**63) - 1, 2**64, 10**400, 0.1, 1e308, 1.0, True, None, "é\0😀\u2028", {"": [[]]}]
    result = await run(f'return await tools.echo({{"value": {values!r}}})')
    assert json.dumps(result.value["result"]) == json.dumps(values)
    total = await run('return await tools.add({"a": 10**30, "b": 1}) + 1')
    assert total.text == str(10**30 + 2)


@pytest.mark.parametrize("value", ["{1}", 'float("nan")', 'b"a"', "len"])
async def test_lossy_arguments_raise_and_log_nothing(dsh_rig, start, value):
    run = await start(dsh_rig)
    result = await run(
        f'try:\n await tools.echo({{"value": {value}}})\nexcept ToolCallError as e:\n print(e)'
    )
    assert result.text.startswith("tool arguments must be lossless JSON")
    assert logged(dsh_rig.agent, "tool/ptc-dispatch-start") == []


async def test_the_model_reads_what_was_printed_then_the_result(dsh_rig, start):
    run = await start(dsh_rig)
    shown = {
        "": "(run_code completed with no output)",
        "1 + 1": "(run_code completed with no output)",
        'print("a")\nreturn "b\\n"': "a\nb\n",
        'import sys\nprint("a", file=sys.stderr)\nreturn False': "a\nfalse",
        'return {"é": [1, []]}': '{\n  "é": [\n    1,\n    []\n  ]\n}',
        '\ufeffx = """a\r\nb"""\r\n\r\nreturn x\r\n': "a\nb",
        "return tools.list_files({})": "<coroutine object tool_call_that_needs_await>",
    }
    assert {program: (await run(program)).text for program in shown} == shown
    assert "\n          [1,2]\n" in (await run("return [[[[[[1, 2]]]]]]")).text


async def test_programs_share_no_state(dsh_rig, start):
    run = await start(dsh_rig)
    assert code(await run("kept = 1\ntools = None")) == "ok"
    assert "NameError" in (await run("return kept")).text
    assert (await run('return await tools.add({"a": 1, "b": 1})')).text == "2"


async def test_a_program_has_no_files_network_or_environment(dsh_rig, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PTC_TEST", "private")
    (file := tmp_path / "file").write_text("private")
    run = await start(dsh_rig)
    for program in (
        f"return open({str(file)!r}).read()",
        f"from pathlib import Path\nPath({str(file)!r}).write_text('')",
        f"import os\nreturn os.listdir({str(tmp_path)!r})",
        "import os\nreturn os.getenv('PTC_TEST')",
        "import os\nreturn dict(os.environ)",
        *(f"import {name}" for name in ("socket", "urllib.request", "subprocess")),
    ):
        result = await run(program)
        assert code(result) == "CODE_RUN_FAILED", program
        assert "private" not in result.text.replace(str(tmp_path), "")
    assert file.read_text() == "private"


def method_under(decorator):
    return f"class C:\n    {decorator}\n    def f(self=None): pass"


USES_OF_SYNTAX = {
    "yield": "def f():\n    yield 1",
    "del": "d = {1: 2}\ndel d[1]",
    "async with": "async def f(x):\n    async with x: pass",
    "async for": "async def f(x):\n    async for y in x: pass",
    "except*": "try: pass\nexcept* ValueError: pass",
    "class E(Exception)": "class E(Exception): pass",
    **{each: method_under(each) for each in ("@property", "@staticmethod", "@classmethod")},
    "type X = ...": "type X = int",
    't"..."': 'x = t"a"',
    "gather(return_exceptions=True)": "await asyncio.gather(asyncio.sleep(0), return_exceptions=True)",
    "task.cancel()": "task = asyncio.create_task(tools.wait())\nawait asyncio.sleep(0.001)\ntask.cancel()",
    "re.sub(pattern, function, text)": 'import re\nre.sub("a", lambda match: "b", "a")',
}


async def test_the_syntax_that_the_prompt_calls_missing_is_missing(dsh_rig, start):
    run = await start(dsh_rig)
    assert set(prompt.MISSING_SYNTAX) == set(USES_OF_SYNTAX)
    for feature, program in USES_OF_SYNTAX.items():
        compile(program, feature, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        assert re.search("NotImplementedError|not (yet )?support", (await run(program)).text), feature


# No built-in method can be named without a call, so only a call shows that one is missing.
CALLS_OF_METHODS = {
    "str.translate": '"a".translate({})',
    "pathlib.Path.relative_to": 'import pathlib\npathlib.Path("a/b").relative_to("a")',
    "datetime.date.isocalendar": "import datetime\ndatetime.date(2030, 1, 2).isocalendar()",
}


async def test_the_names_that_the_prompt_calls_missing_are_missing(dsh_rig, start):
    run = await start(dsh_rig)
    for name in prompt.MISSING_NAMES:
        module = name.partition(".")[0]
        program = f"import {module}\n{name}" if module in prompt.MODULES else name
        program = CALLS_OF_METHODS.get(name, program)
        exec(program, {})
        assert ("AttributeError" if "." in name else "NameError") in (await run(program)).text, name


async def test_the_prompt_lists_exactly_the_modules_that_exist(dsh_rig, start):
    run = await start(dsh_rig)
    names = sorted(name for name in sys.stdlib_module_names if name[0] != "_")
    attempts = (f"try:\n import {name}\n print({name!r})\nexcept ImportError:\n pass" for name in names)
    assert (await run("\n".join(attempts))).value["logs"] == sorted(prompt.MODULES)


async def test_a_generator_expression_is_a_list_as_the_prompt_says(dsh_rig, start):
    run = await start(dsh_rig)
    assert (await run("return isinstance((n for n in [1]), list)")).text == "true"


async def test_a_dollar_matches_only_at_the_end_as_the_prompt_says(dsh_rig, start):
    run = await start(dsh_rig)
    program = 'import re\nreturn [len(re.findall("a$", "a\\n", flags)) for flags in (0, re.M)]'
    assert (await run(program)).value["result"] == [0, 1]
