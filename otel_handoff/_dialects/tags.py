"""The `handoff.*` tags: what a live process or the receiver writes on spans, and how any reader takes it back."""

import json
from typing import Any, cast, get_args

import msgspec

from otel_handoff import _names as names
from otel_handoff._dialects.base import number, text
from otel_handoff._engine.faults import is_type_name
from otel_handoff._engine.records import (
    EMPTY,
    FAILED,
    Attempt,
    Basis,
    Ending,
    Finding,
    GarbleSign,
    OnViolation,
    Outcome,
    OutcomeResult,
    Record,
    Side,
    Sign,
    Violation,
)
from otel_handoff._engine.runs import Run
from otel_handoff._payloads import parse_json
from otel_handoff._rules import DESK_RULES, RULES
from otel_handoff._span import Attributes, Event, Span

TagEvent = tuple[str, dict[str, Any]]

_ATTEMPT_KEYS = (
    (names.OPERATION_ID, "operationId"),
    (names.ATTEMPT_ID, "attemptId"),
    (names.ATTEMPT_NUMBER, "attemptNumber"),
    (names.RETRY_OF, "retryOf"),
    (names.FALLBACK_OF, "fallbackOf"),
    (names.IDEMPOTENCY_KEY, "idempotencyKey"),
)
_ANY_ATTEMPT_KEY = frozenset(key for keys in _ATTEMPT_KEYS for key in keys)
_ANY_TAG = _ANY_ATTEMPT_KEY | {*names.ATTRIBUTES, "handoffFrom", "handoffTo", "sideEffect"} - {names.SESSION_ID}
_FROM_CONTENT = {
    "binding": "target_required",
    "no_result": "no_result",
    "left_tools": "left_tools",
    "closed_early": "closed_early",
    "unseen": "error_without_status",
    "requests": "requests",
    "resumed": "resumed",
}
"""The keys of `handoff.hints`, each with the record's field that it keeps."""
_SIGNS = msgspec.json.Decoder(tuple[Sign, ...])
_as_json = json.JSONEncoder(separators=(",", ":")).encode
MAX_SIGNS = 64
"""Of one span."""
_ENDINGS, _BASES = get_args(Ending), get_args(Basis)
_LABELS: dict[str, OutcomeResult] = {
    **dict.fromkeys(("passed", "pass", "correct", "relevant", "true", "yes", "success", "ok", "good"), "passed"),
    **dict.fromkeys(("failed", "fail", "incorrect", "not_relevant", "irrelevant", "false", "failure", "bad"), "failed"),
    **dict.fromkeys(("skipped", "skip"), "skipped"),
}


def is_tagged(attributes: Attributes) -> bool:
    return not _ANY_TAG.isdisjoint(attributes)


def is_true(value: Any) -> bool:
    return value is True or (isinstance(value, str) and value.lower() == "true")


def read_tags(span: Span, record: Record) -> None:
    """Takes over what only the writer could know. Readers work out the rest anew."""
    attributes = span.attributes
    if not _ANY_ATTEMPT_KEY.isdisjoint(attributes):
        operation, attempt, _, retry_of, fallback_of, key = (text(attributes, *keys) for keys in _ATTEMPT_KEYS)
        record.attempt = Attempt(operation, attempt, number(attributes, *_ATTEMPT_KEYS[2]), retry_of, fallback_of, key)
    if record.role == "other" and (state := text(attributes, names.TO)) and names.BASIS not in attributes:
        record.role, record.name = "step", state
    elif record.role == "other" and span.name in (attributes.get("handoffFrom"), attributes.get("handoffTo")):
        record.role, record.kind, record.name = "step", "agent", span.name[:200]
    elif record.role == "other" and record.attempt is not None:
        record.role, record.kind, record.name = "step", "tool", span.name[:200]

    record.run_id = text(attributes, names.RUN_ID)
    record.workflow = text(attributes, names.WORKFLOW)
    record.counted = is_true(attributes.get(names.COUNTED))
    record.resumed = record.resumed or is_true(attributes.get(names.RUN_RESUMED))
    if (declared := attributes.get(names.SIDE_EFFECT, attributes.get("sideEffect"))) is not None:
        record.side_effect = is_true(declared)
    elif record.attempt is not None and names.COUNTED not in attributes and span.scope != names.SCOPE:
        record.side_effect = bool(record.attempt.idempotency_key)  # Nobody keys a call that changes nothing.
    record.digest = text(attributes, names.INPUT_DIGEST)
    if (ending := attributes.get(names.ENDING)) in _ENDINGS:
        record.ending = cast(Ending, ending)
    if names.ERROR_DIGESTS in attributes:
        record.error_digests = _strings(attributes[names.ERROR_DIGESTS])
    if names.ERROR_TYPE in attributes and record.ending in FAILED:
        record.error_type = text(attributes, names.ERROR_TYPE)
    if names.SIGNS in attributes:
        record.signs = _read_signs(attributes[names.SIGNS])
    if names.HINTS in attributes:
        _read_hints(attributes[names.HINTS], record)
    _read_predecessor(attributes, record)
    if names.PAYLOAD_RESULT in attributes:
        _read_checks(span, record)
    if names.CAUSE in attributes and not (names.BASIS in attributes and names.PAYLOAD_RESULT in attributes):
        _read_stated_cause(attributes[names.CAUSE], record)


def _read_stated_cause(cause: Any, record: Record) -> None:
    """The package writes the evidence beside a cause. Code in another language may state the cause alone."""
    if record.role != "step" or record.marks or record.signs:
        return
    if cause in ("error", "timeout"):
        record.ending = cause
    elif cause in ("bad_input", "bad_output") and not record.violations:
        record.violations = (Violation(_side(cause.removeprefix("bad_")), "", "as its span states"),)


def _strings(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):  # Some backends store a list as its JSON.
        parsed = parse_json(value)
        value = parsed if isinstance(parsed, list) else [value]
    return tuple(str(item)[:200] for item in value[:64]) if isinstance(value, list | tuple) else ()


def _read_signs(raw: Any) -> tuple[Sign, ...]:
    try:  # Some backends give back parsed what was stored as JSON.
        signs = _SIGNS.decode(raw) if isinstance(raw, str) else msgspec.convert(raw, tuple[Sign, ...])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return ()
    return tuple(sign for sign in signs[:MAX_SIGNS] if sign.rule in RULES)


def _read_hints(raw: Any, record: Record) -> None:
    hints = parse_json(raw) if isinstance(raw, str) else raw
    if not isinstance(hints, dict):
        return
    for key, field in _FROM_CONTENT.items():
        if isinstance(hints.get(key), bool):
            setattr(record, field, hints[key])
    if record.role in ("step", "handoff") and (target := text(hints, "target")):
        record.role, record.name = "handoff", target
    if isinstance(hints.get("evidence"), dict):
        record.evidence = hints["evidence"]
    record.links = record.links or _strings(hints.get("links"))
    if isinstance(hints.get("dialect"), dict):
        record.hints = {**(record.hints or {}), **hints["dialect"]}


def _read_predecessor(attributes: Attributes, record: Record) -> None:
    sender, target = text(attributes, "handoffFrom"), text(attributes, "handoffTo")
    if sender or target:
        if record.role == "other":
            record.role, record.name, record.after = "handoff", target, sender
        elif record.role != "step":
            record.after, record.hands_to = sender, (target,) if target else ()
        elif target and sender in ("", record.name) and target != record.name:
            record.hands_to = (target,)
        else:
            record.after = sender

    source, basis = text(attributes, names.FROM), attributes.get(names.BASIS, "declared")
    if record.role != "step" or not source or basis not in _BASES:
        return
    # Only decorated code knows its task or thread; and `(start)` may have been all that one process could see.
    provisional = attributes.get(names.PROVISIONAL, source == names.START)
    settled = not record.dialect and provisional in (False, "false", "False")
    if basis == "declared" or settled:
        record.after, record.basis = source, basis
        record.after_span_id = text(attributes, names.FROM_SPAN_ID)


def _read_checks(span: Span, record: Record) -> None:
    attributes = span.attributes
    absent = attributes.get(names.PAYLOAD_ABSENT)
    record.has_input, record.has_output = absent not in ("input", "both"), absent not in ("output", "both")
    record.checked = attributes[names.PAYLOAD_RESULT] != "unchecked"
    record.input_size = number(attributes, names.INPUT_SIZE)
    is_empty = attributes.get(names.OUTPUT_SIZE) in (0, "0")
    record.output_size = EMPTY if is_empty else number(attributes, names.OUTPUT_SIZE)
    for mark in _strings(attributes.get(names.PAYLOAD_MARKS)):
        side, _, key = mark.partition(" ")
        record.marks += (GarbleSign(_side(side), key),)
    for event in span.events:
        if event.name == names.FINDING_EVENT and event.attributes.get(names.RULE) == "contract":
            found = event.attributes
            mode = found.get(names.ON_VIOLATION)
            violation = Violation(
                _side(found.get(names.SIDE)),
                text(found, names.PATH),
                text(found, names.DETAIL),
                cast(OnViolation, mode) if mode in ("warn", "raise") else "fault",
                text(found, names.SENDER),
                text(found, names.TO) if record.role != "step" else "",
            )
            record.violations += (violation,)


def _side(value: Any) -> Side:
    return "output" if value == "output" else "input"


def read_events(span: Span, record: Record) -> None:
    """Outcomes, whoever wrote them, and the findings that only their author can know."""
    for event in span.events:
        if event.name == names.OUTCOME_EVENT:
            record.outcomes += (_outcome(event, span),)
        elif event.name == names.FINDING_EVENT and span.name != names.VERDICT_SPAN:
            found = event.attributes
            if (rule := text(found, names.RULE)) in DESK_RULES:
                state = text(found, names.TO) or names.UNKNOWN
                record.findings += (Finding(rule, state, None, text(found, names.DETAIL), (span.span_id,)),)


def _outcome(event: Event, span: Span) -> Outcome:
    found = event.attributes
    label = text(found, names.OUTCOME_RESULT, "gen_ai.evaluation.score.label").lower().replace(" ", "_")
    return Outcome(
        name=text(found, "gen_ai.evaluation.name"),
        # A score alone is unknown, since only its author knows which way is good.
        result="unknown" if "error.type" in found else _LABELS.get(label, "unknown"),
        time=event.time or span.end,
        state=text(found, names.TO),
        failure_mode=text(found, names.FAILURE_MODE),
        run_id=text(found, names.OUTCOME_RUN_ID) or text(span.attributes, names.OUTCOME_RUN_ID),
        session=text(found, names.OUTCOME_SESSION),
    )


def write_evidence(record: Record, attributes: dict[str, Any], events: list[TagEvent]) -> None:
    """Adds what a reader cannot work out from a span whose content is gone."""
    if record.signs:
        attributes[names.SIGNS] = msgspec.json.encode(record.signs[:MAX_SIGNS]).decode()
    # An error that a sign shows is left to the reader, whose config may give its rule another level.
    if record.ending != "well" and record.error_type not in RULES:
        attributes[names.ENDING] = record.ending
        if is_type_name(record.error_type):
            attributes[names.ERROR_TYPE] = record.error_type
        if record.error_digests:
            attributes[names.ERROR_DIGESTS] = record.error_digests
    if record.attempt is not None:
        values = msgspec.structs.astuple(record.attempt)
        attributes.update((keys[0], value) for keys, value in zip(_ATTEMPT_KEYS, values, strict=True) if value)
    if record.side_effect:
        attributes[names.SIDE_EFFECT] = True
    if record.digest:
        attributes[names.INPUT_DIGEST] = record.digest
    if record.resumed:
        attributes[names.RUN_RESUMED] = True
    if (record.dialect or record.closed_early) and (hints := _hints(record)):
        attributes[names.HINTS] = _as_json(hints)

    if record.role != "step" and not (record.has_input or record.has_output or record.violations or record.marks):
        return
    attributes[names.PAYLOAD_RESULT] = "violated" if record.violations else "passed" if record.checked else "unchecked"
    if not (record.has_input and record.has_output):
        attributes[names.PAYLOAD_ABSENT] = "output" if record.has_input else "input" if record.has_output else "both"
    if record.input_size:
        attributes[names.INPUT_SIZE] = record.input_size
    if record.output_size:
        attributes[names.OUTPUT_SIZE] = max(record.output_size, 0)
    if record.marks:
        attributes[names.PAYLOAD_MARKS] = [f"{mark.side} {mark.key}" for mark in record.marks]
    for violation in record.violations:
        broken = Finding("contract", violation.state or record.name, violation.path, violation.detail)
        name, found = finding_event(broken)
        found |= {names.SIDE: violation.side, names.ON_VIOLATION: violation.on_violation}
        events.append((name, found | ({names.SENDER: violation.sender} if violation.sender else {})))


def _hints(record: Record) -> dict[str, Any]:
    hints: dict[str, Any] = {}
    for key, field in _FROM_CONTENT.items():
        if getattr(record, field):
            hints[key] = True
    if record.requests is False:
        hints["requests"] = False
    if record.role == "handoff" and record.name:
        hints["target"] = record.given_name
    if record.role == "note" and record.links:
        hints["links"] = record.links
    if record.evidence:
        hints["evidence"] = record.evidence
    if record.hints and record.role in ("note", "turn"):
        hints["dialect"] = record.hints
    return hints


def finding_event(finding: Finding) -> TagEvent:
    found: dict[str, Any] = {names.RULE: finding.rule, names.TO: finding.state, names.DETAIL: finding.detail}
    if finding.path is not None:
        found[names.PATH] = finding.path
    if finding.span_ids:
        found[names.SPAN_IDS] = finding.span_ids
    return names.FINDING_EVENT, found


def step_tags(run: Run) -> dict[str, dict[str, Any]]:
    """Tags for the steps of a judged run, by span id."""
    causes = {fault.target_step: fault.cause for fault in reversed(run.faults)}
    senders = {t.target_step: t.source_step for t in reversed(run.transitions)}
    tags = {}
    for index, step in enumerate(run.steps):
        found = tags[step.span_id] = {
            names.FROM: step.predecessor,
            names.TO: step.state,
            names.BASIS: step.basis,
            names.WORKFLOW: run.workflow,
            names.RUN_ID: run.run_id,
        }
        if senders.get(index, -1) >= 0:
            found[names.FROM_SPAN_ID] = run.steps[senders[index]].span_id
        if index in causes or step.ending in FAILED:
            found[names.CAUSE] = causes.get(index, step.ending)
    return tags


MAX_VERDICT_FINDINGS = 64


def verdict_tags(run: Run) -> tuple[dict[str, Any], list[TagEvent]] | None:
    """The attributes and events of a run's verdict span, if it needs one."""
    if run.result == "ok" and not run.findings:
        return None
    attributes = {
        names.KIND: "verdict",
        "gen_ai.workflow.name": run.workflow,  # Some backends drop spans that have no `gen_ai` attribute.
        names.WORKFLOW: run.workflow,
        names.RUN_ID: run.run_id,
        names.RUN_RESULT: run.result,
        names.FROM: run.last_success,
        names.TO: run.first_failure,
        names.CAUSE: run.cause,
        names.ERROR_TYPE: run.error_type,
        names.ORIGIN: run.origin,
        names.BASIS: run.basis,
        names.FAILURE_MODE: run.failure_mode,
        names.SESSION_ID: run.session,
    }
    events = [finding_event(finding) for finding in run.findings[:MAX_VERDICT_FINDINGS]]
    return {key: value for key, value in attributes.items() if value is not None}, events
