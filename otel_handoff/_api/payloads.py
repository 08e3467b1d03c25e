"""Checks what a step of the app's own takes and gives, and notes the results on its record."""

from typing import Any

from opentelemetry import trace

from otel_handoff._api.definition import Definition
from otel_handoff._engine.records import CheckResult, Record, Side, Violation
from otel_handoff._payloads import ABSENT, glance, scan, survey
from otel_handoff._pipeline import Pipeline
from otel_handoff._pipeline.inspection import Bound, is_error_envelope, own_words, passed_around, without_key

_TOOL_CONTENT = {"input": "gen_ai.tool.call.arguments", "output": "gen_ai.tool.call.result"}


def scan_input(value: Any, definition: Definition, record: Record, pipeline: Pipeline, max_bytes: int) -> bool:
    """Returns whether all of it was seen. For a function, the input is its arguments by name."""
    by_name = definition.by_name
    record.has_input = True
    # With no arguments, a poll is no loop, and a method's calls may differ in their object.
    comparable = not by_name or value or (record.side_effect and not definition.is_method)
    objects = None if record.side_effect else glance(value, max_bytes, by_name)
    if objects is not None:
        record.objects = objects
        if comparable:
            record.digest = pipeline.digester.of_plain(value)
        return True
    seen = survey(value, max_bytes)
    found = scan(seen, "input", by_name=by_name, max_bytes=max_bytes)
    record.marks, record.objects = found.marks, found.objects
    if comparable:
        arguments = without_key(seen.value, record, pipeline.digester) if record.side_effect else None
        record.digest = pipeline.digester.of(seen if arguments is None or seen.cut else arguments, max_bytes)
    return found.complete


def scan_output(value: Any, taken: Any, record: Record, max_bytes: int) -> bool:
    """Returns whether all of it was seen. `taken` is the step's input."""
    record.has_output = complete = True
    objects = glance(value, max_bytes, False)
    if objects is None:
        seen = survey(value, max_bytes)
        found = scan(seen, "output", max_bytes=max_bytes)
        value, objects, marks, complete = seen.value, found.objects, found.marks, found.complete
        if marks:
            if taken is not ABSENT:
                marks = own_words(marks, survey(taken, max_bytes), seen, foreign=False)
            record.marks += marks
            objects = passed_around((), objects, record.marks)
    if objects:
        record.objects += objects
        if record.kind == "tool" and is_error_envelope(value):
            record.error_type = "tool_error"
    return complete


def check_bound(
    value: Any, side: Side, definition: Definition, contracts: tuple[Bound, ...], max_bytes: int
) -> tuple[set[CheckResult], tuple[Violation, ...]]:
    """Applies the config's contracts."""
    results: set[CheckResult] = set()
    violations: tuple[Violation, ...] = ()
    for bound in contracts:
        if bound.side != side:
            continue
        if side == "input":
            checked = definition.checks.check_arguments(bound.contract, value, max_bytes)
        else:
            checked = bound.contract.check(value, max_bytes)
        results.add(checked.result)
        if checked.result == "violated":
            violations += (Violation(side, checked.path, checked.detail, bound.on_violation, bound.sender),)
    return results, violations


def capture(value: Any, side: Side, definition: Definition, span: trace.Span, max_bytes: int) -> None:
    seen = survey(value, max_bytes)
    if seen.cut:
        return
    content = seen.json().decode()
    if definition.kind == "tool":
        span.set_attribute(_TOOL_CONTENT[side], content)
    else:
        span.set_attributes({f"{side}.value": content, f"{side}.mime_type": "application/json"})
