from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import TypedDict

import pydantic
import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import otel_handoff as oh
from otel_handoff import _names as names
from tests.live.rig import rules, verdict

SCHEMA = {"type": "object", "properties": {"fact": {"type": "string"}}, "required": ["fact"]}


@dataclass
class AsClass:
    fact: str


class AsDict(TypedDict):
    fact: str


class AsModel(pydantic.BaseModel):
    fact: str


def first():
    with oh.step("research"):
        pass


@pytest.mark.parametrize(
    ("contract", "good"),
    [
        (SCHEMA, {"fact": "a"}),
        (AsClass, AsClass("a")),
        (AsDict, {"fact": "a"}),
        (AsModel, AsModel(fact="a")),
        (list[AsDict] | None, [{"fact": "a"}]),
    ],
)
def test_each_kind_of_contract(rig, contract, good):
    writer = oh.agent("writer", accepts=contract)(lambda notes: None)
    for payload in (good, {"fact": ["SECRET"]}):
        with oh.run():
            first()
            writer(payload)

    assert [run.result for run in rig.agreed()] == ["ok", "failed"]
    assert verdict(rig.runs[1]) == ("failed", "research", "writer", "bad_input")
    assert "SECRET" not in rig.exported_text()


def by_decorator(side, mode, ran):
    oh.agent("writer", **{side: SCHEMA}, on_violation=mode)(lambda notes: ran.append(1) or notes)({"fact": 1})


def by_block(side, mode, ran):
    with oh.step("writer", input={"fact": 1}, **{side: SCHEMA}, on_violation=mode) as step:
        ran.append(1)
        step.record_output({"fact": 1})


def by_config(side, mode, ran):
    oh.agent("writer")(lambda notes: ran.append(1) or notes)({"fact": 1})


@pytest.mark.parametrize("call", [by_decorator, by_block, by_config])
@pytest.mark.parametrize("mode", ["fault", "warn", "raise"])
@pytest.mark.parametrize(("side", "cause"), [("accepts", "bad_input"), ("returns", "bad_output")])
def test_each_mode_on_each_side(make_rig, call, mode, side, cause):
    rig = make_rig({"states": {"writer": {side: SCHEMA, "on_violation": mode}}} if call is by_config else None)
    ran = []
    with pytest.raises(oh.ContractError, match="fact") if mode == "raise" else nullcontext(), oh.run():
        first()
        call(side, mode, ran)

    run = rig.only_run()
    assert rules(run) == ["contract"]
    assert verdict(run) == (("ok", None, None, None) if mode == "warn" else ("failed", "research", "writer", cause))
    assert bool(ran) == (mode != "raise" or side == "returns")


def test_a_contract_error_that_is_caught_is_absorbed(rig):
    with oh.run(), suppress(oh.ContractError):
        first()
        by_decorator("accepts", "raise", [])
    assert verdict(rig.only_run()) == ("recovered", "research", "writer", "bad_input")


def test_a_handoff_can_raise_before_its_target_begins(rig):
    with pytest.raises(oh.ContractError), oh.run():
        first()
        oh.record_handoff("writer", {"fact": 1}, accepts=SCHEMA, on_violation="raise")
    assert verdict(rig.only_run()) == ("failed", "research", "writer", "bad_input")


@pytest.mark.parametrize("mode", ["fault", "raise"])
def test_a_handoffs_contract_holds_only_for_its_sender(make_rig, mode):
    rig = make_rig({"handoffs": {"research -> writer": {"accepts": SCHEMA, "on_violation": mode}}})
    with oh.run():
        by_config(None, None, [])
    with pytest.raises(oh.ContractError) if mode == "raise" else nullcontext(), oh.run():
        first()
        by_config(None, None, [])
    assert [run.result for run in rig.agreed()] == ["ok", "failed"]


def test_sampling_does_not_change_whether_it_raises(make_rig):
    make_rig(sampler=ALWAYS_OFF)
    with pytest.raises(oh.ContractError):
        by_decorator("accepts", "raise", [])


def test_a_sloppy_hint_only_warns(rig):
    @oh.agent
    def count(n: int) -> None:
        pass

    count("3")
    run = rig.only_run()
    assert (run.result, rules(run)) == ("ok", ["contract"])


def test_a_payload_is_neither_consumed_nor_checked_past_the_limit(make_rig):
    rig = make_rig({"limits": {"max_payload_bytes": 100}})
    with oh.run("w"):
        assert oh.tool("drain")(lambda items: list(items))(iter([1, 2])) == [1, 2]
        oh.tool("big", accepts={"type": "array", "items": {"type": "string"}})(lambda items: None)([0] * 1000)
    assert rig.only_run().result == "ok"
    assert ("w", "big", "unchecked") in rig.counter(names.PAYLOAD_CHECKS)


@pytest.mark.parametrize(
    ("asked", "reply", "result"),
    [
        ("hello", "[object Object]", "failed"),
        ("hello", 'The page shows "[object Object]" when it breaks.', "ok"),
        ("Why do I see [object Object]?", "You see [object Object] because of a cast.", "ok"),
    ],
)
def test_garbling_needs_no_contract(rig, asked, reply, result):
    with oh.run(input=asked):
        oh.agent("bot")(lambda: reply)()
    assert rig.only_run().result == result
