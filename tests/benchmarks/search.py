"""Time `grep` and `glob` beside ripgrep, and measure the memory that `read` needs for a 1 GB file.

python tests/benchmarks/search.py [TREE] [--rg PROGRAM] [--rounds N]
"""

import argparse
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trio

from dsh_host import open_host

MIN_FILES = 20_000
# The files that fs searches: dot files too, by git's rules from inside the tree alone.
SAME_FILES = ["--no-config", "--hidden", "--no-require-git", "--no-ignore-parent", "--no-ignore-global"]
SAME_FILES += ["--no-ignore-dot", "--no-messages"]
CASES = [
    ("glob", {"pattern": "*"}),
    ("glob", {"pattern": "**/*.{py,h}"}),
    ("grep", {"pattern": "zebra_crossing"}),
    ("grep", {"pattern": "(?i)deadlock"}),
    ("grep", {"pattern": r"def \w+_timeout\("}),
    ("grep", {"pattern": "FIXME|HACK|XXX:"}),
    ("grep", {"pattern": "import socket", "glob": "*.py"}),
    ("grep", {"pattern": r"\d{3}-\d{3}-\d{4}"}),
    ("grep", {"pattern": "[A-Z]{12}[0-9]{3}"}),
    ("grep", {"pattern": "(?:[A-Z][a-z]+){9}"}),
    ("grep", {"pattern": r"[A-Z].[0-9].[A-Z].[!?]"}),  # nothing to narrow the lines down by
]
CASES_UNDER_A_RULE = [CASES[0], CASES[2]]
RULE = "read(.env*)"


def fs_host(root, deny=()):
    plugins = {"fs": {"root": str(root), "search_timeout_ms": 600_000}, "permissions": {"deny": list(deny)}}
    return open_host(config={"plugins": plugins}, autoload=list(plugins))


def ripgrep(program, tree, name, arguments):
    """The number of files or lines that ripgrep finds."""
    glob = arguments["pattern"] if name == "glob" else arguments.get("glob", "*")
    # A type filter, unlike --glob, does not bring ignored files back.
    chosen = [] if glob == "*" else ["--type-add", f"chosen:{glob.removeprefix('**/')}", "--type", "chosen"]
    job = ["--files"] if name == "glob" else ["--line-number", "--regexp", arguments["pattern"]]
    command = [program, *SAME_FILES, "--glob", "!.git", *chosen, *job, "."]
    return subprocess.run(command, cwd=tree, stdout=subprocess.PIPE, check=False).stdout.count(b"\n")


async def compare(program, tree, rounds):
    files = ripgrep(program, tree, "glob", {"pattern": "*"})
    if files < MIN_FILES:
        sys.exit(f"{tree} has {files} files; name a tree with at least {MIN_FILES}")
    print(f"{tree}: {files} files; medians of {rounds} rounds, taking turns, after one to warm up")
    print(f"{'':46}{'fs ms':>8}{'rg ms':>8}{'ratio':>7}{'fs found':>10}{'rg found':>10}")
    await time_cases(program, tree, rounds, CASES)
    print(f"with {RULE} denied, when glob stops counting at 10,000:")
    await time_cases(program, tree, rounds, CASES_UNDER_A_RULE, [RULE])


async def time_cases(program, tree, rounds, cases, deny=()):
    async with fs_host(tree, deny) as host:
        for name, arguments in cases:
            ours, theirs = [], []
            for _ in range(rounds + 1):
                start = time.perf_counter()
                total = (await host.tools.call(name, arguments)).value["total"]
                middle = time.perf_counter()
                found = ripgrep(program, tree, name, arguments)
                ours.append(middle - start)
                theirs.append(time.perf_counter() - middle)
            fs, rg = (statistics.median(times[1:]) * 1000 for times in (ours, theirs))
            label = " ".join([name, *arguments.values()])
            print(f"{label:46}{fs:8.0f}{rg:8.0f}{fs / rg:7.1f}{total:10}{found:10}", flush=True)


def peak_megabytes():
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


async def read_large_file(folder):
    with (folder / "large").open("wb") as file:
        for _ in range(10_000):
            file.write((b"x" * 99 + b"\n") * 1000)
    async with fs_host(folder) as host:
        before, start = peak_megabytes(), time.perf_counter()
        result = await host.tools.call("read", {"path": "large", "offset": 5_000_000, "limit": 100})
        seconds = time.perf_counter() - start
    print(
        f"read {len(result.value['lines'])} lines from the middle of 1 GB: {seconds:.2f} s; "
        f"peak memory of the whole process {peak_megabytes():.1f} MB, {before:.1f} MB before the call"
    )


async def first_search(folder):
    async with fs_host(folder) as host:
        for label in "first search, which starts a process", "next search":
            start = time.perf_counter()
            await host.tools.call("glob", {"pattern": "*"})
            print(f"{label}: {(time.perf_counter() - start) * 1000:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tree", nargs="?", default="/usr/share", type=Path)
    parser.add_argument("--rg", default="rg")
    parser.add_argument("--rounds", default=5, type=int)
    options = parser.parse_args()
    program = shutil.which(options.rg) or sys.exit("ripgrep was not found: install it, or give --rg PROGRAM")
    with tempfile.TemporaryDirectory() as folder:
        trio.run(read_large_file, Path(folder))  # first, while the process's peak is its own
        trio.run(first_search, Path(folder))
    trio.run(compare, Path(program).absolute(), options.tree, options.rounds)


if __name__ == "__main__":
    main()
