"""The tags that say what went wrong in a live step, as far as that is known at its end."""

from collections.abc import Callable
from typing import Any

from otel_handoff import _names as names
from otel_handoff._dialects.tags import TagEvent, finding_event
from otel_handoff._engine.records import FAILED, Finding, Record
from otel_handoff._engine.silent import CAUSE_OF, applies, counts_against, garbling
from otel_handoff._engine.tree import StepNode


def fault_tags(
    node: StepNode, first_call: Record | None, last_call: Record | None, shown: Callable[[Record], set[str]]
) -> tuple[dict[str, Any], list[TagEvent]]:
    """The step's model calls stand in for payloads that it lacks. `shown` gives the marks that are no news."""
    record = node.record
    taken = record if record.has_input else first_call or record
    given = record if record.has_output else last_call or record
    causes, events, violated = [], [], False
    for side, holder in (("input", taken), ("input", node.handed), ("output", given)):
        if holder is None:
            continue
        for violation in holder.violations:
            if violation.side == side and applies(violation, node.state, node.source):
                violated = True
                causes += [CAUSE_OF[violation.side]] if violation.on_violation != "warn" else []
        marks = [mark for mark in holder.marks if mark.side == side and counts_against(mark)]
        if new := [mark for mark in marks if mark.key not in shown(record)]:
            shown(record).update(mark.key for mark in new)
            violated = True
            causes.append(CAUSE_OF[new[0].side])
            events.append(finding_event(Finding("garbled", node.state, None, garbling(new[0]))))
    checked = record.checked or taken.checked or given.checked
    attributes = {names.PAYLOAD_RESULT: "violated" if violated else "passed" if checked else "unchecked"}
    if causes or record.ending in FAILED:
        attributes[names.CAUSE] = causes[0] if causes else record.ending
    return attributes, events
