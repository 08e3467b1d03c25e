import collections
import datetime
import enum
import pathlib
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NotRequired,
    Optional,
    Protocol,
    TypedDict,
    TypeVar,
    Union,
)

import attrs
import msgspec
import pydantic
import pytest
import typing_extensions

from otel_handoff._payloads import ABSENT, compile_contract

T = TypeVar("T")
UserId = NewType("UserId", int)
Json = Union[int, str, list["Json"], dict[str, "Json"]]  # noqa: UP007
Nested = typing_extensions.TypeAliasType("Nested", Union[T, list["Nested[T]"]], type_params=(T,))  # noqa: UP007


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Fact:
    topic: str
    fact: str
    tags: list[str] = field(default_factory=list)
    note: str = None


@dataclass(slots=True)
class Tree:
    label: str
    children: "list[Tree]"


@dataclass
class Box(Generic[T]):
    item: T


@dataclass
class Document:
    body: Json


class Order(TypedDict):
    id: int
    lines: "list[Line]"
    note: "NotRequired[str]"


class Line(typing_extensions.TypedDict, total=False):
    sku: typing_extensions.ReadOnly[typing_extensions.Required[str]]
    count: int


class Point(NamedTuple):
    x: float
    y: float = 0


class Event(msgspec.Struct):
    name: str


@attrs.define
class Ticket:
    number: int


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(alias="fullName")
    age: Annotated[int, pydantic.Field(gt=0)] = 1
    boss: Optional["Person"] = None
    site: pydantic.HttpUrl | None = None


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Speaks(Protocol):
    def speak(self): ...


class Thing:
    pass


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (str, "a"),
        (float, 1),
        (None, None),
        (Any, Thing()),
        (Thing, Thing()),
        (UserId, 3),
        (int | None, None),
        (Annotated[str, "note"], "a"),
        (Literal["a", 1], 1),
        (Colour, Colour.RED),
        (Colour, "red"),
        (list[int | str], [1, "a"]),
        (set[int], {1}),
        (tuple[int, ...], (1, 2)),
        (tuple[int, str], (1, "a")),
        (tuple[()], ()),
        (Sequence[str], ("a",)),
        (Mapping[str, list[int]], collections.defaultdict(list, a=[1])),
        (collections.Counter[str], collections.Counter("ab")),
        (Callable[[int], str], str),
        (type[Thing], Thing),
        (Fact, Fact("a", "b")),
        (Fact, {"topic": "a", "fact": "b", "more": 1}),
        (Tree, Tree("a", [Tree("b", [])])),
        (Box[int], Box(1)),
        (Box, Box("anything")),
        (Document, Document({"a": [1, {"b": "c"}]})),
        (Nested[int], [1, [2, [3]]]),
        (Order, {"id": 1, "lines": [{"sku": "a"}]}),
        (Point, Point(1, 2.5)),
        (Event, Event("a")),
        (Ticket, Ticket(1)),
        (Person, Person(fullName="a", boss=Person(fullName="b"), site="https://example.com")),
        (Person, {"fullName": "a"}),
        (Page[int], Page[int](items=[1])),
        (Fact | Point, Point(1)),
        (pydantic.RootModel[list[int]], pydantic.RootModel[list[int]]([1])),
    ],
)
def test_passes(hint, value):
    assert compile_contract(hint).check(value).result == "passed"


@pytest.mark.parametrize(
    ("hint", "value", "path", "detail", "gross"),
    [
        (str, {"a": 1}, "", "expected str, got dict", True),
        (str | None, Fact("a", "b"), "", "expected str | None, got Fact", True),
        (int, Thing(), "", "expected int, got Thing", True),
        (str, (n for n in [1]), "", "expected str, got generator", True),
        (str, None, "", "expected str, got None", False),
        (str, 1, "", "expected str, got int", False),
        (str, pathlib.PurePosixPath("a"), "", "expected str, got PurePosixPath", False),
        (str, uuid.UUID(int=1), "", "expected str, got UUID", False),
        (str, datetime.date(2026, 1, 1), "", "expected str, got date", False),
        (int, "1", "", "expected int, got str", False),
        (int, True, "", "expected int, got bool", False),
        (dict, "{}", "", "expected dict, got str", False),
        (str | list[str], {}, "", "expected str | list[str], got dict", False),
        (Literal["a"], "SECRET", "", "expected one of the Literal's values, got another str", False),
        (Literal[1], True, "", "expected one of the Literal's values, got bool", False),
        (Colour, "SECRET", "", "expected Colour, got another str", False),
        (list[str], [1, {}], "[1]", "expected str, got dict", True),
        (tuple[int, str], (1,), "", "expected tuple[int, str], got a tuple of another length", False),
        (dict[str, int], {"SECRET": "1"}, "*", "expected int, got str", False),
        (dict[str, int], {1: 1}, "*", "as a key, expected str, got int", False),
        (Fact, Fact("a", {"SECRET": 1}), "fact", "expected str, got dict", True),
        (Fact, {"topic": "a", "SECRET": "b"}, "fact", "required, but missing", False),
        (Fact | None, Fact("a", "b", [1]), "tags[0]", "expected str, got int", False),
        (Tree, Tree("a", [Tree(1, [])]), "children[0].label", "expected str, got int", False),
        (Box[int], Box("1"), "item", "expected int, got str", False),
        (
            Document,
            Document({"a": [1.5]}),
            "body.*[0]",
            "expected int | str | list[Json] | dict[str, Json], got float",
            False,
        ),
        (Order, {"id": 1, "lines": [{"count": 1}]}, "lines[0].sku", "required, but missing", False),
        (Order, Fact("a", "b"), "", "expected Order, got Fact", False),
        (Ticket, Ticket("1"), "number", "expected int, got str", False),
        (Point, Point("1"), "x", "expected float, got str", False),
        (Event, Event([]), "name", "expected str, got list", True),
        (Person, Person.model_construct(name=["a"]), "name", "expected str, got list", True),
        (Page[int], {"items": ["1"]}, "items[0]", "expected int, got str", False),
    ],
)
def test_violates(hint, value, path, detail, gross):
    contract = compile_contract(hint)
    for _ in range(2):  # The second check takes the quick paths that the first one set up.
        checked = contract.check(value)
        assert (checked.result, checked.path, checked.detail, checked.gross) == ("violated", path, detail, gross)


@pytest.mark.parametrize(
    ("hint", "value"),
    [("NoSuchName", 1), ("not python", 1), (Speaks, 1), (42, 1), (list["NoSuchName"], [1]), (str, ABSENT)],  # noqa: F821
)
def test_what_cannot_be_checked_is_unchecked(hint, value):
    assert compile_contract(hint).check(value).result == "unchecked"


def test_iterators_are_not_consumed():
    for hint in (Iterable[str], Iterator[str], list[str], {"type": "array"}):
        numbers = iter([1, 2])
        compile_contract(hint).check(numbers)
        assert list(numbers) == [1, 2]


def test_no_validator_or_property_runs():
    calls = []

    class Guarded(pydantic.BaseModel):
        name: str

        @pydantic.field_validator("name")
        @classmethod
        def note(cls, name):
            calls.append("validator")
            return name

        @pydantic.computed_field
        @property
        def upper(self) -> str:
            calls.append("property")
            return ""

    payload = {"name": "a"}
    instance = Guarded.model_construct(name="a")
    assert compile_contract(Guarded).check(payload).result == "passed"
    assert compile_contract(Guarded).check(instance).result == "passed"
    assert compile_contract({"required": ["name"]}).check(instance).result == "passed"
    assert (calls, payload) == ([], {"name": "a"})


def test_what_a_validator_made_of_a_field_is_trusted():
    class Post(pydantic.BaseModel):
        tags: Annotated[str, pydantic.AfterValidator(str.split)]
        authors: str

        @pydantic.field_validator("authors")
        @classmethod
        def split(cls, authors):
            return authors.split()

    assert compile_contract(Post).check(Post(tags="a b", authors="c d")).result == "passed"
    assert compile_contract(Post).check({"tags": ["a"], "authors": "c"}).result == "violated"


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, otel_handoff._config, otel_handoff._payloads as p; p.compile_contract(list[int]).check([1]);"
        "print([name for name in ('pydantic', 'jsonschema_rs', 'tomllib') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
