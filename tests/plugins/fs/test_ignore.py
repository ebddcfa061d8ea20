import os
import random
import shutil
import subprocess

import pytest

NAMES = ["a", "b", "ab", "a.c", "b.o", "A", "a b", "a ", "#a", "!a", "[a]", "-", "1"]
WILD = [
    "*",
    "*",
    "**",
    "?",
    "*.c",
    "*.o",
    "a*",
    "*b*",
    "[ab]",
    "[!a]",
    "[^a-b]*",
    "[]a]",
    "[a-]",
    "[b-a]",
    "[a",
]
WILD += ["[[:upper:][:digit:]]", r"[\]a]", r"a\ ", r"\#a", r"\!a", r"\[a]", "a\\", "a?b", "a[/]b", "*.*"]


def git(root, *arguments):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "HOME": str(root.parent)}
    return subprocess.run(
        ["git", *arguments], cwd=root, env=env, check=True, capture_output=True
    ).stdout.decode()


def random_files(rng, folder="", depth=3):
    for name in rng.sample(NAMES[:5], 3) + rng.sample(NAMES[5:], 2):
        if depth and rng.random() < 0.4:
            yield from random_files(rng, f"{folder}{name}/", depth - 1)
        else:
            yield folder + name


def random_rules(rng):
    rules = [
        rng.choice(["", "", "!"])
        + rng.choice(["", "", "", "/", "**/"])
        + "/".join(rng.choice(rng.choice([NAMES, WILD])) for _ in range(rng.choice([1, 1, 1, 2, 2, 3])))
        + rng.choice(["", "", "", "/", "  ", "/**"])
        for _ in range(rng.randint(0, 6))
    ]
    return rng.choice(["", "\ufeff"]) + "".join(rule + rng.choice(["\n", "\r\n", "\n\n"]) for rule in rules)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@pytest.mark.parametrize("seed", range(4))
async def test_the_files_listed_are_those_that_git_lists(fs, root, write, seed):
    rng = random.Random(seed)
    git(root, "init", "--quiet")
    files = list(random_files(rng))
    write(dict.fromkeys(files, ""))
    folders = sorted({os.path.dirname(file) for file in files} | {""})
    for _ in range(40):
        rules = {os.path.join(folder, ".gitignore"): random_rules(rng) for folder in folders}
        write(rules | {".git/info/exclude": random_rules(rng)})
        expected = sorted(git(root, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1])
        assert await fs.paths() == expected, rules
        if expected and (folder := os.path.dirname(rng.choice(expected))):
            assert await fs.paths(path=folder) == [path for path in expected if path.startswith(folder + "/")]


async def test_grep_skips_ignored_files_and_dot_git_even_outside_a_repository(fs, write):
    write({".gitignore": "*.log", "a.log": "x", "a.txt": "x", "sub/.git/config": "x", "other/.git": "x"})
    assert await fs.hits("x") == await fs.hits("x", glob="*.{log,txt}") == [("a.txt", 1, "x")]


async def test_an_ignored_place_is_searched_when_it_is_named(fs, write):
    write({".gitignore": "vendor/\n*.log", "vendor/a.txt": "x", "vendor/b.log": "x"})
    assert await fs.paths(path="vendor") == ["vendor/a.txt"]
    assert await fs.hits("x", path="vendor/b.log") == [("vendor/b.log", 1, "x")]


async def test_a_nested_repository_has_only_its_own_rules(fs, write):
    write({".gitignore": "*.a", "sub/.git/info/exclude": "*.b", "sub/deep/x.a": "", "sub/deep/x.b": ""})
    assert await fs.paths("x.*") == await fs.paths(path="sub/deep") == ["sub/deep/x.a"]


async def test_rules_outside_the_root_are_not_read(fs, root, write):
    write({"../.gitignore": "*", "a": ""})
    (root / ".gitignore").symlink_to("../.gitignore")
    assert await fs.paths() == ["a"]
