"""Checks what a step of the app's own takes and gives, and notes the results on its record."""

from typing import Any

from opentelemetry import trace

from otel_handoff._api.definition import Definition, ValueChecks
from otel_handoff._engine.records import Record, Side, Violation
from otel_handoff._payloads import Survey, scan, survey
from otel_handoff._pipeline import Pipeline

_TOOL_CONTENT = {"input": "gen_ai.tool.call.arguments", "output": "gen_ai.tool.call.result"}


def examine(
    value: Any, side: Side, definition: Definition, record: Record, pipeline: Pipeline, span: trace.Span
) -> tuple[Violation, ...]:
    """Returns the violations found. For a function, the input is its arguments by name."""
    max_bytes = pipeline.config.limits.max_payload_bytes
    violations, complete = check_contracts(value, side, definition, record.name, pipeline)
    first = not (record.has_input or record.has_output)
    if side == "input":
        by_name = type(definition.checks) is not ValueChecks
        seen = survey(value, max_bytes)
        found = scan(seen, side, by_name=by_name, max_bytes=max_bytes)
        record.has_input = True
        # Two calls with no arguments may still differ, in the object that they belong to or in their closure.
        if not by_name or value:
            record.digest = pipeline.digester.of(seen, max_bytes)
    else:
        seen = value
        found = scan(value, side, max_bytes=max_bytes)
        record.has_output = True
    record.checked = complete and found.complete and (first or record.checked)
    if violations:
        record.violations += violations
    if found.marks:
        record.marks += found.marks
    if found.objects:
        record.objects += found.objects
    if pipeline.config.capture_content:
        _capture(survey(seen, max_bytes), side, definition, span)
    return violations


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
