"""Checks, digests and garble detection run none of a payload's code."""

import collections
import datetime
import enum
import os
import pathlib
import types
import uuid
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, Literal, TypedDict, TypeVar

import pytest

from otel_handoff._payloads import Digester, compile_contract, glance, scan
from otel_handoff._payloads.models import identity_of

T = TypeVar("T")
RAN = []
METHODS = "getattr repr str iter len bool eq lt getitem contains int float index fspath bytes"


def spy(base, *arguments):
    """An instance of a subclass whose every method tells that it ran."""

    def telling(name):
        def method(*_):
            RAN.append(name)
            raise AssertionError

        return method

    members = {f"__{name}__": telling(name) for name in METHODS.split()}
    members |= {name: telling(name) for name in ("get", "items", "keys", "values", "isoformat")}
    members |= {name: property(telling(name)) for name in ("__class__", "__dict__")}
    made = type("Spy", (base,), members | {"__hash__": lambda self: 1})(*arguments)
    RAN.clear()
    return made


@dataclass
class Fact:
    topic: str


class Row(TypedDict):
    topic: str


class Colour(enum.Enum):
    RED = "a"


HINTS = [str, int, float, bytes, Fact, Row, Colour, Literal["a", 1], int | None, uuid.UUID, tuple[int, int]]
HINTS += [list[int], Sequence[int], set[int], dict[str, int], Mapping[str, int], {"type": "string"}, {"const": 1}]
BASES = [(object,), (str, "a"), (int, 1), (float, 1.5), (bytes, b"a"), (list, [1]), (tuple, (1, 2)), (set, {1})]
BASES += [(dict, {"topic": "a"}), (collections.deque, [1]), (Decimal, "1.5"), (datetime.date, 2020, 1, 1)]
BASES += [(os.PathLike,), (pathlib.PurePosixPath, "a"), (Mapping,), (Fact, "a")]


@pytest.mark.parametrize("base", BASES, ids=lambda base: base[0].__name__)
def test_no_method_of_a_payload_runs(base):
    value = spy(*base)
    payloads = [value, [value], {"topic": value}, {value: 1}, {value: 1, "b": 2}, {value}, Fact(value)]
    if base[0] in (dict, Mapping):
        payloads.append(types.MappingProxyType(value))
    contracts = [compile_contract(hint) for hint in HINTS]
    RAN.clear()
    for payload in payloads:
        for contract in contracts:
            contract.check(payload)
        glance(payload, 1000, False)
        scan(payload, "input")
        Digester().of(payload)
        identity_of(payload)
    assert RAN == []


@pytest.mark.parametrize("hint", HINTS)
def test_a_proxy_is_unchecked(hint):
    fact = Fact("a")
    results = [compile_contract(hint).check(proxy).result for proxy in (spy(object), weakref.proxy(fact))]
    assert results == ["unchecked"] * 2


def test_a_hint_with_its_own_instance_check_is_unchecked():
    class Picky(type):
        def __instancecheck__(cls, value):
            raise SystemExit

    class Even(metaclass=Picky): ...

    assert [compile_contract(Even).check(value).result for value in (2, Even())] == ["unchecked", "passed"]


def test_subclasses_keep_the_digest_of_their_plain_value():
    digest = Digester().of
    for base, *arguments in [(int, 1), (float, 1.5), (Decimal, "1.5"), (datetime.date, 2020, 1, 1), (bytes, b"a")]:
        assert digest(spy(base, *arguments)) == digest(base(*arguments)) != ""


def test_an_unknown_wrapper_of_a_type_is_unchecked():
    class Column(Generic[T]): ...

    class Descriptor:
        def __get__(self, instance, owner): ...

    assert [compile_contract(hint).check(1).result for hint in (Column[int], Descriptor)] == ["unchecked"] * 2
    assert compile_contract(Column[int]).check(Column()).result == "passed"


def test_a_mapped_column_has_its_inner_type():
    orm, sql = pytest.importorskip("sqlalchemy.orm"), pytest.importorskip("sqlalchemy")

    class Base(orm.MappedAsDataclass, orm.DeclarativeBase): ...

    class User(Base):
        __tablename__ = "users"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        name: orm.Mapped[str] = orm.mapped_column(default="ana")

    check = compile_contract(User).check
    assert [check(user).result for user in (User(1), User(sql.func.random()))] == ["passed", "unchecked"]
    assert check(User("1")).detail == "expected int, got str"
