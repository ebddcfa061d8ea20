"""From what the model sent to frozen, valid arguments."""

from dsh_host.contract.settings import HostSettings
from dsh_host.registry.registration import Registration
from dsh_host.values.errors import ToolArgsError, ToolError
from dsh_host.values.frozen import EMPTY_OBJECT, JsonValue, NotJsonError, freeze
from dsh_host.values.text import dump_json, parse_json
lazy from dsh_host.schema.repair import repair_arguments


class LossyArgumentsError(ToolError):
    """Arguments that were passed as a Python value have no JSON form."""

    def __init__(self, cause: NotJsonError) -> None:
        super().__init__(
            f"tool execution arguments must be losslessly JSON-serializable: {cause.describe('arguments')}",
            None if cause.from_python else "INVALID_ARGS",
        )


def is_too_long(text: str, limit: int) -> bool:
    return len(text) * 4 > limit and (len(text) > limit or len(text.encode("utf-8", "replace")) > limit)


def read_arguments(sent: object, settings: HostSettings) -> tuple[JsonValue, str]:
    """The arguments as a frozen value, and as text."""
    try:
        if isinstance(sent, str):
            _check_length(text := sent, settings.max_argument_bytes)
            value = parse_json(sent, settings.max_json_depth) if sent and not sent.isspace() else None
        else:
            value = freeze(sent, settings.max_json_depth)
            text = "" if value is None else dump_json(value)
            _check_length(text, settings.max_argument_bytes)
    except NotJsonError as error:
        raise LossyArgumentsError(error) from None
    except (ValueError, RecursionError) as error:
        raise ToolArgsError([f"not valid JSON: {error}"]) from None
    return (EMPTY_OBJECT if value is None else value), text


def _check_length(text: str, limit: int) -> None:
    if is_too_long(text, limit):
        raise ToolArgsError([f"longer than {limit} bytes (max_argument_bytes)"])


def fit_arguments(value: JsonValue, registration: Registration, settings: HostSettings) -> JsonValue:
    """`value` if the tool accepts it, else its mended form. Raises `ToolArgsError` if there is none."""
    schema = registration.parameters
    if not schema.accepts(value):
        mended = (
            repair_arguments(schema, value, settings.max_json_depth) if settings.repair_arguments else None
        )
        if mended is None:
            raise ToolArgsError(schema.violations(value, ""))
        value = mended
    if registration.body.check is not None:
        registration.body.check(value)
    return value
