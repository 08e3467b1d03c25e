"""Checks a span's content, and leaves only what was found on its record."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import structs

from otel_handoff._config import Config, split_pair
from otel_handoff._dialects.base import Content, Payload, fail, field, holds_redaction
from otel_handoff._engine.records import Attempt, GarbleSign, OnViolation, Record, Side, Violation
from otel_handoff._payloads import (
    ABSENT,
    Checked,
    Contract,
    Digester,
    Survey,
    compile_contract,
    parse_json,
    scan,
    survey,
)

_KEY_ARGUMENTS = ("idempotency_key", "idempotencyKey")
_REPR_OPENINGS = ("{'", "[{'", "['", "('")


class Bound(NamedTuple):
    """One of the config's contracts."""

    side: Side
    contract: Contract
    on_violation: OnViolation
    sender: str = ""
    """Set if it holds only after this state."""


def bind_contracts(config: Config) -> dict[str, tuple[Bound, ...]]:
    bound: dict[str, tuple[Bound, ...]] = {}
    for name, state in config.states.items():
        sides: tuple[tuple[Side, Any], ...] = (("input", state.accepts), ("output", state.returns))
        if found := [Bound(side, compile_contract(s), state.on_violation) for side, s in sides if s is not None]:
            bound[name] = tuple(found)
    for pair, handoff in config.handoffs.items():
        sender, name = split_pair(pair)
        bound[name] = (
            *bound.get(name, ()),
            Bound("input", compile_contract(handoff.accepts), handoff.on_violation, sender),
        )
    return bound


def own_words(marks: tuple[GarbleSign, ...], taken: Survey, given: Survey, *, foreign: bool) -> tuple[GarbleSign, ...]:
    """An output's marks, less the reprs in text that the step was handed and only passed on."""
    if not any(mark.object for mark in marks):
        return marks
    handed = set(taken.texts)
    written = scan([text for text in given.texts if text not in handed], "output", foreign=foreign).marks
    return tuple(mark for mark in marks if not mark.object or mark in written)


def passed_around(taken: tuple[int, ...], given: tuple[int, ...], marks: tuple[GarbleSign, ...]) -> tuple[int, ...]:
    """A step's objects. Printing an object does not pass it around."""
    printed = {mark.object for mark in marks if mark.side == "output"}
    return taken + (tuple(item for item in given if item not in printed) if printed else given)


def without_key(arguments: Any, record: Record, digester: Digester) -> dict[str, Any] | None:
    """If an idempotency key is among a side effect's arguments: notes a digest of it, and gives the others."""
    name = next((name for name in _KEY_ARGUMENTS if name in arguments), None) if isinstance(arguments, dict) else None
    if name is None:
        return None
    attempt = record.attempt or Attempt()
    if not attempt.idempotency_key and isinstance(key := arguments[name], str | int) and key != "":
        record.attempt = structs.replace(attempt, idempotency_key=f"digest:{digester.of_text(str(key))}")
    return {**arguments, name: None}


class Inspector:
    def __init__(self, config: Config, digester: Digester, *, keep_content: bool) -> None:
        self.contracts = bind_contracts(config)
        self._limit = config.limits.max_payload_bytes
        self._digester = digester
        self._keep = keep_content

    def inspect(self, record: Record, content: Content, *, already_checked: bool) -> None:
        """`already_checked` says that a live process saw the payloads, and that its tags are on the record."""
        taken, given = content.input, content.output
        if self._keep:
            record.input, record.output = (None if side is None else side.value for side in (taken, given))
        if already_checked:  # What the live process took for absent was cut short.
            taken, given = taken if record.has_input else None, given if record.has_output else None
        if given is not None and record.kind == "tool" and is_error_envelope(given.value):
            fail(record, "tool_error")
        if taken is None and given is None:
            return
        seen = survey(taken.value, self._limit) if taken is not None else None
        if seen is not None and record.role == "step" and seen.value != "" and not holds_redaction(seen.text):
            # In place of a live process's digest, whose key this reader may not share with another process.
            arguments = without_key(seen.value, record, self._digester) if record.side_effect else None
            record.digest = self._digester.of(arguments or seen, self._limit) or record.digest
        if not already_checked:
            record.has_input, record.has_output = taken is not None, given is not None
            self._scan(record, taken, given, seen)
        if self.contracts:
            self._check(record, Content(taken, given))

    def _scan(self, record: Record, taken: Payload | None, given: Payload | None, seen: Survey | None) -> None:
        marks: tuple[GarbleSign, ...] = ()
        objects: tuple[int, ...] = ()
        complete = True
        if taken is not None:
            seen = seen if taken.text is ABSENT else survey(taken.text, self._limit)
            found = scan(seen, "input", foreign=True, by_name=record.kind == "tool", max_bytes=self._limit)
            marks, objects, complete = found.marks, found.objects, found.complete
            if isinstance(taken.value, str) and taken.value.startswith(_REPR_OPENINGS):
                marks += tuple(mark for mark in scan(taken.value, "input").marks if mark.object)
        if given is not None:
            written = survey(given.value if given.text is ABSENT else given.text, self._limit)
            found = scan(written, "output", foreign=True, max_bytes=self._limit)
            marks += own_words(found.marks, seen, written, foreign=True) if found.marks and seen else found.marks
            objects, complete = passed_around(objects, found.objects, marks), complete and found.complete
        record.marks, record.objects, record.checked = marks, objects, complete

    def _check(self, record: Record, content: Content) -> None:
        # A model call's or a carrier's payload may turn out to be any state's.
        states = [record.name] if record.role in ("step", "handoff") else list(self.contracts)
        for state in states if record.role != "container" else ():
            for side, contract, mode, sender in self.contracts.get(state, ()):
                payload = content.input if side == "input" else content.output
                checked = self._apply(contract, payload) if payload is not None else None
                if checked is not None and checked.result == "violated":
                    # Only decorated code can be stopped; on any other span the step has already run.
                    mode = "warn" if mode == "warn" else "fault"
                    owner = "" if record.role in ("step", "handoff") else state
                    record.violations += (Violation(side, checked.path, checked.detail, mode, sender, owner),)
                elif record.role == "step" and (checked is None or checked.result == "unchecked"):
                    record.checked = False

    def _apply(self, contract: Contract, payload: Payload) -> Checked:
        checked = contract.check(payload.value, self._limit)
        if checked.result != "violated":
            return checked
        if holds_redaction(survey(payload.value, self._limit).text):
            return Checked("unchecked")
        for reading in _other_readings(payload, contract):
            if reading is ABSENT:
                return Checked("unchecked")
            if (other := contract.check(reading, self._limit)).result != "violated":
                return other
        return checked


def _other_readings(payload: Payload, contract: Contract) -> Iterator[Any]:
    """What a value may have been before its instrumentation wrote it down; `ABSENT` if that is past telling."""
    value = payload.value
    if payload.collapsed:
        yield from ({key: value} for key in sorted(contract.keys))
    if payload.by_name and len(value) == 1 and contract.keys != value.keys():
        yield from value.values()
    if isinstance(value, str):
        if value.startswith(_REPR_OPENINGS) or (value.endswith(")") and value.partition("(")[0].isidentifier()):
            yield ABSENT
        elif (scalar := parse_json({"True": "true", "False": "false", "None": "null"}.get(value, value))) is not ABSENT:
            yield scalar


def is_error_envelope(value: Any) -> bool:
    return field(value, "isError") is True or field(value, "is_error") is True
