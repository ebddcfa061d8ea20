"""Write docs/hooks.md from the hookspecs: `python tests/docs/hook_reference.py`."""

import ast
import inspect
from pathlib import Path

from dsh_host.contract import hookspecs

PAGE = Path(__file__).parents[2] / "docs" / "hooks.md"

INTRODUCTION = """\
# Hooks

<!-- Written by tests/docs/hook_reference.py from dsh_host/contract/hookspecs.py. -->

A plugin implements a hook with a function of the same name under `@hookimpl`, naming only the arguments that
it wants. The first listener to be called is outermost: the host's wrap an ancestor's, which wrap the agent's.
[Plugins](plugins.md) has the order within one scope, and [Architecture](architecture.md) the path of a call.
"""


def reference():
    module = ast.parse(inspect.getsource(hookspecs))
    (hooks,) = (node for node in module.body if getattr(node, "name", None) == "Hooks")
    return "\n".join([INTRODUCTION, *map(section, hooks.body)])


def section(hook):
    parameters = "".join(f"    {ast.unparse(each)},\n" for each in hook.args.args[1:])
    keyword = "async def" if isinstance(hook, ast.AsyncFunctionDef) else "def"
    signature = (
        f"{keyword} {hook.name}({parameters and f'\n{parameters}'}) -> {ast.unparse(hook.returns)}: ..."
    )
    return f"## `{hook.name}`\n\n<!-- skip -->\n```python\n{signature}\n```\n\n{ast.get_docstring(hook)}\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
