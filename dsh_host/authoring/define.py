"""`define_tool`: a tool whose schemas are written in the DSL."""

from collections.abc import Callable, Iterable
from typing import Any

import attrs

from dsh_host.authoring.gate import Gate
from dsh_host.authoring.options import check_options
from dsh_host.contract.callbacks import Body, is_async_callable
from dsh_host.contract.definitions import ContentRewriter, ToolDefinition, ToolOutput
from dsh_host.contract.results import ToolResult
from dsh_host.contract.subjects import Subject, ToolHints
from dsh_host.schema.dsl import parameter_schema_spec_to_json_schema, value_schema_spec_to_json_schema
from dsh_host.values.cards import ToolCallView, ToolResultView
from dsh_host.values.frozen import JsonObject, freeze


def define_tool(
    *,
    name: str,
    description: str,
    parameters: JsonObject,
    output: ToolOutput,
    execute: Callable[[Any, Any], Any],
    project_content: ContentRewriter | None = None,
    finalize_content: ContentRewriter | None = None,
    timeout_ms: float | None = None,
    is_concurrency_safe: Callable[[Any], bool] | bool | None = None,
    needs_approval: Callable[[Any], bool] | bool = False,
    subjects: Callable[[Any], Iterable[Subject]] | None = None,
    hints: ToolHints | None = None,
    present_call: Callable[[Any], ToolCallView | None] | None = None,
    present_result: Callable[[Any, ToolResult], ToolResultView | None] | None = None,
) -> ToolDefinition:
    """A `ToolDefinition` from the same keywords, with `parameters` and `output.schema` in the DSL.

    Raises `JsonSchemaError` for a fault in either. Invalid arguments never reach `execute`, the
    presenters or `is_concurrency_safe`, even when these are called with no host.
    """
    if not isinstance(output, ToolOutput):
        raise TypeError(f'tool "{name}" must declare output as ToolOutput(schema)')
    if not callable(execute):
        raise TypeError(f'tool "{name}" must declare execute as a function of (args, context)')
    options = {
        "project_content": project_content,
        "finalize_content": finalize_content,
        "timeout_ms": timeout_ms,
        "is_concurrency_safe": is_concurrency_safe,
        "needs_approval": needs_approval,
        "subjects": subjects,
        "hints": hints,
        "present_call": present_call,
        "present_result": present_result,
        "render": output.render,
        "presentation_meta": output.presentation_meta,
    }
    check_options(name, options)
    schema = freeze(parameter_schema_spec_to_json_schema(parameters))
    gate = Gate(schema, Body(execute, is_async_callable(execute)))
    return ToolDefinition(
        name=name,
        description=description,
        parameters=schema,
        output=attrs.evolve(output, schema=value_schema_spec_to_json_schema(output.schema)),
        execute=gate.execute(),
        project_content=project_content,
        finalize_content=finalize_content,
        timeout_ms=timeout_ms,
        is_concurrency_safe=gate.optional(is_concurrency_safe, if_invalid=False),
        needs_approval=needs_approval,
        subjects=subjects,
        hints=hints,
        present_call=gate.optional(present_call),
        present_result=gate.optional(present_result),
    )
