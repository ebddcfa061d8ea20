"""From the settings to a redactor. A secret that cannot be protected stops start-up."""

import os
import re
from collections.abc import Iterator

from dsh_host import ConfigError, PluginContext, did_you_mean
from dsh_host_redact.redactor import Redactor
from dsh_host_redact.settings import RedactSettings
from dsh_host_redact.spellings import spellings


def set_up(context: PluginContext) -> None:
    settings = context.settings(RedactSettings)
    literals = {each for secret in _secrets(context, settings) for each in spellings(secret)}
    patterns = list(_patterns(context, settings))
    if literals or patterns:
        redactor = Redactor(literals, patterns, settings.replacement)
        context.tools.redact(redactor.redact, hold=redactor.hold)


def _secrets(context: PluginContext, settings: RedactSettings) -> Iterator[str]:
    for key, names in (("env", settings.env), ("optional_env", settings.optional_env)):
        for index, name in enumerate(names):
            value = os.environ.get(name, "").strip()
            if problem := _problem(name, value, settings, required=key == "env"):
                raise _error(context, f"{key}[{index}]", problem)
            # A tool may give a key of many lines as a list, or with a number before each line.
            pieces = (value, *map(str.strip, value.splitlines()))
            yield from (piece for piece in pieces if len(piece) >= settings.min_length)


def _problem(name: str, value: str, settings: RedactSettings, *, required: bool) -> str | None:
    if not value:
        if name.startswith("$") or (name and name in os.environ.values()):
            return f'is "{name}": give the name of the variable alone, not a reference to it or its value'
        if not required:
            return None
        near = did_you_mean(name, os.environ.keys() - {name})
        return f'names "{name}", which is unset or empty: {near or "set it, or list it in optional_env"}'
    if len(value) < settings.min_length:
        return (
            f'names "{name}", whose value is shorter than min_length ({settings.min_length}): '
            "replacing it would damage ordinary text, so use a longer secret or lower min_length"
        )
    if value in settings.replacement:
        return f'names "{name}", whose value is part of the replacement: choose another replacement'
    return None


def _patterns(context: PluginContext, settings: RedactSettings) -> Iterator[re.Pattern[str]]:
    for index, pattern in enumerate(settings.patterns):
        if "\b" in pattern:
            problem = "holds a backspace, which is what \\b means in double quotes: use single quotes"
            raise _error(context, f"patterns[{index}]", problem)
        try:
            yield re.compile(pattern)
        except (re.PatternError, OverflowError) as error:
            problem = f"is not a regular expression: {error}; put \\ before a character meant as itself"
            raise _error(context, f"patterns[{index}]", problem) from None


def _error(context: PluginContext, key: str, problem: str) -> ConfigError:
    return ConfigError(f"{context.config_path or 'config'}: plugins.{context.name}.{key} {problem}")
