"""Lists, sets, tuples and mappings."""

from collections import OrderedDict, abc, deque
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, Tuple, get_args  # noqa: UP035

from dsh_host.schema.hints.errors import HintError, ShapeError
from dsh_host.schema.hints.node import Convert, Node, all_ready
from dsh_host.schema.hints.scalars import ANY, PLAIN
from dsh_host.schema.hints.scope import Scope
lazy from dsh_host.values.converter import in_order

# What the body gets for each type that it may declare.
_ARRAYS: dict[type, type] = {
    **{kind: kind for kind in (list, tuple, set, frozenset, deque)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
}
_MAPPINGS: dict[type, type] = {
    **{kind: kind for kind in (dict, OrderedDict, frozendict)},
    **dict.fromkeys((abc.Mapping, abc.MutableMapping), dict),
}
_ARRAY, _OBJECT = frozenset({list}), frozenset({dict})


def container_node(hint: Any, kind: type, scope: Scope) -> Node | None:
    """None if `kind` is no container."""
    arguments = get_args(hint)
    if getattr(hint, "__unpacked__", False):
        raise HintError(f"{hint!r} has no JSON form")
    if kind in _MAPPINGS:
        if len(arguments) not in (0, 2):
            raise HintError(f"{hint!r} needs a type for its keys and one for its values")
        key, member = map(scope.node, arguments or (str, Any))
        return _mapping(kind, _key(key), member)
    if kind is tuple and hint not in (tuple, Tuple) and ... not in arguments:  # noqa: UP006
        return _fixed_tuple([scope.node(argument) for argument in arguments])
    if kind in _ARRAYS:
        return _array(kind, scope.node(arguments[0]) if arguments else ANY)
    return None


def _converted(converts: Iterable[Convert], members: Iterable[Any]) -> list[Any]:
    done: list[Any] = []
    try:
        for convert, member in zip(converts, members, strict=False):
            done.append(convert(member))
    except ShapeError as error:
        raise error.at(len(done)) from error.__cause__
    return done


def _array(kind: type, item: Node) -> Node:
    make = _ARRAYS[kind]
    unique = make in (set, frozenset)
    schema = {"type": "array", "items": item.schema, **({"uniqueItems": True} if unique else {})}
    owns: tuple[Any, ...] = (abc.Set if unique else kind, list, tuple)

    def load(members: Any) -> Any:
        if item.load and not (item.ready and all_ready(item.ready, members)):
            members = (item.load_many and item.load_many(members)) or _converted(repeat(item.load), members)
        try:
            return make(members)
        except TypeError as error:
            raise ShapeError.caused_by(error, "cannot be a set") from error

    def dump(value: Any) -> Any:
        if not isinstance(value, owns) or isinstance(value, (str, bytes, bytearray, abc.Mapping)):
            return value
        members = _converted(repeat(item.dump), value) if item.dump else list(value)
        return in_order(members) if isinstance(value, abc.Set) else members

    as_it_is = kind in (list, tuple) and not item.dump
    can_fail = item.can_fail or (unique and not item.kinds.isdisjoint((list, dict)))
    return Node(schema, _ARRAY, owns, load, None if as_it_is else dump, can_fail)


def _fixed_tuple(items: Sequence[Node]) -> Node:
    schema: dict[str, Any] = {"type": "array", "minItems": len(items), "maxItems": len(items)}
    if items:
        schema["prefixItems"] = [item.schema for item in items]
    loads, dumps = [item.loaded for item in items], [item.dumped for item in items]

    def dump(value: Any) -> Any:
        fits = isinstance(value, (list, tuple)) and len(value) == len(items)
        return _converted(dumps, value) if fits else value

    return Node(
        schema,
        _ARRAY,
        (tuple, list),
        lambda members: tuple(_converted(loads, members)),
        dump if any(item.dump for item in items) else None,
        any(item.can_fail for item in items),
    )


def _key(node: Node) -> Node:
    """The keys of a JSON object are text, whatever they stand for."""
    if node is ANY:
        return PLAIN[str]
    if node.schema == PLAIN[int].schema:
        schema = {"type": "string", "pattern": "^(0|-?[1-9][0-9]{0,999})$"}
        return Node(schema, frozenset({str}), (int,), int, lambda key: str(key) if type(key) is int else key)
    if str not in node.kinds:
        raise HintError("the keys of a mapping must be strings, integers, or a type that travels as text")
    return node


def _mapping(kind: type, key: Node, member: Node) -> Node:
    make = _MAPPINGS[kind]
    schema: dict[str, Any] = {"type": "object", "additionalProperties": member.schema or True}
    if key is not PLAIN[str]:
        schema["propertyNames"] = key.schema
    load_all, dump_all = _entries(key.loaded, member.loaded), _entries(key.dumped, member.dumped)

    def load(value: Any) -> Any:
        return make(load_all(value) if key.load or member.load else value)

    def dump(value: Any) -> Any:
        return dump_all(value) if isinstance(value, (dict, kind)) else value

    as_it_is = not (key.dump or member.dump or make is not kind)
    return Node(
        schema, _OBJECT, (dict, kind), load, None if as_it_is else dump, key.can_fail or member.can_fail
    )


def _entries(convert_key: Convert, convert_member: Convert) -> Callable[[Any], dict[Any, Any]]:
    def convert(value: abc.Mapping[Any, Any]) -> dict[Any, Any]:
        done = {}
        try:
            for key, member in value.items():
                done[convert_key(key)] = convert_member(member)
        except ShapeError as error:
            raise error.at(str(key)) from error.__cause__
        return done

    return convert
