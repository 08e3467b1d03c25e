"""Generated decorated programs: their tags, the live verdict, the counters, the files and `serve` must all agree."""

import asyncio
from collections import Counter
from contextlib import nullcontext, suppress
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._live.convert import from_sdk
from otel_handoff._readers.otlp_writer import encode_line
from tests.live.rig import counts_of, summary
from tests.server import helpers as server

STATES = st.sampled_from(["plan", "count", "look", "send"])
ARGUMENTS = st.sampled_from([1, 2, "three", "see [object Object] here"])
ENDINGS = ["well"] * 4 + ["garbled", "error", "error", "timeout", "error text"]


class Call(NamedTuple):
    state: str
    argument: object
    body: list
    endings: list
    """One for each attempt. It is tried again for as long as it fails."""
    caught: bool
    declared: bool
    pause: int


class Handoff(NamedTuple):
    target: str
    payload: object


class Parallel(NamedTuple):
    branches: list
    caught: bool


def blocks(inner):
    endings = st.lists(st.sampled_from(ENDINGS), min_size=1, max_size=3)
    call = st.builds(Call, STATES, ARGUMENTS, inner, endings, st.booleans(), st.booleans(), st.integers(0, 3))
    parallel = st.builds(
        Parallel, st.lists(st.lists(call, min_size=1, max_size=2), min_size=2, max_size=3), st.booleans()
    )
    return st.lists(
        st.one_of(call, call, call, st.builds(Handoff, STATES, ARGUMENTS), parallel), min_size=1, max_size=4
    )


PROGRAMS = blocks(st.just([]) | blocks(st.just([])))
CONTRACTS = st.dictionaries(
    st.builds("{} -> {}".format, STATES | st.just("(start)"), STATES),
    st.fixed_dictionaries(
        {"accepts": st.just({"type": "integer"}), "on_violation": st.sampled_from(["fault", "warn", "raise"])}
    ),
    max_size=6,
)
LEVELS = st.dictionaries(
    st.sampled_from(["contract", "garbled", "swallowed_error", "duplicate_effect", "unkeyed_retry"]),
    st.sampled_from(["fault", "warn", "off"]),
    max_size=2,
)
FAILURES = (ValueError, TimeoutError, oh.ContractError)


async def perform(block):
    for item in block:
        with suppress(*FAILURES) if isinstance(item, Handoff) or item.caught else nullcontext():
            if isinstance(item, Handoff):
                oh.record_handoff(item.target, item.payload)
            elif isinstance(item, Call):
                await try_call(item)
            else:
                tasks = [asyncio.create_task(perform(branch)) for branch in item.branches]
                try:
                    await asyncio.gather(*tasks)
                finally:
                    await asyncio.gather(*tasks, return_exceptions=True)


async def try_call(call):
    async def body(value):
        for _ in range(call.pause):
            await asyncio.sleep(0)
        try:
            await perform(call.body)
        except ValueError as error:
            if ending == "error text":
                return str(error)
            raise
        if ending in ("error", "timeout"):
            raise (ValueError if ending == "error" else TimeoutError)(f"{call.state} broke on try {number}")
        return "it is [object Promise] now" if ending == "garbled" else "done"

    step = (oh.tool if call.state in ("look", "send") else oh.agent)(call.state, side_effect=call.state == "send")(body)
    for number, ending in enumerate(call.endings, 1):  # noqa: B007
        try:
            with oh.attempt(f"{call.state}-{call.argument}") if call.declared else nullcontext():
                return await step(call.argument)
        except FAILURES:
            if number == len(call.endings):
                raise
    return None


def details(run):
    steps = [(s.span_id, s.state, s.predecessor, s.basis, s.ending, s.payload, s.attempt_kind) for s in run.steps]
    faults = [(f.source, f.target, f.cause, f.resolution, f.error_type, f.origin) for f in run.faults]
    return summary(run), steps, faults


# Shrinking such a program takes minutes, and the first to fail is usually small.
@settings(max_examples=100, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
@given(PROGRAMS, CONTRACTS, LEVELS, st.booleans())
def test_every_way_of_judging_agrees(make_rig, program, contracts, levels, declared_run):
    config = {"handoffs": contracts, "rules": levels}
    rig = make_rig(config, strip=True)
    with suppress(*FAILURES), oh.run("case") if declared_run else rig.tracer.start_as_current_span("POST /"):
        asyncio.run(perform(program))
    rig.provider.shutdown()
    assert not rig.lost

    spans = [from_sdk(span) for span in rig.spans]
    (path := rig.folder / "traces.jsonl").write_bytes(encode_line(spans))
    read = oh.analyze([path], config=config)
    assert list(map(details, rig.runs)) == list(map(details, read))
    assert rig.counters() == counts_of(read)

    tags = {span.span_id: span.attributes for span in spans}
    for run in rig.runs:
        for index, step in enumerate(run.steps):
            said = tags[step.span_id]
            if said[names.KIND] == "handoff":
                continue
            assert (said[names.FROM], said[names.BASIS]) == (step.predecessor, step.basis)
            assert said[names.PAYLOAD_RESULT] == step.payload
            shown = [f.cause for f in run.faults if f.target_step == index and f.error_type in ("contract", "garbled")]
            ending = step.ending if step.ending != "well" else None
            assert said.get(names.CAUSE) == (shown[0] if shown else ending)

    receiver = server.Rig(config=config)
    for span in spans:  # As if the app had left the counting to the receiver.
        span.attributes.pop(names.COUNTED, None)
    for batch in server.shuffled_batches(spans, size=5):
        receiver.send(batch)
    receiver.wait()
    assert server.verdicts(receiver.matrix()) == server.verdicts(server.matrix_of([path], config))
    labels = {metric.prometheus_name: metric for metric in names.COUNTERS}
    served = Counter()
    for (name, pairs), n in receiver.counters().items():
        metric = labels[name]
        served[metric.name, *(dict(pairs)[names.prometheus_label(label)] for label in metric.labels)] += n
    assert served == rig.counters()
