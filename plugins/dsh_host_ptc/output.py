"""What a program prints and returns, within one budget, and how the model is shown it."""

import json
from typing import Never

from dsh_host import JsonValue, Text
from dsh_host_ptc.errors import RunFailure

_INDENTED_LEVELS = 5


def _not_json(value: object) -> Never:
    # An instance of a class of the program's own arrives as a proxy, which knows that class's name.
    raise TypeError(f"it holds a {getattr(value, 'name', type(value).__name__)}")


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_not_json)


class Output:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._room = limit
        self._printed = bytearray()

    @property
    def printed(self) -> str:
        return self._printed.decode(errors="ignore").removesuffix("\n")

    def print(self, text: str) -> bool:
        """Keep as much as fits. Returns whether all did."""
        data = text.encode()
        self._printed += data[: max(self._room, 0)]
        self._room -= len(data)
        return self._room >= 0

    def value(self, returned: object) -> dict[str, JsonValue]:
        """The value of `run_code`, once the program has returned."""
        value: dict[str, JsonValue] = {"logs": self.printed.split("\n") if self._printed else []}
        if returned is not None:
            value["result"] = self._as_json(returned)
        return value

    def _as_json(self, returned: object) -> JsonValue:
        # Piece by piece, since a small value whose parts are shared can spell out to any size.
        pieces = []
        try:
            for piece in _ENCODER.iterencode(returned):
                self._room -= len(piece.encode())
                self.check_room()
                pieces.append(piece)
            return json.loads("".join(pieces))
        except (TypeError, ValueError, RecursionError) as error:
            raise RunFailure("invalid-output", f"the returned value is not JSON: {error}") from None

    def check_room(self) -> None:
        if self._room < 0:
            raise RunFailure(
                "output-limit", f"printed and returned more than {self._limit} bytes (max_output_bytes)"
            )


def render(arguments: JsonValue, value: JsonValue) -> list[Text]:
    parts = list(value["logs"])
    if "result" in value:
        result = value["result"]
        parts.append(result if isinstance(result, str) else _indented(result, 0))
    return [Text("\n".join(parts) or "(run_code completed with no output)")]


def _indented(value: JsonValue, level: int) -> str:
    if level == _INDENTED_LEVELS or not (value and isinstance(value, (dict, list))):
        return _ENCODER.encode(value)
    if isinstance(value, dict):
        brackets = "{}"
        members = [f"{_ENCODER.encode(key)}: {_indented(each, level + 1)}" for key, each in value.items()]
    else:
        brackets, members = "[]", [_indented(each, level + 1) for each in value]
    margin = "\n" + "  " * level
    return f"{brackets[0]}{margin}  {f',{margin}  '.join(members)}{margin}{brackets[1]}"
