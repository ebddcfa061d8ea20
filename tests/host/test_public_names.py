import ast
import subprocess
import sys
from pathlib import Path

import dsh_host

PROMISED = """
    open_host Host Agent Step ToolsService ToolCall ToolBatchResult ToolDefinition ToolOutput define_tool tool
    ToolRunContext ToolExecutionSuccess ToolExecutionFailure ToolFailure ToolErrorInfo Text Image Audio
    Resource UserMessage ToolError Signal to_json hookimpl PluginInfo Allow Deny Cancel Ask Accept Block
    Answer Dep CallStarted Progress ApprovalAsked CallFinished PathSubject CommandSubject TextSubject
    ToolHints JsonSchemaError assert_supported_json_schema assert_object_json_schema validate_args
    validate_json_schema_value parameter_schema_spec_to_json_schema value_schema_spec_to_json_schema
    SessionStore SessionConflict ApprovalPending JsonlStore SqlStore mcp_app
"""


def test_every_public_name_resolves():
    assert set(PROMISED.split()) <= set(dsh_host.__all__)
    assert [name for name in dsh_host.__all__ if not hasattr(dsh_host, name)] == []


def test_importing_loads_only_attrs_and_pluggy():
    script = "import sys; before = set(sys.modules); import dsh_host; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    libraries = {name.partition(".")[0] for name in loaded if name[0] != "_"} - sys.stdlib_module_names
    assert libraries == {"attr", "attrs", "dsh_host", "pluggy"}


def test_no_public_name_needs_an_extra_until_it_is_used():
    script = "import sys; from dsh_host import *; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"mcp", "mcp_types", "starlette", "sqlalchemy"}.isdisjoint(loaded)


def test_first_party_plugins_import_only_public_names():
    imported = set()
    for path in (Path(__file__).parents[2] / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {prefix + each.name for each in node.names}
    from_the_host = {name.removeprefix("dsh_host.") for name in imported if name.startswith("dsh_host.")}
    assert "hookimpl" in from_the_host
    assert from_the_host <= set(dsh_host.__all__)
