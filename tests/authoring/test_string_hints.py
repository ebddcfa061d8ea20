"""Hints that are strings, as all are in a module with this import."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import NotRequired, TypedDict

import pytest

from dsh_host import Dep, ToolRunContext, tool


class Database: ...


def test_local_and_recursive_classes_are_found():
    class Note(TypedDict):
        text: str
        due: NotRequired[date]

    @dataclass
    class Folder:
        notes: list[Note]
        parent: Folder | None = None
        date: date | None = None

    @tool
    def top(folder: "Folder") -> Folder | None:  # noqa: UP037
        return folder.parent

    notes = [{"text": "a"}, {"text": "b", "due": "2030-01-02"}]
    assert top.execute({"folder": {"notes": [], "parent": {"notes": notes}}}, None) == {
        "notes": notes,
        "parent": None,
        "date": None,
    }


def test_a_method_sees_the_classes_nested_beside_it():
    class Shop:
        @dataclass
        class Order:
            count: int

        @tool
        def place(self, order: Order) -> int:
            return order.count

    assert Shop().place.execute({"order": {"count": 2}}, None) == 2


def test_the_context_and_deps_are_recognised():
    @tool
    def query(sql: str, context: ToolRunContext, database: Dep[Database]): ...

    assert list(query.parameters["properties"]) == ["sql"]


def test_a_name_that_does_not_exist_fails_at_definition():
    def find(where: Place): ...  # noqa: F821

    with pytest.raises(TypeError, match=r"""tool "find": parameter "where": cannot evaluate 'Place'"""):
        tool(find)
