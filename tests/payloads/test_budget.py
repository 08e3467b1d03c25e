"""No schema or hint, whatever its shape, takes a check past its budget. A miss would pass the process's caps."""

import pytest

from otel_handoff._payloads import compile_contract
from tests.payloads.capped import run_capped

SHAPES = """
from typing import Literal, TypedDict, Union
from otel_handoff._payloads import compile_contract

def nest(depth, wrap, leaf):
    for _ in range(depth):
        leaf = wrap(leaf)
    return leaf

def doubling(keyword, leaf):
    levels = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    return {"$ref": "#/$defs/0", "$defs": {**levels, "40": leaf}}

def branches(reference, keyword="anyOf"):
    return {keyword: [{"type": "array", "items": dict(reference), "minItems": n} for n in (0, 1, 0)]}

lists, dicts = nest(30, lambda v: [v], 5), nest(30, lambda v: {"a": v}, 5)
ROOT = {"$ref": "#"}
Left = TypedDict("Left", {"a": "Left | Right"})
Right = TypedDict("Right", {"a": "Left | Right"})
CASES = {
    **{keyword: (branches(ROOT, keyword), lists) for keyword in ("anyOf", "oneOf", "allOf")},
    "anchor": ({"$anchor": "top", **branches({"$ref": "#top"})}, lists),
    "dynamic": ({"$dynamicAnchor": "top", **branches({"$dynamicRef": "#top"})}, lists),
    "id": ({"$ref": "urn:inner", "$defs": {"x": {"$id": "urn:inner", **branches({"$ref": "urn:inner"})}}}, lists),
    "if": ({"type": "array", "if": {"items": ROOT}, "else": {"items": ROOT}, "contains": ROOT}, lists),
    "patterns": ({"type": "object", "patternProperties": {"a": ROOT, ".": ROOT, "^a": ROOT}}, dicts),
    "unevaluated": ({"type": "object", "anyOf": [{"properties": {"a": ROOT}}], "unevaluatedProperties": False}, dicts),
    "doubling": (doubling("anyOf", {"type": "string"}), 5),
    "wide": ({"items": {"anyOf": [{"const": -n} for n in range(1, 5000)]}}, list(range(20_000))),
    "required": ({"items": {"required": [f"k{n}" for n in range(100)]}}, [{}] * 20_000),
    "copies": ({"anyOf": [{"maxItems": n} for n in range(5000)]}, [[]] * 20_000),
    "backtracking": ({"items": {"pattern": "^(?=a)(a|aa)+(?=b)$"}}, ["a" * 16] * 10_000),
    "unions": (Left, dicts),
    "wide union": (list[Union[tuple(TypedDict(f"T{n}", {f"k{n}": int}) for n in range(2000))]], [{}] * 15_000),
    "literal": (list[Literal[tuple(range(10_000))]], [-1] * 30_000),
    "shared hint": (nest(30, lambda hint: tuple[hint, hint], int), 5),
}
for name, (contract, payload) in CASES.items():
    print(name, compile_contract(contract).check(payload).result, flush=True)
"""


def test_costly_shapes_end_within_the_budget_and_never_pass():
    results = [line.rpartition(" ")[2] for line in run_capped(SHAPES)]
    assert len(results) == 18
    assert set(results) == {"unchecked", "violated"}


FILTER = {"anyOf": [*({"$ref": f"#/$defs/{op}"} for op in ("and", "or", "not")), {"type": "string"}]}
OPERATORS = {
    op: {"type": "object", "properties": {"op": {"const": op}, "args": {"type": "array", "items": FILTER}}}
    for op in ("and", "or", "not")
}


@pytest.mark.parametrize(
    ("depth", "leaf", "result"), [(1, 5, "violated"), (8, 5, "violated"), (8, "x", "passed"), (25, 5, "unchecked")]
)
def test_a_recursive_union_is_judged_as_deep_as_the_budget_goes(depth, leaf, result):
    for _ in range(depth):
        leaf = {"op": "and", "args": [leaf]}
    assert compile_contract({"$defs": OPERATORS, **FILTER}).check(leaf).result == result


def test_a_large_ordinary_payload_keeps_the_path_of_its_violation():
    row = {"type": "object", "required": ["n"], "properties": {"n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}}
    contract = compile_contract({"items": {"$ref": "#/$defs/row"}, "$defs": {"row": row}})
    rows = [{"n": n} for n in range(10_000)]
    assert contract.check(rows).result == "passed"
    assert contract.check([*rows, {"n": "x"}]).path == "[10000].n"
