"""`dsh_host.sync` in a plain script."""

import subprocess
import sys

from support import HANG_SECONDS

PRELUDE = '''
from dsh_host import sync, tool

@tool
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b

host = sync.open_host(tools=[add], autoload=False)
'''


def run(program):
    command = [sys.executable, "-u", "-W", "ignore::DeprecationWarning", "-c", PRELUDE + program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_script_that_never_closes_its_host_still_exits():
    assert run("print(host.tools.call('add', {'a': 1, 'b': 2}).value)") == "3\n"


def test_a_forked_child_is_refused_the_parents_host_and_can_open_its_own():
    program = """
import os, signal
if os.fork() == 0:
    signal.alarm(20)
    try:
        host.tools.call("add")
    except RuntimeError as error:
        print(error)
    with sync.open_host(tools=[add], autoload=False) as own:
        print(own.tools.call("add", {"a": 1, "b": 2}).value)
else:
    os.wait()
    host.close()
"""
    assert run(program) == "the host's thread does not survive a fork: open a host in each process\n3\n"
