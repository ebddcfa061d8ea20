"""A definition's callbacks keep invalid arguments from the author's code, with no host around them."""

import attrs
import pytest

from dsh_host import (
    GenericCallView,
    GenericResultView,
    JsonSchemaError,
    ToolArgsError,
    ToolOutput,
    ToolResult,
    define_tool,
    open_host,
    tool,
)

RESULT = ToolResult([], is_error=False)


def defined(**changes):
    keywords = {
        "name": "double",
        "description": "Double.",
        "parameters": {"n": {"type": "integer", "required": True}},
        "output": ToolOutput({"type": "json"}),
        "execute": lambda args, context: args["n"] * 2,
    }
    return define_tool(**keywords | changes)


@pytest.fixture
def ran():
    return []


@pytest.fixture(params=["define_tool", "tool"])
def double(request, ran):
    def noting(answer):
        return lambda *given: ran.append(given) or answer

    presenters = {"present_call": noting(GenericCallView("a")), "present_result": noting(GenericResultView())}
    if request.param == "define_tool":
        return defined(execute=noting(4), is_concurrency_safe=noting(True), **presenters)

    @tool(concurrency_safe=noting(True), **presenters)
    def double(n: int) -> int:
        return noting(4)(n)

    return double


@pytest.mark.parametrize("arguments", [{}, {"n": "2"}, [], None, {"n": {2}}])
def test_invalid_arguments_reach_no_callback(double, ran, arguments):
    with pytest.raises(ToolArgsError):
        double.execute(arguments, None)
    assert double.is_concurrency_safe(arguments) is False
    assert double.present_call(arguments) is None
    assert double.present_result(arguments, RESULT) is None
    assert ran == []


def test_valid_arguments_reach_every_callback(double):
    assert double.execute({"n": 2}, None) == 4
    assert double.is_concurrency_safe({"n": 2}) is True
    assert double.present_call({"n": 2}) == GenericCallView("a")
    assert double.present_result({"n": 2}, RESULT) == GenericResultView()


async def test_a_copy_with_a_wider_schema_still_guards_its_body(double, ran):
    async with open_host(tools=[attrs.evolve(double, parameters={"type": "object"})], autoload=False) as host:
        result = await host.tools.call("double", {"n": "two"})
    assert result.error.info.code == "INVALID_ARGS"
    assert ran == []


async def test_define_tool_compiles_its_schemas_and_leaves_the_root_open():
    async def echo(args, context):
        return args

    definition = defined(execute=echo)
    assert definition.parameters == {
        "type": "object",
        "properties": {"n": {"type": "integer"}},
        "required": ["n"],
    }
    assert definition.output.schema == {}
    async with open_host(tools=[definition], autoload=False) as host:
        assert (await host.tools.call("double", {"n": 1, "more": 2})).value == {"n": 1, "more": 2}


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"parameters": {"n": {"type": "int"}}}, JsonSchemaError, r"parameters\.n\.type"),
        ({"output": ToolOutput({"type": "object"})}, JsonSchemaError, "additionalProperties"),
        ({"output": {"type": "json"}}, TypeError, "must declare output"),
        ({"execute": None}, TypeError, "must declare execute"),
        ({"timeout_ms": 0}, ValueError, "positive finite"),
    ],
)
def test_define_tool_refuses_a_faulty_definition_at_once(changes, error, message):
    with pytest.raises(error, match=message):
        defined(**changes)
