"""Checks what a step of the app's own takes and gives, and notes the results on its record."""

from typing import Any

from opentelemetry import trace

from otel_handoff._api.definition import Definition, ValueChecks
from otel_handoff._engine.records import Record, Side, Violation
from otel_handoff._payloads import Survey, scan, survey
from otel_handoff._pipeline import Pipeline
from otel_handoff._pipeline.inspection import is_error_envelope, own_words, passed_around

_TOOL_CONTENT = {"input": "gen_ai.tool.call.arguments", "output": "gen_ai.tool.call.result"}


def examine(
    value: Any,
    side: Side,
    definition: Definition,
    record: Record,
    pipeline: Pipeline,
    span: trace.Span,
    taken: Survey | None,
) -> tuple[tuple[Violation, ...], Survey]:
    """Returns the violations, and the payload as it was seen. For a function, the input is its arguments by name."""
    max_bytes = pipeline.config.limits.max_payload_bytes
    violations, complete = check_contracts(value, side, definition, record.name, pipeline)
    first = not (record.has_input or record.has_output)
    seen = survey(value, max_bytes)
    if side == "input":
        by_name = type(definition.checks) is not ValueChecks
        found = scan(seen, side, by_name=by_name, max_bytes=max_bytes)
        record.has_input = True
        # With no arguments, a poll is no loop, and a method's calls may differ in their object.
        if not by_name or value or (record.side_effect and not definition.is_method):
            record.digest = pipeline.digester.of(seen, max_bytes)
        record.marks, record.objects = found.marks, found.objects
    else:
        found = scan(seen, side, max_bytes=max_bytes)
        record.has_output = True
        if found.marks:
            record.marks += own_words(found.marks, taken, seen, foreign=False) if taken else found.marks
            record.objects = passed_around(record.objects, found.objects, record.marks)
        else:
            record.objects += found.objects
        if record.kind == "tool" and seen.dicts and is_error_envelope(seen.value):
            record.error_type = "tool_error"
    record.checked = complete and found.complete and (first or record.checked)
    if violations:
        record.violations += violations
    if pipeline.config.capture_content:
        _capture(seen, side, definition, span)
    return violations, seen


def check_contracts(
    value: Any, side: Side, definition: Definition, state: str, pipeline: Pipeline
) -> tuple[tuple[Violation, ...], bool]:
    """The violations of the code's and the config's contracts, and whether every one could be checked."""
    checks = definition.checks
    max_bytes = pipeline.config.limits.max_payload_bytes
    result, violations = (checks.check_input if side == "input" else checks.check_output)(value, max_bytes)
    complete = result != "unchecked"
    for bound in pipeline.contracts(state) if definition.role != "run" else ():
        if bound.side != side:
            continue
        if side == "input":
            checked = checks.check_arguments(bound.contract, value, max_bytes)
        else:
            checked = bound.contract.check(value, max_bytes)
        if checked.result == "violated":
            violations += (Violation(side, checked.path, checked.detail, bound.on_violation, bound.sender),)
        elif checked.result == "unchecked":
            complete = False
    return violations, complete


def _capture(seen: Survey, side: Side, definition: Definition, span: trace.Span) -> None:
    if seen.cut:
        return
    content = seen.json().decode()
    if definition.kind == "tool":
        span.set_attribute(_TOOL_CONTENT[side], content)
    else:
        span.set_attributes({f"{side}.value": content, f"{side}.mime_type": "application/json"})
