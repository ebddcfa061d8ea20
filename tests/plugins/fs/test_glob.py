import os
import sys

import pytest

FILES = [".hidden.py", "a.py", "b.js", "src/[id].ts", "src/c.py", "src/deep/d.py", "src/deep/e.ts", "{x}"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", ".hidden.py a.py src/c.py src/deep/d.py"),
        ("./*.py", ".hidden.py a.py"),
        ("src/*.py", "src/c.py"),
        ("src/**/*.py", "src/c.py src/deep/d.py"),
        ("**/deep/*", "src/deep/d.py src/deep/e.ts"),
        ("*/*/?.ts", "src/deep/e.ts"),
        ("src/deep/", "src/deep/d.py src/deep/e.ts"),
        ("*.{js,ts}", "b.js src/[id].ts src/deep/e.ts"),
        ("{a.py,src/{c,deep/d}.py}", "a.py src/c.py src/deep/d.py"),
        ("[a-c].*", "a.py b.js src/c.py"),
        ("[!a-c].*", "src/deep/d.py src/deep/e.ts"),
        (r"\[id].ts", "src/[id].ts"),
        ("{x}", "{x}"),
        ("!*.{py,ts}", "b.js {x}"),
        ("*.PY", ""),
    ],
)
async def test_patterns_match_as_documented(fs, write, pattern, expected):
    write(dict.fromkeys(FILES, ""))
    assert await fs.paths(pattern) == expected.split()


async def test_patterns_are_relative_to_path_and_results_to_the_root(fs, root, write):
    write(dict.fromkeys(FILES, ""))
    assert await fs.paths("deep/*.py", path="src") == ["src/deep/d.py"]
    assert await fs.paths(f"{root}/src/*.py") == ["src/c.py"]
    assert (await fs.error("glob", pattern="*", path="a.py"))[0] == "NOT_A_FOLDER"


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("../*", "relative"),
        ("/elsewhere/*", "relative"),
        ("[a", "never closed"),
        ("a\\", "backslash"),
        ("[[:nope:]]", "no class"),
        ("{a,b}" * 40, "1000 alternatives"),
        ("a" * 10_001, "10000 characters"),
    ],
    ids=lambda text: text[:15],
)
async def test_a_malformed_pattern_names_its_fault(fs, pattern, cause):
    code, message = await fs.error("glob", pattern=pattern)
    assert code == "INVALID_PATTERN"
    assert cause in message


async def test_many_stars_do_not_backtrack(fs, write):
    write({"a" * 200: "", ".gitignore": "*a" * 30 + "*b"})
    assert await fs.paths("*a" * 30 + "*b") == []
    assert await fs.paths("*a" * 30) == ["a" * 200]


async def test_a_large_tree_is_listed_in_order_and_counted_past_the_cap(open_fs, write):
    names = [f"d{number % 40}/e{number % 7}/{number}" for number in range(2500)]
    write(dict.fromkeys(names, ""))
    async with open_fs(max_paths=2000, workers=3) as fs:
        result = await fs.ok("glob", pattern="*")
    assert result.value == {"paths": sorted(names)[:2000], "total": 2500, "truncated": True, "unreadable": []}
    assert result.text.endswith("[First 2000 of 2500 files. Narrow the pattern or path for the rest.]")


async def test_bytes_are_capped_too(open_fs, write):
    write(dict.fromkeys(["aaaa", "bbbb", "cccc"], ""))
    async with open_fs(max_output_bytes=10) as fs:
        assert await fs.paths() == ["aaaa", "bbbb"]


async def test_nothing_found_says_so(fs):
    assert (await fs.ok("glob", pattern="*")).text == "[No files match.]"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse names that are not UTF-8")
async def test_odd_names_are_quoted_and_can_be_read(fs, write):
    write({"a\nb": "x", os.fsdecode(b"\xfc"): "x", "ü": "x"})
    result = await fs.ok("glob", pattern="*")
    assert result.text == '"a\\nb"\nü\n"\\udcfc"'
    for path in result.value["paths"]:
        assert (await fs.ok("read", path=path)).text == "1\tx"
