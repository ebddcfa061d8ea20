"""Optional fields of the wrong kind."""

import pytest

from dsh_host import TextSubject, ToolOutput, define_tool, tool


async def decide(args):
    return True


def ping() -> str:
    return "pong"


def with_decorator(**options):
    return tool(ping, **options)


def with_dsl(**options):
    output = ToolOutput({"type": "string"})
    return define_tool(name="ping", description="", parameters={}, output=output, execute=decide, **options)


@pytest.mark.parametrize("define", [with_decorator, with_dsl])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hints": {"read_only": True}}, "hints must be a ToolHints, not dict"),
        ({"subjects": [TextSubject("x")]}, "subjects must be a function, not list"),
        ({"present_call": True}, "present_call must be a function, not bool"),
        ({"needs_approval": "never"}, "needs_approval must be True, False or a function, not str"),
        ({"needs_approval": decide}, "needs_approval must be a plain function"),
    ],
)
def test_an_option_of_the_wrong_kind_fails_at_definition(define, options, message):
    with pytest.raises(TypeError, match=f'tool "ping": {message}'):
        define(**options)
