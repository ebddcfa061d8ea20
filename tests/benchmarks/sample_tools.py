"""The tools and calls of the workloads."""

import ast
import importlib.metadata
import json
from collections.abc import Callable
from typing import Any, TypedDict

from routes import Call, Style


class Record(TypedDict):
    id: int
    name: str
    score: float
    active: bool
    tag: str


class Page(TypedDict):
    """An object root, because openai-agents validates object outputs only."""

    records: list[Record]


PAGE = Page(
    records=[
        Record(id=i, name=f"name-{i}", score=i + 0.5, active=i % 2 == 0, tag=f"t{i % 7}") for i in range(1000)
    ]
)
ADD_DOC = "Add two integers.\n\nArgs:\n    a: First.\n    b: Second.\n"
ECHO_DOC = "Return the records.\n\nArgs:\n    records: The records.\n"


def named(fn: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    fn.__name__ = fn.__qualname__ = name
    fn.__doc__ = doc
    return fn


def make_add(style: Style, name: str = "add", *, yields: bool = False) -> Callable[..., Any]:
    sleep = importlib.import_module("time" if style == "sync" else style).sleep

    async def add(a: int, b: int) -> int:
        if yields:
            await sleep(0)
        return a + b

    def sync_add(a: int, b: int) -> int:
        if yields:
            sleep(0)
        return a + b

    return named(sync_add if style == "sync" else add, name, ADD_DOC)


def make_echo(style: Style, reply: Any = None) -> Callable[..., Any]:
    async def echo(records: list[Record]) -> Page:
        return reply or Page(records=records)

    def sync_echo(records: list[Record]) -> Page:
        return reply or Page(records=records)

    return named(sync_echo if style == "sync" else echo, "echo", ECHO_DOC)


def add_calls(count: int, name: str = "add") -> list[Call]:
    return [Call(f"call_{i}", name, json.dumps({"a": i, "b": 2})) for i in range(count)]


def decode(text: str) -> object:
    """Parse a result; some peers send the model repr() instead of JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text)
