"""Python types as schemas, and their values to and from JSON."""

import enum
import json
import math
import typing
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, NewType, NotRequired, Required, TypedDict
from uuid import UUID

import annotated_types as at
import attrs
import jsonschema
import pydantic
import pytest

from dsh_host import Image, Text
from dsh_host.schema.hints import HintError, ShapeError, shape_of
from dsh_host.schema.validation import compile_schema, violations_of_any
from dsh_host.values.frozen import freeze

DAY, DAY_TEXT = date(2030, 1, 2), "2030-01-02"
ID_TEXT = "12345678-1234-5678-1234-567812345678"


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Row(TypedDict):
    id: int
    score: float
    day: NotRequired[date]


class Patch(TypedDict, total=False):
    id: Required[int]
    name: str


class Tagged(TypedDict, extra_items=date):
    id: int


@dataclass
class Cat:
    lives: int
    kind: Literal["cat"] = "cat"


@dataclass
class Dog:
    lives: int
    kind: Literal["dog"] = "dog"


@dataclass
class Kitten(Cat):
    born: date = DAY


@attrs.frozen
class Span:
    start: date
    days: int = attrs.field(default=1, validator=attrs.validators.gt(0))


class Point(NamedTuple):
    x: float
    y: float = 0


@dataclass
class Box[T]:
    item: T


@dataclass
class DayBox(Box[date]):
    label: str


@dataclass
class Tree[T]:
    value: T
    children: list[Tree[T]]
    twin: Tree[T] | None = None


class Page[T](TypedDict):
    items: list[T]


class DayPage(Page[date]):
    total: int


class User(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)

    user_name: str = pydantic.Field(alias="userName")
    joined: date

    @pydantic.field_validator("user_name")
    @classmethod
    def lower(cls, name):
        if name == "root":
            raise ValueError("that name is reserved")
        return name.lower()


class Thread(pydantic.BaseModel):
    replies: list[Thread]


class Circle(pydantic.BaseModel):
    shape: Literal["circle"]


class Square(pydantic.BaseModel):
    shape: Literal["square"]


class Drawing(pydantic.BaseModel):
    figure: Circle | Square = pydantic.Field(discriminator="shape")


class Envelope[T](pydantic.BaseModel):
    body: T


@dataclass
class Wrapped[T]:
    envelope: Envelope[T]


type Nested = date | list[Nested]
type Pair[T] = tuple[T, T]
UserId = NewType("UserId", int)
ANN = {"userName": "ann", "joined": DAY_TEXT}

ROUND_TRIPS = [
    (None, None, None),
    (bool, True, True),
    (int, 2**70, 2**70),
    (Any, {"a": [1]}, {"a": [1]}),
    (Literal["a", 1, None], 1, 1),
    (Literal[True, 1], True, True),
    (Literal[Colour.RED], "red", Colour.RED),
    (Colour, "blue", Colour.BLUE),
    (Level, 2, Level.HIGH),
    (date, DAY_TEXT, DAY),
    (datetime, "2030-01-02T03:04:00+00:00", datetime(2030, 1, 2, 3, 4, tzinfo=UTC)),
    (time, "03:04:00", time(3, 4)),
    (UUID, ID_TEXT, UUID(ID_TEXT)),
    (Path, "a.txt", Path("a.txt")),
    (Decimal, "1.10", Decimal("1.10")),
    (UserId, 3, 3),
    (date | None, None, None),
    (date | None, DAY_TEXT, DAY),
    (date | str, "soon", "soon"),
    (date | datetime, "2030-01-02T03:04:00", datetime(2030, 1, 2, 3, 4)),
    (float | int, 1, 1),
    (int | float, 1.0, 1.0),
    (Colour | Path, "x", Path("x")),
    (Cat | Dog, {"lives": 1, "kind": "dog"}, Dog(1)),
    (Cat | Kitten, {"lives": 9, "kind": "cat", "born": DAY_TEXT}, Kitten(9)),
    (Patch | Row, {"id": 1, "score": 0.5, "day": DAY_TEXT}, {"id": 1, "score": 0.5, "day": DAY}),
    (list[int] | list[date], [DAY_TEXT], [DAY]),
    (list, [[1]], [[1]]),
    (Sequence[date], [DAY_TEXT], [DAY]),
    (deque[int], [1], deque([1])),
    (tuple[int, ...], [1, 2], (1, 2)),
    (tuple[str, date], ["a", DAY_TEXT], ("a", DAY)),
    (tuple[()], [], ()),
    (set[int], [1, 8], {1, 8}),
    (frozenset[Colour], ["red"], frozenset({Colour.RED})),
    (dict, {"a": {}}, {"a": {}}),
    (Mapping[str, date], {"a": DAY_TEXT}, {"a": DAY}),
    (OrderedDict[str, int], {"a": 1}, OrderedDict(a=1)),
    (dict[int, str], {"-1": "a"}, {-1: "a"}),
    (dict[Colour, int], {"red": 1}, {Colour.RED: 1}),
    (dict[date, int], {DAY_TEXT: 1}, {DAY: 1}),
    (Patch, {"id": 1}, {"id": 1}),
    (Tagged, {"id": 1, "due": DAY_TEXT}, {"id": 1, "due": DAY}),
    (Span, {"start": DAY_TEXT, "days": 2}, Span(DAY, 2)),
    (Point, {"x": 1.5, "y": 2.5}, Point(1.5, 2.5)),
    (Box[Box[date]], {"item": {"item": DAY_TEXT}}, Box(Box(DAY))),
    (Box, {"item": [1]}, Box([1])),
    (DayBox, {"item": DAY_TEXT, "label": "a"}, DayBox(DAY, "a")),
    (DayPage, {"items": [DAY_TEXT], "total": 1}, {"items": [DAY], "total": 1}),
    (
        Tree[date],
        {"value": DAY_TEXT, "children": [], "twin": {"value": DAY_TEXT, "children": [], "twin": None}},
        Tree(DAY, [], Tree(DAY, [])),
    ),
    (Nested, [[DAY_TEXT], DAY_TEXT], [[DAY], DAY]),
    (Pair[date], [DAY_TEXT, DAY_TEXT], (DAY, DAY)),
    (dict[str, list[User]], {"a": [ANN]}, {"a": [User(userName="ann", joined=DAY)]}),
    (Cat | User | None, ANN, User(userName="ann", joined=DAY)),
    (list[Thread], [{"replies": [{"replies": []}]}], [Thread(replies=[Thread(replies=[])])]),
    (Drawing, {"figure": {"shape": "square"}}, Drawing(figure=Square(shape="square"))),
    (pydantic.HttpUrl, "https://example.com/", pydantic.HttpUrl("https://example.com/")),
    (pydantic.PastDate | None, "2000-01-02", date(2000, 1, 2)),
    (pydantic.JsonValue, {"a": [1]}, {"a": [1]}),
    (Image, {"type": "image", "data": "AA==", "mediaType": "image/png"}, Image(b"\0", "image/png")),
]


def faults(shape, value):
    return violations_of_any(compile_schema(shape.schema, "full"), value, "value")


def load(hint, value):
    shape = shape_of(hint)
    assert faults(shape, value) == []
    return shape.load(freeze(value))


def is_refused_as_output(hint, value):
    shape = shape_of(hint, "output")
    try:
        return bool(faults(shape, shape.dump(value)))
    except ShapeError:
        return True


@pytest.mark.parametrize(("hint", "sent", "python"), ROUND_TRIPS, ids=lambda each: str(each)[:40])
def test_a_value_loads_as_its_declared_type_and_dumps_back(hint, sent, python):
    loaded = load(hint, sent)
    assert loaded == python
    assert repr(loaded) == repr(python)
    assert type(loaded) is type(python)
    output = shape_of(hint, "output")
    assert json.dumps(output.dump(python)) == json.dumps(sent)
    assert faults(output, sent) == []
    for schema in (shape_of(hint).schema, output.schema):
        jsonschema.validate(sent, schema, jsonschema.Draft202012Validator)


@pytest.mark.parametrize(
    ("hint", "sent", "python"),
    [
        (float, 1, 1.0),
        (int, 1.0, 1),
        (float, 10**400, 10**400),
        (Level, 1.0, Level.LOW),
        (Literal[1, 2], 2.0, 2),
        (Decimal, 0.1, Decimal("0.1")),
        (float | None, 1, 1.0),
        (list[float], [1, 2.5], [1.0, 2.5]),
        (Row, {"id": 1.0, "score": 2}, {"id": 1, "score": 2.0}),
        (list[float | None], [None, 1], [None, 1.0]),
        (list[Patch], [{"id": 1}, {"id": 2.0}], [{"id": 1}, {"id": 2}]),
        (Point, {"x": 1}, Point(1.0, 0)),
    ],
)
def test_numbers_take_the_declared_type(hint, sent, python):
    assert repr(load(hint, sent)) == repr(python)


@pytest.mark.parametrize("hint", [Any, dict, dict[str, list[Patch]], Mapping[str, Sequence[dict[str, int]]]])
def test_loaded_containers_are_mutable_at_every_depth(hint):
    loaded = load(hint, {"a": [{"id": 1}]})
    assert [type(loaded), type(loaded["a"]), type(loaded["a"][0])] == [dict, list, dict]


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (int, True),
        (Colour, "green"),
        (Patch, {"name": "a"}),
        (Patch, {"id": 1, "nmae": "a"}),
        (Cat, {"lives": 1, "extra": 1}),
        (tuple[int, str], [1]),
        (tuple[int, str], [1, 2]),
        (set[int], [1, 1]),
        (dict[int, str], {"01": "a"}),
        (dict[Colour, int], {"green": 1}),
        (Tree[int], {"value": 1, "children": [{"value": "a", "children": []}]}),
        (Annotated[int, {"minimum": 1}], 0),
        (Annotated[int, {"minimum": 1}] | None, 0),
        (Annotated[int | None, at.Interval(gt=0, le=5)], 6),
        (Annotated[str, at.MaxLen(1)], "ab"),
        (Annotated[list[int], at.Len(1, 2)], []),
        (Annotated[float, pydantic.Field(multiple_of=0.5)], 0.7),
        (Annotated[str, pydantic.Field(pattern="^a")], "b"),
        (pydantic.PositiveInt, 0),
        (pydantic.conlist(int, max_length=1), [1, 2]),
    ],
)
def test_the_schema_refuses_what_the_hint_does(hint, sent):
    assert faults(shape_of(hint), sent)


@pytest.mark.parametrize(
    ("hint", "sent", "message"),
    [
        (list[Row], [{"id": 1, "score": 1, "day": "2030-13-01"}], r'"\[0\].day" is not a valid date: month'),
        (dict[str, UUID], {"a": "x"}, '"a" is not a valid uuid'),
        (Decimal, "NaN", "not finite"),
        (Decimal, "ten", "not a number"),
        (Box[Span], {"item": {"start": DAY_TEXT, "days": 0}}, "\"item.days\" is invalid: 'days' must be > 0"),
        (list[User], [ANN | {"userName": "root"}], r'"\[0\].userName" is invalid: that name is reserved'),
        (set[Cat], [{"lives": 1}], "cannot be a set"),
        (date | UUID, "x", "not a valid date.*not a valid uuid"),
        (Annotated[Decimal, pydantic.Field(gt=0)], "-1", "greater than 0"),
    ],
)
def test_what_fits_the_schema_but_cannot_be_loaded_is_named_by_its_path(hint, sent, message):
    with pytest.raises(ShapeError, match=message):
        load(hint, sent)


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (int, "5"),
        (int, 1.9),
        (str, Path("a")),
        (float | None, math.nan),
        (Any, {"a": DAY, "b": math.nan}),
        (date, "soon"),
        (date | None, "soon"),
        (date, datetime(2030, 1, 2)),
        (Decimal, Decimal("NaN")),
        (Colour, Level.LOW),
        (list[str], "abc"),
        (Sequence[str], "abc"),
        (list[date], {DAY: 1}),
        (list[int], {1}),
        (tuple[date, date], (DAY,)),
        (Row, {"id": "1", "score": 1.0}),
        (Row, {"id": 1, "score": 1.0, "secret": "x"}),
        (Cat, Cat("9")),
        (Cat, Dog(1)),
        (Box[str], Box(DAY)),
        (User, User.model_construct(userName=DAY, joined=DAY)),
        (model := pydantic.create_model("Mean", mean=(float | None, ...)), model(mean=math.nan)),
        (model := pydantic.create_model("Loose", mean=(Any, ...)), model(mean=math.nan)),
        (Any, Text("a")),
    ],
)
def test_dumping_never_makes_a_wrong_value_right(hint, value):
    assert is_refused_as_output(hint, value)


def test_with_no_hint_each_value_is_dumped_by_its_own_type():
    value = {
        "rows": (Kitten(1), Span(DAY), User(userName="ann", joined=DAY)),
        DAY: MappingProxyType({Colour.RED: {"b", "a"}}),
        "rest": [UUID(ID_TEXT), Path("a"), Decimal("1.0"), Level.LOW],
    }
    assert shape_of(Any, "output").dump(value) == {
        "rows": [{"lives": 1, "kind": "cat", "born": DAY_TEXT}, {"start": DAY_TEXT, "days": 1}, ANN],
        DAY_TEXT: {"red": ["a", "b"]},
        "rest": [ID_TEXT, "a", "1.0", 1],
    }


def test_a_generator_is_a_valid_iterable():
    assert shape_of(Iterable[date], "output").dump(day for day in [DAY]) == [DAY_TEXT]


@pytest.mark.parametrize("hint", [Tree[int], Any])
def test_a_circular_value_is_refused(hint):
    tree = Tree(1, [])
    tree.children.append(tree)
    with pytest.raises(ShapeError, match="circular"):
        shape_of(hint, "output").dump(tree)


def test_an_attrs_class_is_a_closed_object_with_its_defaults_and_descriptions():
    @attrs.frozen
    class Settings:
        """How to connect.

        Attributes:
            root: Where files are.
        """

        token: Annotated[str, "The key."]
        root: Path = Path(".")
        tags: list[str] = attrs.Factory(list)
        cache: dict = attrs.field(init=False, factory=dict)

    assert shape_of(Settings).schema == {
        "type": "object",
        "description": "How to connect.",
        "properties": {
            "token": {"type": "string", "description": "The key."},
            "root": {"type": "string", "format": "path", "description": "Where files are.", "default": "."},
            "tags": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["token"],
        "additionalProperties": False,
    }


def test_attrs_converters_and_validators_run_and_a_refusal_names_its_field():
    def words(text: str) -> tuple[str, ...]:
        if not text:
            raise ValueError("it is empty")
        return tuple(text.split())

    @attrs.define
    class Settings:
        command: tuple[str, ...] = attrs.field(converter=words)
        _converter: str = attrs.field(default="A", converter=str.lower)
        port: int = attrs.field(default=1)

        @port.validator
        def _even_or_one(self, field, port):
            if port > 1 and port % 2:
                raise ValueError("it is odd")

    assert load(Settings, {"command": "a b", "converter": "B"}) == Settings("a b", "b")
    with pytest.raises(ShapeError, match='"command" is invalid: it is empty'):
        load(Settings, {"command": ""})
    with pytest.raises(ShapeError, match=r'"servers\.git\.port" is invalid: it is odd'):
        load(dict[str, dict[str, Settings]], {"servers": {"git": {"command": "a", "port": 3}}})


def test_a_dataclass_takes_what_its_constructor_does_and_gives_what_it_stores():
    @dataclass
    class Login:
        limit: ClassVar[int] = 3
        password: InitVar[str]
        length: int = field(init=False)

        def __post_init__(self, password):
            self.length = len(password)

    assert shape_of(Login, "output").dump(load(Login, {"password": "abc"})) == {"length": 3}
    assert list(shape_of(Login).schema["properties"]) == ["password"]


def test_classes_of_one_name_keep_their_own_definitions():
    def recursive(base, leaf):
        class Item(base):
            value: leaf
            more: list[Item]

        return Item

    def model(leaf):
        return pydantic.create_model("Outer", inner=(pydantic.create_model("Item", value=(leaf, ...)), ...))

    shape = shape_of(tuple[recursive(TypedDict, int), model(int), model(str), recursive(TypedDict, str)])

    def sent(*leaves):
        a, b, c, d = ({"value": leaf} for leaf in leaves)
        return [a | {"more": [a | {"more": []}]}, {"inner": b}, {"inner": c}, d | {"more": []}]

    assert faults(shape, sent(1, 1, "a", "a")) == []
    assert len(faults(shape, sent("a", "a", 1, 1))) == 5


def test_pydantic_runs_the_validators_that_annotate_a_plain_type():
    hint = Annotated[str, "A word.", pydantic.AfterValidator(str.upper)]
    assert shape_of(hint).schema == {"type": "string", "description": "A word."}
    assert load(hint, "a") == "A"
    assert load(Annotated[str, pydantic.StringConstraints(strip_whitespace=True)], " a ") == "a"


def test_metadata_for_other_tools_is_passed_over():
    assert shape_of(Annotated[int, object(), at.Unit("m")]).schema == {"type": "integer"}


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (bytes, "bytes has no JSON form"),
        (Callable[[], int], "Callable has no JSON form"),
        (type[int], "type has no JSON form"),
        (typing.Never, "has no JSON form"),
        (Box[complex], "complex has no JSON form"),
        (attrs.make_class("Bare", ["a"]), "Bare.a: it has no type hint"),
        (dict[float, int], "keys of a mapping"),
        (tuple[int, *tuple[str, ...]], "has no JSON form"),
        (Wrapped[date], "a type variable cannot be passed on"),
        (Literal[b"a"], "choices must be"),
        (list["Missing"], "cannot evaluate 'Missing'"),  # noqa: F821
        (Annotated[int, {"minimun": 1}], 'did you mean "minimum"'),
        (Annotated[int, {"minimum": "one"}], "minimum"),
        (Annotated[str, {"pattern": "("}], "pattern"),
        (Annotated[str, {"minimum": 1}], "cannot bound this type"),
        (Annotated[Decimal, at.Gt(0)], "cannot bound this type"),
        (Annotated[int, at.MinLen(1)], "no schema can enforce"),
        (Annotated[str, at.Predicate(str.islower)], "no schema can enforce"),
    ],
)
def test_a_hint_that_cannot_be_expressed_is_refused_with_the_cause(hint, message):
    with pytest.raises(HintError, match=message):
        shape_of(hint)
