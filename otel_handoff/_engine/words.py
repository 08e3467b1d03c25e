"""Hands a run the words of its spans, for a reader. No verdict depends on them."""

from msgspec import structs

from otel_handoff._engine.records import BY_START, Line, Words
from otel_handoff._engine.tree import Tree


def gather_words(tree: Tree) -> list[Words]:
    """In order of start, each with its step. A model call loses the messages that only repeat its step's last call."""
    found = []
    wrappers = _calls_around_calls(tree)
    before: dict[int, tuple[Line, ...]] = {}
    for record in sorted(tree.records, key=BY_START):
        is_part = record.role in ("turn", "other", "note", "handoff") and record is not tree.root.record
        if record.words is None or is_part or record.span_id in wrappers:
            continue
        words = structs.replace(record.words, role=record.role, step=tree.scope_of[record.span_id].index)
        if record.role == "model":
            earlier, before[words.step] = before.get(words.step, ()), words.given + words.gave
            pairs = enumerate(zip(earlier, words.given, strict=False))
            words.repeated = next((n for n, (old, new) in pairs if old != new), min(len(earlier), len(words.given)))
            words.given = words.given[words.repeated :]
        found.append(words)
    return found


def _calls_around_calls(tree: Tree) -> set[str]:
    """A second tracer's span of a model call, or a library's around its whole loop, says again what is said inside."""
    above: dict[str, str] = {}
    wrappers = set()
    for record in tree.records:  # A parent comes before its children.
        outer = above.get(record.parent_id, "")
        if record.role == "model" and outer and record.words is not None and record.words.gave:
            wrappers.add(outer)
        above[record.span_id] = record.span_id if record.role == "model" else "" if record.role == "step" else outer
    return wrappers
