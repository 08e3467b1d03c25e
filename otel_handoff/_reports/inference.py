"""Learns contracts and allowed transitions from healthy runs."""

from collections import Counter
from typing import Any, Final, NamedTuple

from otel_handoff._engine.runs import NO_STEP, Run, Step
from otel_handoff._errors import UserError
from otel_handoff._names import START
from otel_handoff._payloads import Survey, survey
from otel_handoff._reports.inference_shapes import Room, SeenShape, merged

MAX_STATES: Final = 500


class Learnt(NamedTuple):
    schema: dict[str, Any]
    runs: int
    """How many runs it rests on."""


class _Tally:
    """Counts runs, however often one is noted."""

    def __init__(self) -> None:
        self.runs = 0
        self._last = -1

    def note(self, run: int) -> None:
        self.runs += run != self._last
        self._last = run


class Observed:
    """One state."""

    def __init__(self) -> None:
        self.visits = _Tally()
        self.next: set[str] = set()
        self.inputs: dict[str, SeenShape] = {}
        """By sender."""
        self.with_input = _Tally()
        self.sender_unclear = False
        self.output = SeenShape()
        self.handed_on = 0
        self.is_agent = False

    def accepts(self) -> dict[str, Learnt]:
        """By sender where the senders hand over different things, else under the empty name."""
        by_sender = {sender: Learnt(place.input_schema(), place.runs) for sender, place in sorted(self.inputs.items())}
        demands = [_demands(learnt.schema) for learnt in by_sender.values()]
        if not demands:
            return {}
        if self.sender_unclear or not any(_differ(demands[0], other) for other in demands[1:]):
            by_sender = {"": Learnt(merged(list(self.inputs.values())).input_schema(), self.with_input.runs)}
        from_user = {START, ""} if START in self.inputs else set()
        return {
            sender: learnt
            for sender, learnt in by_sender.items()
            if learnt.schema and not (sender in from_user and self._is_free_text(learnt.schema))
        }

    def returns(self) -> Learnt | None:
        """None for an output that the next step takes in: a change in that should show on their handoff."""
        if self.handed_on * 2 >= self.output.seen:
            return None
        schema = self.output.schema()
        return Learnt(schema, self.output.runs) if schema and not self._is_free_text(schema) else None

    def _is_free_text(self, schema: dict[str, Any]) -> bool:
        """A person or a model may paste JSON at any time, and a trace cannot tell that from an object."""
        return self.is_agent and schema == {"type": "string"}


class Inference:
    """Takes runs one by one, and keeps for each state which states followed it and the shapes of its payloads."""

    def __init__(self, max_payload_bytes: int) -> None:
        self.states: dict[str, Observed] = {}
        self.results: Counter[str] = Counter()
        self.healthy = 0
        self.payloads = 0
        self._max_bytes = max_payload_bytes
        self._room = Room()

    def add(self, run: Run) -> bool:
        """Whether the run taught anything. A recovered one shows where retries and fallbacks go, and no more."""
        self.results[run.result] += 1
        if run.result not in ("ok", "paused", "recovered"):
            return False
        number = self.results.total()
        for step in run.steps:
            self._state(step.state).visits.note(number)
            if not step.predecessor.startswith("("):
                self._state(step.predecessor).next.add(step.state)
        if run.result != "recovered":
            self.healthy += 1
            self._add_payloads(run, number)
        return True

    def _state(self, name: str) -> Observed:
        if name not in self.states:
            if len(self.states) >= MAX_STATES:
                raise UserError(
                    f"The runs hold more than {MAX_STATES} states. Merge names that hold an id with `match` in the "
                    "config, or choose one workflow with --workflow."
                )
            self.states[name] = Observed()
        return self.states[name]

    def _add_payloads(self, run: Run, number: int) -> None:
        inputs = [self._survey(step.input) for step in run.steps]
        followers: dict[int, list[Survey]] = {}
        for transition in run.transitions:
            if transition.target_step != NO_STEP and (seen := inputs[transition.target_step]):
                followers.setdefault(transition.source_step, []).append(seen)
        for index, step in enumerate(run.steps):
            state = self.states[step.state]
            state.is_agent |= step.kind == "agent"
            if seen := inputs[index]:
                self._add_input(state, step, seen, number)
            if step.ending == "well" and (seen := self._survey(step.output)):
                self.payloads += 1
                state.output.add(seen.value, number, self._room)
                state.handed_on += any(_holds(taken, seen.value) for taken in followers.get(index, ()))

    def _add_input(self, state: Observed, step: Step, seen: Survey, number: int) -> None:
        self.payloads += 1
        state.with_input.note(number)
        # A name with an arrow in it could not be written as half of a pair.
        state.sender_unclear |= step.basis == "ambiguous" or any(
            a in step.predecessor + step.state for a in ("->", "→")
        )
        state.inputs.setdefault(step.predecessor, SeenShape()).add(seen.value, number, self._room)

    def _survey(self, payload: Any) -> Survey | None:
        if payload is None:
            return None
        seen = survey(payload, self._max_bytes)
        return None if seen.cut or seen.opaque else seen


def _holds(taken: Survey, output: Any) -> bool:
    """Whether an input holds an output: as it is, or merged into a shared state under the same keys."""
    if isinstance(output, dict):
        return bool(output) and any(output.keys() <= fields.keys() for fields in taken.dicts)
    return taken.value == output or any(output in fields.values() for fields in taken.dicts)


def _demands(schema: dict[str, Any]) -> dict[str, Any]:
    """The part of a schema that a few more runs are unlikely to change: its required fields, and their types."""
    properties = schema.get("properties", {})
    types = schema.get("type", [])
    return {
        "types": {types} if isinstance(types, str) else set(types) - {"null"},
        "fields": {key: _demands(properties.get(key, {})) for key in schema.get("required", ())},
    }


def _differ(one: dict[str, Any], other: dict[str, Any]) -> bool:
    if one["types"] != other["types"] or one["fields"].keys() != other["fields"].keys():
        return True
    return any(_differ(field, other["fields"][key]) for key, field in one["fields"].items())
