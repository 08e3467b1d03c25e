"""Looks at payloads, and leaves only what was found on their record: digests, signs and broken contracts.

Decorated code hands Python values to `see_input` and `see_output`, which settle a plain one at a glance. A framework's
span hands `inspect` what its instrumentation wrote down. Both then share the scans, the checks and the contracts.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import structs

from otel_handoff import _names as names
from otel_handoff._checks import checks
from otel_handoff._checks.answers import answer_in
from otel_handoff._checks.check import Tools
from otel_handoff._config import Config, split_pair
from otel_handoff._conversation import Conversation
from otel_handoff._dialects.base import Content, Payload, field, holds_redaction
from otel_handoff._engine.records import EMPTY, Attempt, OnViolation, Record, Rules, Side, Violation
from otel_handoff._payloads import (
    ABSENT,
    Checked,
    Contract,
    Digester,
    compile_contract,
    glance,
    parse_json,
    scan,
    survey,
)
from otel_handoff._payloads.scanning import LARGE
from otel_handoff._span import Span

_KEY_ARGUMENTS = ("idempotency_key", "idempotencyKey")
_REPR_OPENINGS = ("{'", "[{'", "['", "('")


class ConfigContract(NamedTuple):
    side: Side
    contract: Contract
    on_violation: OnViolation
    sender: str = ""
    """Set if it holds only after this state."""


def _compile_contracts(config: Config) -> dict[str, list[ConfigContract]]:
    found: dict[str, list[ConfigContract]] = {}
    for name, state in config.states.items():
        sides: tuple[tuple[Side, Any], ...] = (("input", state.accepts), ("output", state.returns))
        for side, schema in sides:
            if schema is not None:
                found.setdefault(name, []).append(ConfigContract(side, compile_contract(schema), state.on_violation))
    for pair, handoff in config.handoffs.items():
        sender, name = split_pair(pair)
        contract = ConfigContract("input", compile_contract(handoff.accepts), handoff.on_violation, sender)
        found.setdefault(name, []).append(contract)
    return found


class Inspector:
    def __init__(self, config: Config, rules: Rules, digester: Digester, *, keep_content: bool) -> None:
        self.contracts = _compile_contracts(config)
        """The config's, by state."""
        self._rules = rules
        self._limit = config.limits.max_payload_bytes
        self._digester = digester
        self._keep = keep_content
        self._tools = Tools(config, digester, self._limit)
        self._output_checks = [check.output for check in checks() if check.output]
        self._answer_checks = [check.answer for check in checks() if check.answer]
        self._text_checks = [check.text for check in checks() if check.text]
        self._call_checks = [check.call for check in checks() if check.call]
        self._transcript_checks = [check.transcript for check in checks() if check.transcript]
        self._span_checks = [check.span for check in checks() if check.span]

    def inspect(self, span: Span, record: Record, content: Content) -> None:
        """For a span that was not made here. What a live process has tagged on it is already on the record."""
        taken, given = content.input, content.output
        if self._keep:
            record.input, record.output = (None if side is None else side.value for side in (taken, given))
        # A live process saw the same, but for what the SDK cut short, and its digests are under its own key.
        live = structs.replace(record) if names.PAYLOAD_RESULT in span.attributes else None
        if live is not None:
            taken, given = taken if live.has_input else None, given if live.has_output else None
        signs, record.signs = record.signs, ()
        if taken is not None or given is not None:
            record.checked = True
        if taken is not None:
            self._scan_input(record, taken, foreign=True, comparable=record.role == "step" and taken.value != "")
        if given is not None:
            value = self._scan_output(record, given, taken, foreign=True)
            if record.role != "model":
                self._check_output(record, value, None if taken is None else taken.value)
        if names.SIGNS in span.attributes:
            record.signs = signs
        elif record.role == "model":
            call = content.conversation or Conversation(span, self._limit)
            for see in self._call_checks if record.ending == "well" else ():
                if found := see(call, record, self._tools):
                    record.signs += tuple(found)
        else:
            seen = Content(taken, given)
            for check in self._span_checks:
                if found := check(span, record, seen, self._tools):
                    record.signs += tuple(found)
            if (record.kind == "agent" or record.role == "note") and (
                agent := Conversation(span, self._limit)
            ).transcript:
                for see in self._transcript_checks:
                    record.signs += tuple(see(agent, record, self._tools))
        if live is not None:
            record.marks, record.objects, record.checked = live.marks, (), live.checked
        if self.contracts and (taken is not None or given is not None):
            self._check_written(record, taken, given)
        if record.ending == "well":
            self._fail_if_shown(record, ABSENT if given is None else given.value)

    def see_input(self, record: Record, value: Any, by_name: bool, comparable: bool) -> None:
        """Scans an input and, if it is `comparable`, digests it. `record.checked` turns false if a part is missed."""
        record.has_input = record.checked = True
        if record.side_effect or (objects := glance(value, self._limit, by_name)) is None:
            self._scan_input(record, Payload(value, by_name=by_name), foreign=False, comparable=comparable)
            return
        record.objects = objects
        if comparable:
            record.digest = self._digester.of_plain(value)

    def see_output(self, record: Record, value: Any, taken: Any) -> None:
        """Scans and checks an output. `taken` is the same step's input, or None."""
        if not (record.has_input or record.has_output):
            record.checked = True
        record.has_output = True
        if (objects := glance(value, self._limit, False)) is None:
            value = self._scan_output(record, Payload(value), None if taken is None else Payload(taken), foreign=False)
        else:
            record.objects += objects
        self._check_output(record, value, taken)
        self._fail_if_shown(record, value)

    def _scan_input(self, record: Record, payload: Payload, *, foreign: bool, comparable: bool) -> None:
        record.has_input = True
        value, limit = payload.value, self._limit
        # Of a prompt only the text is searched, and its last message need not be walked for that.
        is_prompt = record.role == "model" and payload.text is not ABSENT and not comparable
        seen = survey(payload.text if is_prompt else value, limit)
        written = seen if is_prompt or payload.text is ABSENT else payload.text
        by_name = record.kind == "tool" if foreign else payload.by_name
        found = scan(written, "input", foreign=foreign, by_name=by_name, max_bytes=limit)
        record.marks, record.objects, value = found.marks, found.objects, value if is_prompt else seen.value
        record.input_size = _size(len(seen.text), seen.cut, limit)
        record.checked &= found.complete
        if foreign and isinstance(value, str) and value.startswith(_REPR_OPENINGS):
            record.marks += tuple(mark for mark in scan(value, "input").marks if mark.object)
        if comparable and not (foreign and holds_redaction(seen.text)):
            others = self._without_key(value, record) if record.side_effect else None
            record.digest = self._digester.of(seen if others is None or seen.cut else others, limit) or record.digest
        if record.role != "model" and "{" in seen.text:
            self._see_text(value, seen.text, "input", None, record)

    def _check_output(self, record: Record, value: Any, given: Any) -> None:
        if not value and value != 0:
            record.output_size = EMPTY
        for check in self._output_checks:
            if signs := check(value, given, record, self._tools):
                record.signs += tuple(signs)
        if (answer := answer_in(value)) is not None:
            answer.given = given
            for see in self._answer_checks:
                if signs := see(answer, record, self._tools):
                    record.signs += tuple(signs)

    def _scan_output(self, record: Record, payload: Payload, taken: Payload | None, *, foreign: bool) -> Any:
        """Returns it as plain data. `taken` is the same span's input."""
        record.has_output = True
        limit = self._limit
        seen = survey(payload.value if payload.text is ABSENT else payload.text, limit)
        found = scan(seen, "output", foreign=foreign, max_bytes=limit)
        marks, objects, value = found.marks, found.objects, payload.value if foreign else seen.value
        record.checked &= found.complete
        record.output_size = _size(len(seen.text), seen.cut, limit)
        # A repr that it only passed on is not its own.
        if marks and taken is not None and any(mark.object for mark in marks):
            handed = set(survey(taken.value if taken.text is ABSENT else taken.text, limit).texts)
            own = scan([text for text in seen.texts if text not in handed], "output", foreign=foreign).marks
            marks = tuple(mark for mark in marks if not mark.object or mark in own)
        if marks:  # Printing an object does not pass it around.
            record.marks += marks
            printed = {mark.object for mark in record.marks if mark.side == "output"}
            objects = tuple(item for item in objects if item not in printed)
        if record.role != "model" and "{" in seen.text:
            self._see_text(value, seen.text, "output", None if taken is None else taken.value, record)
        record.objects += objects
        return value

    def _see_text(self, value: Any, text: str, side: Side, given: Any, record: Record) -> None:
        for check in self._text_checks:
            record.signs += tuple(check(value, text, side, given, record, self._tools))

    def _fail_if_shown(self, record: Record, output: Any) -> None:
        """Ends a span in an error that only its content shows."""
        if record.kind == "tool" and (field(output, "isError") is True or field(output, "is_error") is True):
            record.ending, record.error_type = "error", "tool_error"
            return
        for sign in record.signs:
            if sign.fails and self._rules.level(sign.rule, record.name) == "fault":
                record.ending, record.error_type, record.error_digests = "error", sign.rule, sign.values
                return

    def apply_contracts(
        self, state: str, side: Side, check: Callable[[Contract], Checked]
    ) -> tuple[bool, tuple[Violation, ...]]:
        """Whether all of a state's contracts in the config could be checked, and those that are broken."""
        complete, violations = True, []
        for its_side, contract, on_violation, sender in self.contracts.get(state, ()):
            if its_side == side:
                checked = check(contract)
                complete = complete and checked.result != "unchecked"
                if checked.result == "violated":
                    violations.append(Violation(side, checked.path, checked.detail, on_violation, sender))
        return complete, tuple(violations)

    def _check_written(self, record: Record, taken: Payload | None, given: Payload | None) -> None:
        # A model call's or a carrier's payload may turn out to be any state's.
        is_own = record.role in ("step", "handoff")
        sides: tuple[tuple[Side, Payload | None], ...] = (("input", taken), ("output", given))
        for state in [record.name] if is_own else [] if record.role == "container" else self.contracts:
            for side, payload in sides:
                complete, violations = self.apply_contracts(state, side, _Written(payload, self._limit).check)
                record.checked &= complete or record.role != "step"
                for broken in violations:
                    # Only decorated code can be stopped; on any other span the step has already run.
                    mode = "warn" if broken.on_violation == "warn" else "fault"
                    broken = structs.replace(broken, on_violation=mode, state="" if is_own else state)
                    if not any(structs.replace(known, on_violation=mode) == broken for known in record.violations):
                        record.violations += (broken,)

    def _without_key(self, arguments: Any, record: Record) -> dict[str, Any] | None:
        """If an idempotency key is among a side effect's arguments: notes a digest of it, and gives the others."""
        name = next((key for key in _KEY_ARGUMENTS if key in arguments), None) if isinstance(arguments, dict) else None
        if name is None:
            return None
        attempt = record.attempt or Attempt()
        if not attempt.idempotency_key and isinstance(key := arguments[name], str | int) and key != "":
            record.attempt = structs.replace(attempt, idempotency_key=f"digest:{self._digester.of_text(str(key))}")
        return {**arguments, name: None}


def _size(length: int, cut: bool, limit: int) -> int:
    """Rounded, since it is exported. What was cut is taken to be as large as the limit."""
    length = max(length, limit) if cut else length
    return 1 << length.bit_length() - 1 if length >= LARGE else 0


class _Written(NamedTuple):
    """A payload as an instrumentation wrote it down. It breaks a contract only if every reading of it does."""

    payload: Payload | None
    limit: int

    def check(self, contract: Contract) -> Checked:
        if self.payload is None:
            return Checked("unchecked")
        checked = contract.check(self.payload.value, self.limit)
        if checked.result != "violated":
            return checked
        if holds_redaction(survey(self.payload.value, self.limit).text):
            return Checked("unchecked")
        for reading in _other_readings(self.payload, contract):
            if reading is ABSENT:
                return Checked("unchecked")
            if (other := contract.check(reading, self.limit)).result != "violated":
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
