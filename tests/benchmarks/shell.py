"""What a trivial command costs: python tests/benchmarks/shell.py"""

import resource
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from dsh_host import open_host

RUNS = 15


def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def make_root(root, files):
    subprocess.run(["git", "init", "-q", root], check=True)
    (root / ".env").touch()
    for number in range(files):
        folder = root / f"package{number // 200}" / f"module{number // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").touch()


async def measure(root, sandbox, deny):
    tables = {
        "fs": {"root": str(root)},
        "shell": {"sandbox": sandbox},
        "permissions": {"allow": ["bash(true)"], "deny": deny},
    }
    samples = []
    async with open_host(config={"plugins": tables}) as host:
        for _ in range(RUNS + 1):
            wall, cpu = time.perf_counter(), cpu_seconds()
            result = await host.tools.call("bash", {"command": "true"})
            samples.append((time.perf_counter() - wall, cpu_seconds() - cpu))
            assert result.value["exit_code"] == 0
    return [statistics.median(column) * 1000 for column in zip(*samples[1:], strict=True)] + [
        samples[0][0] * 1000
    ]


def main():
    print("| Files | Sandbox | Read-deny rule | Median ms | CPU ms | First call ms |\n" + "|---" * 6 + "|")
    with TemporaryDirectory() as folder:
        roots = {files: Path(folder, str(files)) for files in (10, 20_000)}
        for files, root in roots.items():
            make_root(root, files)
        time.sleep(2)  # the listing of a folder that has just changed is not kept
        for files, root in roots.items():
            for sandbox, deny in ((False, ["read(.env*)"]), (True, []), (True, ["read(.env*)"])):
                figures = " | ".join(f"{each:.0f}" for each in trio.run(measure, root, sandbox, deny))
                print(f"| {files} | {sandbox} | {bool(deny)} | {figures} |")


if __name__ == "__main__":
    main()
