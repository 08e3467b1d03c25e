from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

import pytest

from otel_handoff._payloads import SignatureChecks

if TYPE_CHECKING:
    from decimal import Decimal

FACT = {"topic": "Mount Everest", "fact": "is the tallest mountain above sea level"}
BY_NAME = {"type": "object", "properties": {"fact": {"type": "string"}}, "required": ["fact"]}


@dataclass
class Fact:
    topic: str
    fact: str


class Query(TypedDict):
    query: str


def writer(subject: str, fact: str) -> str: ...


def check(func, *args, options=None, **kwargs):
    checks = SignatureChecks(func, **(options or {}))
    result, violations = checks.check_input(checks.arguments(args, kwargs))
    return result, [(violation.path, violation.on_violation) for violation in violations]


def test_hints_warn_but_for_a_gross_mismatch():
    assert check(writer, "Everest", FACT["fact"]) == ("passed", [])
    assert check(writer, None, fact=FACT) == ("violated", [("subject", "warn"), ("fact", "fault")])


@pytest.mark.parametrize("mode", ["warn", "fault", "raise"])
def test_on_violation_covers_hints(mode):
    assert check(writer, None, FACT, options={"on_violation": mode})[1] == [("subject", mode), ("fact", mode)]


def test_arguments_by_name():
    def method(self, a, /, b=1, *rest: int, c=2, **more: str): ...

    assert SignatureChecks(method).arguments((object(), 1, 2, 3), {"z": 4}) == {"a": 1, "b": 2, "rest": (3,), "z": 4}
    assert SignatureChecks(method).arguments((object(), 1), {}) == {"a": 1}
    assert check(method, object(), 1, 2, "3", secret=4) == ("violated", [("rest[0]", "warn"), ("*", "warn")])


def test_no_hint_is_no_contract():
    def loose(a, b: Any) -> Any: ...

    assert check(loose, 1, 2) == (None, [])
    assert SignatureChecks(loose).check_output(1) == (None, ())


def test_a_hint_that_does_not_resolve_spoils_no_other():
    def pay(amount: Decimal, to: str): ...

    assert check(pay, 1, "a") == ("unchecked", [])
    assert check(pay, 1, {}) == ("violated", [("to", "fault")])


def test_defaults_are_not_checked():
    def sloppy(subject: str, fact: str = None): ...  # noqa: RUF013

    assert check(sloppy, "a") == check(sloppy, "a", None) == ("passed", [])
    assert check(sloppy, "a", options={"accepts": BY_NAME}) == ("passed", [])
    assert check(sloppy, options={"accepts": Fact}) == ("violated", [("topic", "fault")])
    assert check(sloppy, topic="a", options={"accepts": Fact}) == ("passed", [])


def test_accepts_describes_several_arguments_by_name():
    assert check(writer, 1, "a", options={"accepts": BY_NAME}) == ("passed", [])
    assert check(writer, "a", 1, options={"accepts": BY_NAME}) == ("violated", [("fact", "fault")])


def test_accepts_describes_a_sole_argument_itself():
    def node(state): ...

    for accepts in (BY_NAME, Fact, "Fact"):
        assert check(node, FACT, options={"accepts": accepts}) == ("passed", [])
        assert check(node, {"topic": "a"}, options={"accepts": accepts}) == ("violated", [("state.fact", "fault")])
    assert check(node, [1], options={"accepts": list[str]}) == ("violated", [("state[0]", "fault")])


def test_accepts_that_names_only_the_sole_parameter_goes_by_name():
    def write(fact): ...

    def search(query: Query): ...

    assert check(write, "a", options={"accepts": BY_NAME}) == ("passed", [])
    assert check(write, FACT, options={"accepts": BY_NAME}) == ("violated", [("fact", "fault")])
    assert check(search, {"query": "a"}, options={"accepts": Query}) == ("passed", [])


def test_output():
    assert SignatureChecks(writer).check_output("a") == ("passed", ())
    assert SignatureChecks(writer).check_output(None)[1][0].on_violation == "warn"
    (violation,) = SignatureChecks(writer, returns=int).check_output("a")[1]
    assert (violation.side, violation.on_violation) == ("output", "fault")


def test_a_generators_items_are_not_checked():
    def stream() -> Iterator[str]:
        yield 1

    assert SignatureChecks(stream).check_output(stream()) == (None, ())
    assert SignatureChecks(stream, returns=str).check_output(stream()) == ("unchecked", ())


def test_other_callables():
    class Agent:
        def __call__(self, fact: Fact): ...

    assert check(Agent(), "a") == ("violated", [("fact", "warn")])
    assert check(functools.partial(writer, "a"), FACT) == ("violated", [("fact", "fault")])
    assert check(functools.lru_cache(writer), "a", FACT) == ("violated", [("fact", "fault")])
    assert check(max, 1, 2) == (None, [])


def test_a_call_that_does_not_fit_is_left_to_python():
    assert check(writer, "a", "b", "c", other=1) == ("passed", [])
