"""Where two tracers describe one call, it counts once. The records are one trace's, in order of start."""

from collections import defaultdict

from otel_handoff._dialects.translation import VENDOR
from otel_handoff._engine.records import FAILED, Record

_MAX_OPEN_TWINS = 64


def drop_twins(records: list[Record]) -> None:
    """Where a vendor and another tracer describe one call, leaves the vendor's record only its place in the tree.

    Twins have one role and name, and overlap, since both hold the call itself.
    """
    if not [record for record in records if record.hints and VENDOR in record.hints]:
        return
    dropped: set[str] = set()
    unpaired: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        if not record.dialect or record.role == "other":
            continue
        tracer, earlier = record.hinted(VENDOR) or "", unpaired[record.role, record.name]
        earlier[:] = [each for each in earlier[-_MAX_OPEN_TWINS:] if each.end >= record.start]
        twin = next((each for each in earlier if (each.hinted(VENDOR) or "") != tracer), None)
        if twin is None:
            earlier.append(record)
        else:
            earlier[:] = [each for each in earlier if each is not twin]
            dropped.add(max(record, twin, key=lambda each: each.hinted(VENDOR) or "").span_id)
    for record in records:
        if record.span_id in dropped:
            record.role, record.name, record.hints, record.tokens = "other", "", None, 0
        elif record.after_span_id in dropped:  # A live tag, written before the twins were known.
            record.after = record.after_span_id = ""


def settle_model_twins(records: list[Record]) -> None:
    """The engine takes the outermost of nested model spans for the call, so the one that knows most must be that."""
    calls = [record for record in records if record.role == "model"]
    if len(calls) > 1:
        _nest(calls)
        _drop_blind_wrappers(calls)


def _drop_blind_wrappers(calls: list[Record]) -> None:
    """A span around a streamed call may show neither the reply nor the error that the last span inside it does."""
    last_inside = {call.parent_id: call for call in calls}
    for outer in calls:
        inner = last_inside.get(outer.span_id)
        is_blind = outer.ending == "well" and outer.requests is None
        if inner and is_blind and (inner.requests is not None or inner.ending in FAILED):
            drop_wrapper(outer)


def drop_wrapper(call: Record) -> None:
    """Leaves a model span only its place in the tree, since one inside it describes the call better."""
    call.role, call.tokens = "other", 0


def _nest(calls: list[Record]) -> None:
    """Puts a model call inside the sibling that lasts all through it, if another tracer made that one.

    A provider's SDK may trace itself beneath an instrumentor whose span is not the current one. Calls that really run
    side by side come from one tracer, and so have one dialect, and content either both or neither.
    """
    running: defaultdict[str, list[Record]] = defaultdict(list)
    for call in calls:
        if call.parent_id:
            if earlier := running[call.parent_id]:
                earlier[:] = [each for each in earlier[-_MAX_OPEN_TWINS:] if each.end >= call.start]
            for outer in reversed(earlier):
                if outer.encloses(call) and (outer.dialect != call.dialect or outer.has_input > call.has_input):
                    call.parent_id = outer.span_id
                    break
            else:
                earlier.append(call)
