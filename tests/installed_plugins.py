"""Real entry points for tests: modules and dist-info folders in a folder on `sys.path`.

Import the `install` fixture into a test module or a conftest.py to use it.
"""

import importlib
import sys
import textwrap

import pytest

GROUP = "dsh_host"


def write_plugin(folder, name, source, *, distribution=None):
    """Lay out a distribution, version 1.0, whose entry point `name` is a module holding `source`.

    Returns the module's name. The source can use every public name of `dsh_host`.
    """
    distribution = distribution or f"acme-{name}"
    module = distribution.replace("-", "_")
    info = folder / f"{module}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{GROUP}]\n{name} = {module}\n")
    (folder / f"{module}.py").write_text("from dsh_host import *\n" + textwrap.dedent(source))
    return module


@pytest.fixture
def install(tmp_path, monkeypatch):
    """`install(name, source)` makes a plugin visible to this process until the test ends."""
    modules = []

    def install(name, source="", *, distribution=None):
        # A folder each, since importlib caches a folder's listing by its time of change.
        folder = tmp_path / f"site-{len(modules)}"
        modules.append(write_plugin(folder, name, source, distribution=distribution))
        monkeypatch.syspath_prepend(folder)
        importlib.invalidate_caches()
        return modules[-1]

    yield install
    for module in modules:
        sys.modules.pop(module, None)
