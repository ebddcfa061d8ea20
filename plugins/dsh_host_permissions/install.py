"""From the settings to listeners, with a word about each rule that cannot work."""

import json
from collections.abc import Sequence
from functools import partial

from dsh_host import ConfigError, PluginContext, ToolDefinition, did_you_mean
from dsh_host_permissions.hiding import Hider
from dsh_host_permissions.policy import Restrictions, allows
from dsh_host_permissions.rules import Rule, declared_arguments
from dsh_host_permissions.settings import PermissionsSettings
from dsh_host_permissions.syntax import RuleError


async def set_up(context: PluginContext) -> None:
    settings = context.settings(PermissionsSettings)
    allow, ask, deny = (_read(context, key, getattr(settings, key)) for key in ("allow", "ask", "deny"))
    if allow:
        context.tools.waive_approval(partial(allows, allow))
    if deny or ask:
        restrictions = Restrictions(deny, ask, Hider(deny, context.tools), context.tools)
        if deny:
            context.tools.guard(restrictions.denial)
        if restrictions.hider.rules:
            context.tools.hide_paths(restrictions.hider.hides)
        await context.use(restrictions)


def _read(context: PluginContext, key: str, texts: Sequence[str]) -> list[Rule]:
    rules = []
    for index, text in enumerate(texts):
        where = f"plugins.{context.name}.{key}[{index}] = {json.dumps(text, ensure_ascii=False)}"
        try:
            rule = Rule(text, any_case=key != "allow")
        except RuleError as error:
            raise ConfigError(f"{context.config_path or 'config'}: {where} is malformed: {error}") from None
        rules.append(rule)
        context.on_ready(partial(_report_if_idle, context, where, rule))
    return rules


def _report_if_idle(context: PluginContext, where: str, rule: Rule) -> None:
    tools = context.tools.definitions()
    if named := [tool for tool in tools if rule.applies_to(tool.name)]:
        if problem := _misfit(rule, named):
            context.report(f"{where} {problem}")
        return
    # An executor declares tools of its own, such as `run_code`.
    known = {tool.name for tool in tools} | {each.name for each in context.tools.describe().schemas}
    if not any(map(rule.applies_to, known)):
        hint = did_you_mean(rule.name, sorted(known)) or "it applies if one is added later"
        context.report(f"{where} names no known tool: {hint}")


def _misfit(rule: Rule, tools: Sequence[ToolDefinition]) -> str | None:
    arguments = sorted({name for tool in tools for name in declared_arguments(tool)})
    if rule.is_bare or rule.argument in arguments:
        return None
    if rule.argument is not None and (hint := did_you_mean(rule.argument, arguments)):
        return f"names no argument of the tool: {hint}"
    if any(tool.subjects for tool in tools):
        return None
    advice = f'write "{rule.name}(argument=pattern)" with one of: {", ".join(arguments) or "(none)"}'
    return f"cannot match, as the tool declares no subjects: {advice}"
