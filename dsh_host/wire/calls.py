"""Mending a call's id, name and arguments so that its provider takes it back.

Each call is read from its mended form, so a stored turn always gives the same calls again. Only a Gemini
call can stay without an id, and then it gets a new one each time.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
lazy import secrets

from dsh_host.values.text import parse_json, well_formed
from dsh_host.wire.names import respelled
from dsh_host.wire.plain import Record, plain

MISSING_NAME = "_missing_tool_name_"
_UNPARSED = "_unparsed_arguments"
_REPLAYABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def new_call_id() -> str:
    """Random, so that no late answer to an approval can name a call of another turn."""
    return f"call_{secrets.token_hex(12)}"


def give_unique_ids(entries: Sequence[Record], key: str) -> bool:
    """Replace each missing, empty or repeated id, and say whether there was one."""
    seen = set()
    changed = False
    for entry in entries:
        given = entry.get(key)
        if type(given) is str and given and given not in seen:
            seen.add(given)
        else:
            entry[key] = new_call_id()
            changed = True
    return changed


def replayable_name(name: object) -> str:
    """A called name that may appear in a conversation. A tool's own name becomes its wire name."""
    if type(name) is not str or not name:
        return MISSING_NAME
    return name if _REPLAYABLE_NAME.fullmatch(name) else respelled(name)


def arguments_as_text(arguments: object) -> str:
    """The arguments for a format that carries them as JSON text."""
    if isinstance(arguments, str):
        return well_formed(arguments)
    if arguments is None:
        return "{}"
    try:
        return well_formed(json.dumps(arguments, ensure_ascii=False, separators=(",", ":")))
    except (TypeError, ValueError, RecursionError) as error:
        return f"<{error}>"  # not JSON either, so this call alone fails


def arguments_as_object(arguments: object) -> Record:
    """The arguments for a format that carries them as an object.

    What is not an object is wrapped as text: put `{}` in its place, and the tool might run.
    """
    if arguments is None or (isinstance(arguments, str) and not arguments.strip()):
        return {}
    with suppress(ValueError):
        parsed = plain(parse_json(arguments) if isinstance(arguments, str) else arguments)
        if type(parsed) is dict:
            return parsed
    return {_UNPARSED: arguments_as_text(arguments)}


def unwrapped(arguments: Record) -> object:
    """What the model sent, given the result of `arguments_as_object`."""
    text = arguments.get(_UNPARSED)
    return text if type(text) is str and len(arguments) == 1 else arguments
