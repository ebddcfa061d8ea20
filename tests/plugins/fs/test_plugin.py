import json

import pytest

from dsh_host import ConfigError, ToolResult, open_host, to_json


async def test_there_are_no_tools_without_a_table():
    async with open_host(autoload=["fs"]) as host:
        assert list(host.tools.schemas()) == []


async def test_the_tools_say_whether_they_only_read(fs):
    hints = {tool.name: tool.hints.read_only for tool in fs.host.tools.definitions()}
    assert hints == {"read": True, "glob": True, "grep": True, "write": False, "edit": False}


@pytest.mark.parametrize("settings", [{"root": "no-such-folder"}, {"max_lines": 0}, {"workers": "many"}])
async def test_a_bad_setting_stops_start_up_and_is_named(open_fs, settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        async with open_fs(**settings):
            pass


async def test_the_root_may_be_a_link(open_fs, root, write):
    write({"a": "x"})
    root.with_name("link").symlink_to(root)
    async with open_fs(root=str(root.with_name("link"))) as fs:
        assert (await fs.ok("read", path="a")).text == "1\tx"


CARDS = [
    (
        "read",
        {"path": "a.py", "offset": 2},
        {"title": "Read a.py", "kind": "read", "locations": [{"path": "a.py", "line": 2}]},
        {
            "card": "read",
            "path": "a.py",
            "offset": 2,
            "lines": [{"number": 2, "text": "two"}],
            "totalLines": 2,
            "lang": "py",
        },
    ),
    (
        "glob",
        {"pattern": "*.py"},
        {"title": "Glob *.py", "kind": "search"},
        {"card": "search", "shape": "paths", "paths": ["a.py"], "truncated": False, "total": 1},
    ),
    (
        "grep",
        {"pattern": "o", "path": "a.py", "glob": "*.py"},
        {"title": "Grep o in a.py (*.py)", "kind": "search"},
        {
            "card": "search",
            "shape": "matches",
            "files": [{"path": "a.py", "matches": [{"lineNumber": 1, "line": "one"}]}],
            "truncated": True,
            "total": 2,
        },
    ),
    (
        "edit",
        {"path": "a.py", "old_string": "two", "new_string": "2"},
        {
            "card": "diff",
            "title": "Edit a.py",
            "diffs": [{"path": "a.py", "oldText": "two", "newText": "2"}],
            "locations": [{"path": "a.py"}],
        },
        {"card": "diff", "diffs": [{"path": "a.py", "oldText": "one\ntwo\n", "newText": "one\n2\n"}]},
    ),
    (
        "write",
        {"path": "b", "content": "x"},
        {
            "card": "diff",
            "title": "Write b",
            "diffs": [{"path": "b", "oldText": None, "newText": "x"}],
            "locations": [{"path": "b"}],
        },
        {"card": "diff", "diffs": [{"path": "b", "oldText": None, "newText": "x"}]},
    ),
]


@pytest.mark.parametrize(("name", "arguments", "call_card", "result_card"), CARDS)
async def test_cards_are_rebuilt_from_the_logged_meta(
    open_fs, write, name, arguments, call_card, result_card
):
    write({"a.py": "one\ntwo\n"})
    async with open_fs(max_matches=1) as fs:
        definition = fs.host.tools.get(name)
        meta = json.loads(json.dumps((await fs.ok(name, **arguments)).meta))
    assert to_json(definition.present_call(arguments)) == {"card": "generic", **call_card}
    assert to_json(definition.present_result(arguments, ToolResult([], False, meta))) == result_card
    assert definition.present_result(arguments, ToolResult([], True)) is None
