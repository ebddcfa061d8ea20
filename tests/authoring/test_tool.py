"""`@tool`, through a real host."""

import functools
import inspect
import math
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Any, TypedDict

import pydantic
import pytest

from dsh_host import (
    ContentBlock,
    Dep,
    GenericCallView,
    Image,
    Resource,
    Text,
    TextSubject,
    ToolRunContext,
    hookimpl,
    open_host,
    tool,
)

PICTURE = Image(b"\x89PNG", "image/png")


@dataclass
class User:
    name: str


class Mode(Enum):
    READ = "r"
    WRITE = "w"


type CurrentUser = Dep[User]


async def call(definition, arguments=None, *, plugins=(), deps=()):
    async with (
        open_host(tools=[definition], plugins=plugins, autoload=False) as host,
        host.agent("main", deps=deps) as agent,
    ):
        return await agent.tools.call(definition.name, arguments or {})


def returning(hint, value, **options):
    async def give() -> hint:
        return value

    return tool(give, **options)


@tool
async def add(a: int, b: Annotated[int, "The addend."] = 1) -> int:
    """Add two integers.

    Args:
        a: The first.
        b: Not shown, as the hint says more.
    """
    return a + b


def test_the_definition_comes_from_the_hints_and_the_docstring():
    assert (add.name, add.description, add.output.schema) == ("add", "Add two integers.", {"type": "integer"})
    assert add.parameters == {
        "type": "object",
        "properties": {
            "a": {"type": "integer", "description": "The first."},
            "b": {"type": "integer", "description": "The addend.", "default": 1},
        },
        "required": ["a"],
        "additionalProperties": False,
    }


async def test_it_can_still_be_called_and_inspected_like_the_function():
    assert await add(2, b=3) == 5
    assert list(inspect.signature(add).parameters) == ["a", "b"]
    assert inspect.getdoc(add).startswith("Add two integers.")


async def test_a_misspelt_argument_is_invalid():
    assert (await call(add, {"a": 2})).value == 3
    assert (await call(add, {"a": 2, "c": 3})).error.info.code == "INVALID_ARGS"


async def test_a_plain_function_runs_in_a_thread_with_the_types_that_it_declared():
    @tool
    def inspect_types(n: int, /, x: float, *, tags: list[str], day: date, mode: Mode = Mode.READ):
        tags.append("mutable")
        return [repr((n, x, tags, mode)), day, threading.current_thread() is threading.main_thread()]

    result = await call(inspect_types, {"n": 1.0, "x": 1, "tags": [], "day": "2030-01-02"})
    assert result.value == ["(1, 1.0, ['mutable'], <Mode.READ: 'r'>)", "2030-01-02", False]


async def test_defaults_that_python_cannot_apply_are_applied():
    @tool
    async def page(
        start: int = 5, end: int = 9, /, size: int = pydantic.Field(10, gt=0, description="Rows.")
    ):
        return [start, end, size]

    assert (await call(page, {"end": 7})).value == [5, 7, 10]
    size = {"type": "integer", "description": "Rows.", "exclusiveMinimum": 0, "default": 10}
    assert page.parameters["properties"]["size"] == size


async def test_a_default_that_is_not_json_stays_out_of_the_schema():
    @tool
    async def wait(limit: float = math.inf) -> str:
        return str(limit)

    assert wait.parameters["properties"] == {"limit": {"type": "number"}}
    assert (await call(wait)).value == "inf"


async def test_what_cannot_be_loaded_is_invalid_before_policy_sees_it():
    seen = []

    class Policy:
        @hookimpl
        async def tools_pre_execute(self, execution, call_next):
            seen.append(execution.arguments)
            return await call_next()

    @tool
    async def book(start: date, more: list[date]): ...

    result = await call(book, {"start": "soon", "more": ["2030-01-02", "2030-02-30"]}, plugins=[Policy()])
    assert result.error.info.code == "INVALID_ARGS"
    assert '"start" is not a valid date' in result.text
    assert '"more[1]" is not a valid date' in result.text
    assert seen == []
    await call(book, {"start": "2030-01-02", "more": []}, plugins=[Policy()])
    assert len(seen) == 1


class Stats(TypedDict):
    avg: float
    day: date


@pytest.mark.parametrize(
    ("hint", "value", "named"),
    [
        (int, "5", "value"),
        (int, 1.9, "value"),
        (None, 0, "value"),
        (Any, {"avg": math.nan}, "avg"),
        (Any, [object()], "value[0]"),
        (Any, PICTURE, "return hint"),
        (Stats, {"avg": "1", "day": date.min}, "avg"),
        (Stats, {"avg": 1, "day": "soon"}, "value.day"),
        (Image, Text("a"), "Text"),
    ],
)
async def test_a_wrong_value_is_invalid_output(hint, value, named):
    result = await call(returning(hint, value))
    assert result.error.info.code == "INVALID_TOOL_OUTPUT"
    assert named in result.text


@pytest.mark.parametrize(
    ("hint", "value", "content"),
    [
        (Image, PICTURE, [PICTURE]),
        (Image | None, None, [Text("null")]),
        (list[ContentBlock], blocks := [Text("a"), PICTURE, Resource("file:///a", media_type="a/b")], blocks),
        (tuple[str, Image], ("caption", PICTURE), [Text("caption"), PICTURE]),
        (dict[str, str], {"type": "text", "text": "a"}, [Text('{"type":"text","text":"a"}')]),
    ],
)
async def test_blocks_that_the_hint_promises_become_the_content(hint, value, content):
    assert (await call(returning(hint, value))).content == content


async def test_a_renderer_may_return_text_or_blocks():
    assert (await call(returning(int, 1, render=lambda args, value: f"got {value}"))).content == [
        Text("got 1")
    ]
    assert (await call(returning(int, 1, render=lambda args, value: [PICTURE]))).content == [PICTURE]


async def test_the_context_and_deps_are_injected_and_hidden_from_the_model():
    @tool
    async def greet(context: ToolRunContext, user: Dep[User], word: str, same: CurrentUser) -> str:
        return f"{context.name}: {word} {user.name} {same is user}"

    assert list(greet.parameters["properties"]) == ["word"]
    assert (await call(greet, {"word": "hi"}, deps=[User("ann")])).value == "greet: hi ann True"
    assert (await call(greet, {"word": "hi"})).error.info.code == "MISSING_DEP"
    forged = await call(greet, {"word": "hi", "user": {"name": "root"}}, deps=[User("ann")])
    assert forged.error.info.code == "INVALID_ARGS"


async def test_the_context_may_be_optional_for_the_sake_of_direct_calls():
    @tool
    async def hosted(context: ToolRunContext | None = None) -> bool:
        return context is not None

    assert ((await call(hosted)).value, await hosted()) == (True, False)


async def test_callbacks_see_the_defaults():
    seen = {}

    class Observer:
        @hookimpl
        def tools_result(self, execution):
            seen.update(subjects=list(execution.subjects), card=execution.card)

    @tool(
        concurrency_safe=lambda args: args["mode"] == "r",
        needs_approval=lambda args: args["mode"] == "w",
        subjects=lambda args: [TextSubject(args["mode"])],
        render=lambda args, value: args["mode"],
        presentation_meta=lambda args, value: args,
        present_call=lambda args: GenericCallView(args["mode"]),
    )
    async def access(mode: Mode = Mode.READ) -> None: ...

    result = await call(access, plugins=[Observer()])
    assert (result.text, result.meta) == ("r", {"mode": "r"})
    assert seen == {"subjects": [TextSubject("r")], "card": GenericCallView("r")}
    assert access.is_concurrency_safe({})
    assert (await call(access, {"mode": "w"})).is_error


class Counter:
    def __init__(self, count):
        self.count = count

    @tool
    async def bump(self, by: int) -> int:
        self.count += by
        return self.count

    def peek(self) -> int:
        """Read the count."""
        return self.count

    @tool
    @classmethod
    def kind(cls) -> str:
        return cls.__name__

    @tool
    @staticmethod
    async def zero(n: int) -> int:
        return n * 0

    async def __call__(self, by: int) -> int:
        """Scale the count."""
        return self.count * by


async def test_a_method_is_bound_to_each_instance():
    first, second = Counter(0), Counter(10)
    assert (await call(first.bump, {"by": 1})).value == 1
    assert (await call(second.bump, {"by": 1})).value == 11
    assert await first.bump(2) == 3
    assert await Counter.bump(first, 1) == 4
    assert "from an instance" in (await call(Counter.bump, {"by": 1})).text


async def test_other_callables_are_tools_too():
    counter = Counter(3)
    assert (tool(counter.peek).description, tool(counter).description) == (
        "Read the count.",
        "Scale the count.",
    )
    assert (await call(tool(counter.peek))).value == 3
    assert (await call(tool(counter, name="scale"), {"by": 2})).value == 6
    assert (await call(counter.kind)).value == "Counter"
    assert (await call(counter.zero, {"n": 2})).value == 0


async def test_a_model_cannot_change_what_a_partial_has_fixed():
    async def read(connection, path: str, root: str = "/") -> str:
        """Read a file."""
        return f"{connection}:{root}{path}"

    definition = tool(functools.partial(read, "db", root="/safe/"))
    assert (definition.name, definition.description) == ("read", "Read a file.")
    assert (await call(definition, {"path": "a"})).value == "db:/safe/a"
    assert (await call(definition, {"path": "a", "root": "/"})).error.info.code == "INVALID_ARGS"
    assert (await call(tool(functools.partial(add, b=5)), {"a": 1})).value == 6


async def test_a_decorated_function_runs_with_its_decorator():
    calls = []

    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            calls.append(kwargs)
            return function(*args, **kwargs)

        return wrapper

    @tool
    @logged
    async def same(day: date) -> date:
        return day

    assert (await call(same, {"day": "2030-01-02"})).value == "2030-01-02"
    assert calls == [{"day": date(2030, 1, 2)}]


def no_hint(a): ...
def star(*rest: int): ...
def stars(**rest: int): ...
def binary(data: list[bytes]): ...
def bad_return() -> complex: ...
def optional_dep(user: Dep[User] | None): ...
def listed_dep(users: list[CurrentUser]): ...
def either_dep(user: Dep[User | None]): ...
def generator() -> int:
    yield 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (no_hint, 'parameter "a": it has no type hint'),
        (star, 'parameter "rest": a model cannot fill'),
        (stars, 'parameter "rest": a model cannot fill'),
        (binary, 'parameter "data": bytes has no JSON form'),
        (bad_return, "return hint: complex has no JSON form"),
        (optional_dep, 'parameter "user": Dep.* must be the whole hint'),
        (listed_dep, 'parameter "users": Dep.* must be the whole hint'),
        (either_dep, 'parameter "user": Dep.* takes one class'),
        (generator, "a generator cannot be a tool"),
    ],
)
def test_a_signature_that_cannot_be_expressed_fails_at_definition(function, message):
    with pytest.raises(TypeError, match=f'tool "{function.__name__}": {message}'):
        tool(function)


def test_misuse_of_the_decorator_says_what_to_write():
    with pytest.raises(TypeError, match='did you mean "concurrency_safe"'):
        tool(is_concurrency_safe=True)
    with pytest.raises(TypeError, match="name="):
        tool("add")
    with pytest.raises(TypeError, match="name="):
        tool(lambda: 1)
    with pytest.raises(ValueError, match="positive finite"):
        tool(add, timeout_ms=-1)


def test_json_types_import_neither_cattrs_nor_pydantic():
    script = """
import sys, typing
from dsh_host import tool

class Row(typing.TypedDict):
    id: typing.Annotated[int, "An id."] | None

@tool
def first(rows: list[Row], n: int = 0):
    return rows[n]

print(first.execute({"rows": [{"id": 1}]}, None), {"cattrs", "pydantic"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "{'id': 1} set()\n"


async def test_returning_a_nested_result_says_to_return_its_value():
    @tool
    async def relay(context: ToolRunContext):
        return await context.call("missing", {})

    assert "return that result's .value or .text" in (await call(relay)).text
