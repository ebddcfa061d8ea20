"""Read-only JSON, as `dict` and `list` subclasses that every library accepts."""

from collections.abc import Iterable, Mapping
from itertools import chain
from math import isfinite
from typing import Any, Never

type JsonValue = Any
"""None, a bool, a string, a finite number, or a list or string-keyed dict of these."""

type JsonObject = Mapping[str, Any]

DEFAULT_MAX_DEPTH = 128


def _refuse(self: object, *args: object, **kwargs: object) -> Never:
    raise TypeError("this value is read-only: change a copy, made with copy.deepcopy(value)")


class ReadOnlyList[T](list[T]):
    """A list of anything, whose mutators raise."""

    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        # Whoever copies or pickles a value wants one of their own.
        return list, (list(self),)


class FrozenList(ReadOnlyList[Any]):
    """A JSON array. `freeze` trusts this type, so build one only from frozen members."""

    __slots__ = ()


class FrozenDict(dict[str, Any]):
    """A JSON object. `freeze` trusts this type, so build one only from frozen members."""

    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


NO_ITEMS: ReadOnlyList[Any] = ReadOnlyList()
EMPTY_OBJECT = FrozenDict()


def path_text(path: Iterable[str | int]) -> str:
    """Such as `.rows[0].day`."""
    return "".join(f"[{step}]" if type(step) is int else f".{step}" for step in path)


class NotJsonError(ValueError):
    """Some part of a value has no exact JSON form."""

    def __init__(self, problem: str, *, from_python: bool = False) -> None:
        super().__init__(problem)
        self.problem = problem
        self.from_python = from_python
        """Whether only Python code, and no JSON parser, can have produced the fault."""
        self.path: list[str | int] = []

    def describe(self, root: str) -> str:
        """The fault with its place, such as `"value.rows[0]" is a set`."""
        steps = path_text(self.path[:16])
        return f'"{root}{steps}{"..." if len(self.path) > 16 else ""}" {self.problem}'

    def __str__(self) -> str:
        return self.describe("value")


_ALREADY_FROZEN = frozenset({str, int, bool, type(None), FrozenDict, FrozenList})
_FLAT = _ALREADY_FROZEN | {float}
_BULK_LENGTH = 8


def freeze(value: object, max_depth: int = DEFAULT_MAX_DEPTH) -> JsonValue:
    """A read-only copy that shares nothing mutable with `value`. Raises `NotJsonError`."""
    if type(value) in _ALREADY_FROZEN:
        return value
    return _freeze(value, max_depth, max_depth)


def _freeze(value: object, room: int, limit: int) -> JsonValue:
    if isinstance(value, dict):
        copy: Any = FrozenDict(value)
        members, replace = copy.items(), dict.__setitem__
        for key in copy:
            if type(key) is not str:
                return _freeze(_with_plain_keys(value), room, limit)
    elif isinstance(value, (list, tuple)):
        copy = FrozenList(value)
        if len(copy) > _BULK_LENGTH and room > 1 and (frozen := _in_bulk(copy)):
            return frozen
        members, replace = enumerate(copy), list.__setitem__  # type: ignore[assignment]
    elif isinstance(value, frozendict):
        return _freeze(dict(value), room, limit)
    else:
        return _scalar(value)
    if not room:
        raise NotJsonError(f"is circular, or nested more than {limit} deep (max_json_depth)")
    try:
        for place, member in members:
            kind = type(member)
            if kind not in _ALREADY_FROZEN and not (kind is float and isfinite(member)):
                replace(copy, place, _freeze(member, room - 1, limit))
    except NotJsonError as error:
        error.path.insert(0, place)
        raise
    return copy


def _in_bulk(rows: FrozenList) -> FrozenList | None:
    """A list of scalars, or of flat records, with no call for each member. None for any other."""
    values: list[Any] = rows
    if (kinds := set(map(type, rows))) == {dict}:
        if not _FLAT.issuperset(map(type, rows[0].values())):
            return None
        rows = FrozenList(map(FrozenDict, rows))
        if not {str}.issuperset(map(type, chain.from_iterable(rows))):
            return None
        values = list(chain.from_iterable(map(dict.values, rows)))
        kinds = set(map(type, values))
    if float in kinds and not isfinite(sum([each for each in values if type(each) is float])):
        return None
    return rows if kinds <= _FLAT else None


def _with_plain_keys(value: dict[Any, Any]) -> dict[str, Any]:
    for key in value:
        if not isinstance(key, str):
            raise NotJsonError(f"has a key of type {type(key).__name__}, not a string", from_python=True)
    return {str.__str__(key): member for key, member in value.items()}


def _scalar(value: object) -> JsonValue:
    # Members of StrEnum and IntEnum are the string or number that they stand for.
    if isinstance(value, float):
        if not isfinite(value):
            raise NotJsonError(f"is {float(value)}, a float that JSON cannot hold")
        return float(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    raise NotJsonError(f"has the type {type(value).__name__}, which is not JSON", from_python=True)


def thaw(value: JsonValue) -> JsonValue:
    """A mutable deep copy of a JSON value."""
    if isinstance(value, dict):
        return {key: thaw(member) for key, member in value.items()}
    if isinstance(value, list):
        return [thaw(member) for member in value]
    return value
