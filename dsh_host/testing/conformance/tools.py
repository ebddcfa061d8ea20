"""Checks on a tool that run none of its body."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, get_args

from dsh_host.contract.definitions import ToolDefinition, render_value
from dsh_host.contract.executions import ToolExecution
from dsh_host.contract.results import ToolExecutionResult, ToolExecutionSuccess, ToolResult
from dsh_host.contract.subjects import Subject
from dsh_host.dispatch.outcomes import failure
from dsh_host.registry.registration import Registration
from dsh_host.schema.validation import compile_schema
from dsh_host.testing.conformance import answers
from dsh_host.testing.conformance.judge import Judge, brief, raised
from dsh_host.testing.conformance.samples import samples
from dsh_host.values.cards import ToolCallView, ToolResultView
from dsh_host.values.content import Text
from dsh_host.values.errors import JsonSchemaError, ToolError
from dsh_host.values.frozen import JsonObject, JsonValue, freeze
from dsh_host.wire.formats import FORMATS, WireNames
from dsh_host.wire.subschemas import descendants, types_of

_FAILURE = failure("the conformance suite failed this call")
_BROKEN = sentinel("BROKEN")


def _are_subjects(found: list[object]) -> None:
    kinds = get_args(Subject.__value__)
    answers.need(all(isinstance(each, kinds) for each in found), "PathSubject, CommandSubject or TextSubject")


_CHECKS: dict[str, Callable[[Any], object]] = {
    "is_concurrency_safe": answers.boolean,
    "needs_approval": bool,
    "subjects": _are_subjects,
    "present_call": answers.card(ToolCallView),
    "render": answers.content,
    "presentation_meta": freeze,
    "present_result": answers.card(ToolResultView),
    "project_content": answers.optional_content,
    "finalize_content": answers.optional_content,
}
_MAY_REFUSE = ("needs_approval", "subjects")  # their ToolError fails the call, before policy


def valid_arguments(tool: ToolDefinition, seed: int) -> list[JsonValue]:
    registration = Registration(tool)

    def accepts(arguments: JsonValue) -> bool:
        if not (isinstance(arguments, dict) and registration.parameters.accepts(arguments)):
            return False
        try:
            (registration.body.check or bool)(arguments)
        except ToolError:
            return False
        return True

    return samples(tool.parameters, accepts, seed)


def check_schemas(tool: ToolDefinition, judge: Judge) -> None:
    judge.record("tool-schemas", tool.name, declaration_fault(tool))
    for schema in (tool.parameters, tool.output.schema):
        for fault in _examples_faults(schema):
            judge.record("tool-examples", tool.name, fault)


def declaration_fault(tool: Any) -> str | None:
    if (types := types_of(tool.parameters)) and "object" not in types:
        return f"the parameters of {tool.name} are of type {', '.join(types)}, and models send only objects"
    try:
        compile_schema(tool.parameters, "full", "parameters")
        for format in FORMATS.values():
            format.declare([tool], WireNames([tool.name]))
    except Exception as error:
        return f"{tool.name} cannot be declared: {error}"
    return None


def _examples_faults(root: JsonObject) -> Iterable[str | None]:
    shared = {key: root[key] for key in ("$defs", "definitions", "$schema") if key in root}
    for schema in descendants(root):
        examples = schema.get("examples", [])
        shown = [*examples] if isinstance(examples, list) else [examples]
        if schema.get("default") is not None:  # a null default is a common way to say "optional"
            shown.append(schema["default"])
        for value in shown:
            try:
                violations = compile_schema({**shared, **schema}, "full").violations(value, "value")
            except JsonSchemaError:  # it refers to a part of the whole that it cannot reach alone
                break
            yield f"{brief(value)} does not fit: {'; '.join(violations)}" if violations else None


class Callbacks:
    """Calls each of a tool's pure callbacks twice."""

    def __init__(self, tool: ToolDefinition, judge: Judge) -> None:
        self._tool, self._judge = tool, judge
        members = {name: getattr(tool.output, name, getattr(tool, name, None)) for name in _CHECKS}
        self._members: dict[str, Any] = {name: each for name, each in members.items() if callable(each)}
        for name, member in self._members.items():
            if member is not render_value:
                judge.expect(f"{tool.name}.{name}", "callback-is-total", "callback-is-pure")

    def check(
        self,
        arguments: Sequence[JsonValue],
        seen: Sequence[tuple[ToolExecution, ToolExecutionResult]],
        seed: int,
    ) -> None:
        """`seen` are calls to the tool that have been through the pipeline."""
        output = self._tool.output
        values = samples(output.schema, compile_schema(output.schema, output.dialect).accepts, seed)
        outcomes: list[ToolExecutionResult] = [_FAILURE]
        for at in range(max(len(arguments), len(values)) if arguments else 0):
            given = arguments[at % len(arguments)]
            for name in ("is_concurrency_safe", "needs_approval", "subjects", "present_call"):
                self._call(name, given)
            self._present(given, _FAILURE)
            if values and (success := self._success(given, values[at % len(values)])):
                outcomes.append(success)
                self._present(given, success)
        for at, (execution, result) in enumerate(seen):
            if not result.is_error:
                self._success(execution.arguments, result.value)
                self._present(execution.arguments, result)
            # Arguments that do not fit the schema can come with nothing but a failure.
            generated = outcomes[at % len(outcomes)] if execution.arguments in arguments else _FAILURE
            for name in ("project_content", "finalize_content"):
                self._call(name, execution, result)
                self._call(name, execution, generated)

    def _success(self, arguments: JsonValue, value: JsonValue) -> ToolExecutionSuccess | None:
        content, meta = (
            self._call("render", arguments, value),
            self._call("presentation_meta", arguments, value),
        )
        return None if _BROKEN in (content, meta) else ToolExecutionSuccess(value, content, freeze(meta))

    def _present(self, arguments: JsonValue, result: ToolExecutionResult) -> None:
        self._call("present_result", arguments, ToolResult(result.content, result.is_error, result.meta))
        if not result.is_error:  # policy may replace the content, and keep the meta
            self._call("present_result", arguments, ToolResult([Text("(replaced)")], False, result.meta))

    def _call(self, name: str, *inputs: Any) -> Any:
        member = self._members.get(name)
        if member is None or member is render_value:
            return member and member(*inputs)
        where = f"{self._tool.name}.{name}"
        record = partial(self._record, where, inputs)
        try:
            with self._judge.running(where):
                answer, again = (
                    list(member(*inputs)) if name == "subjects" else member(*inputs) for _ in "12"
                )
        except Exception as error:
            if not (isinstance(error, ToolError) and name in _MAY_REFUSE):
                record("callback-is-total", raised(error))
            return _BROKEN
        record("callback-is-total", fault := answers.fault_in(answer, _CHECKS[name]))
        if fault:
            return _BROKEN
        record(
            "callback-is-pure", None if answer == again else f"it gave {brief(answer)}, then {brief(again)}"
        )
        return answer

    def _record(self, where: str, inputs: tuple[Any, ...], rule: str, fault: str | None) -> None:
        shown = (brief(each.arguments if isinstance(each, ToolExecution) else each) for each in inputs)
        self._judge.record(rule, where, fault and f"{fault}, given {' and '.join(shown)}")
