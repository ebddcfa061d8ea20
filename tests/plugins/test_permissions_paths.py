import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from dsh_host import PathSubject, Verdict, open_host
from dsh_host_permissions.paths import Location, PathPattern
from support import code, make_tool

FILES = [".env", "sub/.env.local", "sub/notes.txt", "secrets/key.txt", "sub/secrets/open.txt", "a.txt"]


@pytest.fixture
def root(tmp_path):
    root = tmp_path.resolve() / "work"
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"needle in {name}\n")
    (root / "link").symlink_to(".env")
    return root


def hosting(root, *, fs=True, **rules):
    save = make_tool(
        "save",
        needs_approval=True,
        parameters={"type": "object", "properties": {"path": {"type": "string"}}},
        subjects=lambda args: [PathSubject((root / args["path"]).resolve(), root, "write")],
    )
    tables = {"permissions": rules} | ({"fs": {"root": root}} if fs else {})
    return open_host(tools=[save], config={"plugins": tables}, autoload=["fs", "permissions"])


async def searched(scope):
    return {each["path"] for each in (await scope.tools.call("grep", {"pattern": "needle"})).value["matches"]}


async def test_a_denied_file_is_closed_by_any_path_and_to_every_tool(root):
    async with hosting(root, deny=["read(.env*)"], allow=["save"]) as host:
        for path in (".env", "./sub/../.env", "link", str(root / ".env"), "sub/.env.local"):
            for name, more in (("read", {}), ("save", {}), ("grep", {"pattern": "x"})):
                preview = await host.tools.preview(name, {"path": path} | more)
                assert preview.verdicts == [Verdict("pre-execute", "permissions", "deny", "read(.env*)")]
        assert code(await host.tools.call("read", {"path": "link"})) == "DENIED_BY_RULE"
        assert "needle" in (await host.tools.call("read", {"path": "a.txt"})).text
        visible = {name for name in FILES if ".env" not in name}
        assert await searched(host) == visible
        assert set((await host.tools.call("glob", {"pattern": "*"})).value["paths"]) == visible


@pytest.mark.parametrize(
    ("pattern", "hidden"),
    [
        ("secrets", {"secrets/key.txt", "sub/secrets/open.txt"}),
        ("/secrets", {"secrets/key.txt"}),
        ("./secrets/", {"secrets/key.txt"}),
        ("{root}/secrets", {"secrets/key.txt"}),
        ("~/work/secrets", {"secrets/key.txt"}),
        ("work", set()),
        ("*/", {name for name in FILES if "/" in name}),
    ],
)
async def test_a_denied_folder_hides_what_is_inside(root, monkeypatch, pattern, hidden):
    monkeypatch.setenv("HOME", str(root.parent))
    async with hosting(root, deny=[f"read({pattern.format(root=root)})"]) as host:
        assert set(FILES) - await searched(host) == hidden


async def test_denying_read_altogether_closes_every_file(root):
    async with hosting(root, deny=["read"], allow=["save"]) as host:
        assert code(await host.tools.call("grep", {"pattern": "needle"})) == "DENIED_BY_RULE"
        assert code(await host.tools.call("save", {"path": "new"})) == "DENIED_BY_RULE"


async def test_a_deny_of_another_tool_hides_nothing(root):
    async with hosting(root, deny=["save(.env*)"], ask=["read(a.txt)"]) as host:
        assert await searched(host) == set(FILES)


async def test_each_agent_is_judged_by_its_own_root(root):
    async with hosting(root, fs=False, deny=["read(/secrets)"]) as host:
        wide, narrow, blind = host.agent("wide"), host.agent("narrow"), host.agent("blind")
        await wide.use("fs", settings={"root": root})
        await narrow.use("fs", settings={"root": root / "sub"})
        assert await searched(narrow) == {".env.local", "notes.txt"}
        assert set(FILES) - await searched(wide) == {"secrets/key.txt"}
        assert (await blind.tools.preview("save", {"path": "secrets/x"})).outcome == "refuse"
        assert (await blind.tools.preview("save", {"path": "sub/secrets/x"})).outcome == "ask"


async def test_rules_on_one_agent_hide_files_from_its_children_only(root):
    async with hosting(root) as host:
        agent = host.agent("a")
        await agent.use("permissions", settings={"deny": ["read(/secrets)"]})
        child = host.agent("child", parent=agent)
        child.tools.restrict(deny=["read"])
        assert set(FILES) - await searched(child) == {"secrets/key.txt"}
        assert await searched(host.agent("other")) == set(FILES)


async def test_with_no_way_to_learn_the_root_more_is_hidden(root):
    def probe(args, context):
        def look():
            found.append([context.path_hidden(root / name) for name in ("secrets", "sub/secrets", "a.txt")])

        found = []
        look()
        thread = threading.Thread(target=look)  # it does not inherit the call's context variables
        thread.start()
        thread.join()
        return found

    async with hosting(root, deny=["read(/secrets)"]) as host:
        host.tools.register(make_tool("probe", probe))
        assert (await host.tools.call("probe")).value == [[True, False, False], [True, True, False]]


async def test_a_path_that_another_plugin_hides_is_denied_too(root):
    async with hosting(root, deny=["glob"], allow=["save"]) as host:
        host.tools.hide_paths(lambda path: path.name == "a.txt")
        assert code(await host.tools.call("save", {"path": "a.txt"})) == "DENIED_BY_RULE"


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("sub/**", "sub/new/file", "allow"),
        ("sub/**", "sub/../a.txt", "ask"),
        ("link", "link", "ask"),
        ("*", "../outside", "ask"),
        ("path=sub/*", "sub/new", "allow"),
        ("path=sub/*", "sub/../a.txt", "ask"),
    ],
)
async def test_an_allow_goes_by_where_a_path_leads(root, pattern, path, expected):
    async with hosting(root, allow=[f"save({pattern})"]) as host:
        assert (await host.tools.preview("save", {"path": path})).outcome == expected


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_patterns_match_what_git_ignores(tmp_path):
    files = [
        "a/b/c.txt",
        "a/x/y/b/d",
        "a/c.txt",
        "b",
        "c.txt",
        "d/a/b",
        "d/.hid",
        "e/a*",
        "e/ab",
        "e/1",
        "e/!",
    ]
    patterns = """
        a /a a/ b/ b a/b a/b/ /b a/* a/** a/**/b **/b **/b/ **/a/b a/**/ *.txt /*.txt a/*.txt */c.txt * ** */
        ? c.??? [ab] [!a-c] [^a-c] a\\* \\! .* a**b **/x/**/d d/**/b/** *i*
    """.split()  # noqa: SIM905
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    for pattern in patterns:
        command = ["git", "ls-files", "--others", "--ignored", "--exclude", pattern]
        theirs = set(subprocess.check_output(command, cwd=tmp_path, text=True).split())
        ours = {name for name in files if PathPattern(pattern).matches(Location(tmp_path / name, [tmp_path]))}
        assert ours == theirs, pattern


def test_many_stars_do_not_make_a_deep_path_hang():
    pattern = PathPattern("**/a*a*a*a*a*a*a*a/" * 12 + "b")
    assert not pattern.matches(Location(Path("/b", *["a" * 200] * 500), [Path("/")]))
