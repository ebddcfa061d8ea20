import pytest


@pytest.fixture
def fs(open_fs, root, write):
    write({".env": "KEY=" + "a" * 60 + "!", "vault/deep/key.txt": "KEY=2", "sub/app.txt": "KEY=public"})
    (root / "env-link").symlink_to(".env")
    (root / "vault-link").symlink_to("vault")
    (root / "sub/key-link").symlink_to("../vault/deep/key.txt")
    return open_fs(hide=lambda path: path in (root / ".env", root / "vault"))


async def test_a_hidden_file_is_closed_by_every_route(fs):
    for path in ".env", "./sub/../.env", "env-link", "vault/deep/key.txt", "vault-link/deep", "sub/key-link":
        for name, arguments in ("read", {}), ("grep", {"pattern": "KEY"}), ("glob", {"pattern": "*"}):
            error = await fs.error(name, path=path, **arguments)
            assert error == ("PATH_HIDDEN", f'"{path}" is hidden by policy')
    assert (await fs.ok("read", path="sub/app.txt")).text == "1\tKEY=public"


async def test_a_hidden_file_can_be_neither_changed_nor_made(fs, root):
    for path in ".env", "./sub/../.env", "env-link", "sub/key-link", "vault/new/file":
        assert (await fs.error("write", path=path, content=""))[0] == "PATH_HIDDEN"
        error = await fs.error("edit", path=path, old_string="KEY=b", new_string="")
        assert error == ("PATH_HIDDEN", f'"{path}" is hidden by policy')
    assert (root / "vault/deep/key.txt").read_text() == "KEY=2"
    assert not (root / "vault/new").exists()


async def test_searches_neither_show_nor_count_hidden_files(fs):
    listed = (await fs.ok("glob", pattern="**")).value
    found = (await fs.ok("grep", pattern="KEY")).value
    assert (listed["paths"], listed["total"]) == (["sub/app.txt"], 1)
    assert ([match["path"] for match in found["matches"]], found["total"]) == (["sub/app.txt"], 1)
    assert await fs.paths("vault/deep/*") == []


async def test_under_a_rule_glob_stops_counting_and_says_so(fs, root):
    for number in range(10_001):
        (root / f"sub/{number}").hardlink_to(root / "sub/app.txt")
    assert "First 1000 of 10000 or more files" in (await fs.ok("glob", pattern="*")).text


async def test_a_slow_pattern_learns_nothing_from_a_hidden_file(fs):
    assert await fs.hits("KEY=(a+)+$") == []


async def test_errors_do_not_reveal_hidden_names(fs):
    for path in ".envs", "vaults/deep", "env-links":
        assert await fs.error("read", path=path) == ("NOT_FOUND", f'"{path}" does not exist')
    assert (await fs.error("read", path="vault/missing"))[0] == "PATH_HIDDEN"
