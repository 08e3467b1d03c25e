from tests.payloads.capped import run_capped


def test_payloads_past_a_limit_are_unchecked():
    code = """
import sys
from dataclasses import dataclass
from otel_handoff._payloads import *

@dataclass
class Node:
    next: "Node | list[Node] | None"

cycle = []; cycle += [cycle, cycle]
ring = Node(None); ring.next = ring
deep = doubling = []
for _ in range(100_000): deep = [deep]
for _ in range(50): doubling = [doubling, doubling]
sys.setrecursionlimit(10**6)

Lists = list["Lists"]
@dataclass
class Holder:
    lists: Lists

for value in (cycle, deep, doubling, [[]] * 10**7):
    print(compile_contract(Holder).check(Holder(value)).result)
print(compile_contract(Node).check(ring).result)
schema = compile_contract({"items": {"$ref": "#"}})
for value in (cycle, ring, deep, doubling, [[]] * 10**7, ["a" * 10**5] * 10**4, [{"a" * 10**8: 1}] * 100):
    print(schema.check(value).result)
    assert not scan(value, "input").complete and Digester().of(value) == ""
for text in ("[" * 200_000, '{"a":' * 50_000, "[" * 100_000 + "]" * 100_000, "[" + "9" * 100_000 + "]", "1" * 10**7):
    assert parse_json(text) is ABSENT
for bad in ({"allOf": deep}, {"allOf": cycle}, {"description": "a" * 10**7}):
    try: compile_contract(bad)
    except ValueError: print("refused")
"""
    assert run_capped(code) == ["unchecked"] * 12 + ["refused"] * 3


def test_hostile_text_takes_linear_time():
    # At this length, one quadratic pattern would pass the cap on CPU time.
    code = r"""
from otel_handoff._payloads import scan
pieces = ["{'", "{'a': ", "a=", "a='", "A(a=", "<a ", "<a.", "<a object at 0x1234>", "`", "```", '"', "“", "'\\",
          "a", " ", "\n    at ", "[", "{1: 1} ", "<code ", "Traceback (most recent call last)", "a=1 ", "<a: ", "x.y"]
for piece in pieces:
    body = piece * (250_000 // len(piece))
    scan(body + " [object Object] {'a': 1} <a object at 0x1234>", "output", foreign=True)
    scan("{'a': " + body, "output")
print("done")
"""
    assert run_capped(code) == ["done"]
