"""Splits the records of a trace into runs."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from otel_handoff._engine.records import Record, Rules

Children = dict[str, list[Record]]
"""Records by their parent's span id, each list in order of start."""

_IN_ORDER = attrgetter("start", "end", "span_id")


class Part(Struct):
    """The records of one run."""

    run_id: str
    tops: list[Record]
    """Those whose parent is not in the run, in order of start."""
    children: Children
    rooted: bool = False
    """Its first top span begins a run, whatever lies above it."""


def distinct(records: Iterable[Record]) -> list[Record]:
    """One record per span, in an order that does not depend on the order of arrival."""
    ordered = sorted(records, key=_IN_ORDER)
    latest = {record.span_id: record for record in ordered}
    return ordered if len(latest) == len(ordered) else sorted(latest.values(), key=_IN_ORDER)


def partition(records: list[Record], rules: Rules) -> list[Part]:
    """`records` must be distinct and in order."""
    known = {record.span_id for record in records}
    tops: list[Record] = []
    children: Children = {}
    further, declared = set(), 0
    for record in records:
        parent = record.parent_id
        if parent not in known or parent == record.span_id:
            tops.append(record)
        elif parent in children:
            children[parent].append(record)
        else:
            children[parent] = [record]
        if record.run_id:
            further.add(record.run_id)
        if record.role == "run":
            declared += 1
    if not tops:
        return []

    whole = Part("", tops, children)
    if len(tops) == 1 and tops[0].role == "run":
        further.discard(tops[0].run_id)
        whole.run_id, whole.rooted = tops[0].run_id, True
    prefix = tops[0].trace_id + "-"
    if further:
        whole.run_id = whole.run_id or min((name for name in further if not name.startswith(prefix)), default="")
        further = {name for name in further if name.startswith(prefix)}
    whole.run_id = whole.run_id or tops[0].trace_id

    if not further and declared <= whole.rooted:
        return _split_by_age(whole, rules)
    parts = _split_by_run(whole, further, prefix)
    return [piece for part in parts if part.tops for piece in _split_by_age(part, rules)]


def _split_by_run(whole: Part, further: set[str], prefix: str) -> list[Part]:
    """Cuts out explicit runs, and those that a live process began after a close."""
    children: Children = {}
    main = Part(whole.run_id, [], children, whole.rooted)
    parts = {main.run_id: main}
    pending: list[tuple[Record, Part, bool]] = [(top, main, True) for top in reversed(whole.tops)]
    while pending:
        record, part, is_top = pending.pop()
        own_id = prefix + record.span_id
        if is_top and whole.rooted:
            run_id = main.run_id
        elif record.run_id in further:
            run_id = record.run_id
        elif record.role == "run" or own_id in further:
            run_id = own_id
        else:
            run_id = part.run_id
        if is_top or run_id != part.run_id:
            part = parts.setdefault(run_id, Part(run_id, [], children))
            part.rooted = part.rooted or run_id == own_id or record.role == "run"
            part.tops.append(record)
        else:
            children.setdefault(record.parent_id, []).append(record)
        pending.extend((child, part, False) for child in reversed(whole.children.get(record.span_id, ())))
    for part in parts.values():
        part.tops.sort(key=_IN_ORDER)
    return list(parts.values())


def outlives_runs(root: Record, rules: Rules) -> bool:
    return root.role in ("other", "run") and root.end - root.start >= rules.max_run_seconds * 1e9


def _split_by_age(part: Part, rules: Rules) -> list[Part]:
    """Under a root that lives for hours, such as a websocket's, each top-level step or container is a run."""
    root = part.tops[0]
    if not outlives_runs(root, rules):
        return [part]
    pieces = []
    pending = list(part.children.get(root.span_id, ()))
    while pending:
        record = pending.pop()
        if record.role in ("step", "container"):
            record.workflow = root.name if root.role == "run" else record.workflow
            record.session = record.session or root.session
            pieces.append(Part(f"{record.trace_id}-{record.span_id}", [record], part.children, rooted=True))
        else:
            pending.extend(part.children.get(record.span_id, ()))
    if len(part.tops) > 1:
        pieces.append(Part(part.run_id, part.tops[1:], part.children))
    return pieces
