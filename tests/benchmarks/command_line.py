"""Whole runs of the command line, start-up included: python tests/benchmarks/command_line.py"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
ROUNDS = 9


def reads(count):
    block = {"type": "tool_use", "name": "read", "input": {"path": "LICENSE"}}
    return json.dumps({"role": "assistant", "content": [block | {"id": f"c{n}"} for n in range(count)]})


CASES = {
    "--version": (["--version"], ""),
    "tools": (["tools"], ""),
    "run, 1 read": (["run"], reads(1)),
    "run, 1,000 reads": (["run"], reads(1000)),
}


def milliseconds(args, stdin):
    start = time.perf_counter()
    command = [sys.executable, "-m", "dsh_host", *args]
    done = subprocess.run(command, cwd=ROOT, input=stdin, capture_output=True, text=True, check=True)
    assert '"is_error": true' not in done.stdout
    return (time.perf_counter() - start) * 1e3


if __name__ == "__main__":
    for name, case in CASES.items():
        print(f"{name:18}{statistics.median(milliseconds(*case) for _ in range(ROUNDS)):6.0f} ms")
