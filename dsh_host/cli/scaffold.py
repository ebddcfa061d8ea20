"""The files of a new plugin."""

from string import Template

_PYPROJECT = """\
[build-system]
requires = ["setuptools>=80"]
build-backend = "setuptools.build_meta"

[project]
name = "$distribution"
version = "0.1.0"
description = "A plugin for dsh-host."
requires-python = ">=3.15"
dependencies = ["dsh-host[testing]"]  # [testing] brings pytest: drop it before you publish

[project.entry-points.dsh_host]
$name = "$module"

[tool.setuptools]
packages = ["$module"]

[tool.pytest]
testpaths = ["tests"]
"""

_README = """\
# $distribution

A plugin for dsh-host. From this folder:

```console
pip install -e .
pytest
dsh-host check $name
dsh-host call $tool '{"name": "Ada"}'
```

Its settings go in the host's config:

```toml
[plugins.$name]
greeting = "Hello"
blocked = ["root"]
```
"""

_PLUGIN = '''\
"""A plugin with one tool, one guard and one listener."""

import attrs

from dsh_host import Allow, Ask, Next, PluginContext, PreToolDecision, ToolExecution, hookimpl, tool

TOOL = "$tool"


@attrs.frozen
class Settings:
    """The table [plugins.$name]. A misspelt key or a wrong type stops start-up."""

    greeting: str = "Hello"
    blocked: tuple[str, ...] = ("root",)


@hookimpl
def host_setup(context: PluginContext) -> None:
    """All that is added through `context` goes when the plugin does."""
    settings = context.settings(Settings)

    @tool(name=TOOL, concurrency_safe=True)
    async def greet(name: str) -> str:
        """Greet someone.

        Args:
            name: Whom to greet.
        """
        return f"{settings.greeting}, {name}!"

    def refuse_blocked(execution: ToolExecution) -> str | None:
        """A guard can only deny, and nothing overrules it."""
        if execution.name == TOOL and execution.arguments["name"] in settings.blocked:
            return "that name is blocked"
        return None

    context.tools.register(greet)
    context.tools.guard(refuse_blocked)


@hookimpl
async def tools_pre_execute(execution: ToolExecution, call_next: Next[PreToolDecision]) -> PreToolDecision:
    decision = await call_next()  # first, so that another plugin's Deny stands
    to_everyone = execution.name == TOOL and execution.arguments["name"] == "everyone"
    if to_everyone and isinstance(decision, Allow):
        return Ask("this greets everyone")
    return decision
'''

_TESTS = '''\
"""Each test that takes `dsh_rig` runs on trio and on asyncio, on virtual time."""

from dsh_host.testing import check_plugin

TOOL = "$tool"


def test_it_keeps_the_contract():
    check_plugin("$name", calls=[(TOOL, {"name": name}) for name in ("Ada", "root", "everyone")])


async def test_the_greeting_comes_from_the_settings(dsh_rig):
    await dsh_rig.host.use("$name", settings={"greeting": "Hi"})
    result = await dsh_rig.agent.tools.call(TOOL, {"name": "Ada"})
    assert result.text == "Hi, Ada!"


async def test_a_blocked_name_is_refused(dsh_rig):
    await dsh_rig.host.use("$name")
    result = await dsh_rig.agent.tools.call(TOOL, {"name": "root"})
    assert result.text == "Error: that name is blocked"


async def test_greeting_everyone_needs_approval(dsh_rig):
    await dsh_rig.host.use("$name")
    dsh_rig.approver.answer("rejected")
    result = await dsh_rig.agent.tools.call(TOOL, {"name": "everyone"})
    assert result.is_error
    assert dsh_rig.approver.requests[0].reason == "this greets everyone"
'''


def scaffold(name: str) -> dict[str, str]:
    """Each file's text, by its path. The prefixes keep a plugin named `json` from shadowing anything."""
    identifier = name.replace("-", "_")
    module = f"dsh_host_{identifier}"
    names = {
        "name": name,
        "module": module,
        "distribution": module.replace("_", "-"),
        "tool": f"{identifier}_greet",
    }
    templates = {
        "pyproject.toml": _PYPROJECT,
        "README.md": _README,
        f"{module}/__init__.py": _PLUGIN,
        f"tests/test_{identifier}.py": _TESTS,
    }
    return {path: Template(text).substitute(names) for path, text in templates.items()}
