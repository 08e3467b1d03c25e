"""Counts what a trace's judging left out, so that a report never says "no failures" of what it did not judge."""

from collections.abc import Sequence

from msgspec import Struct

from otel_handoff._dialects.tool_loops import is_in_a_loop
from otel_handoff._engine.records import FAILED, Record
from otel_handoff._engine.verdict import Judged


class LeftOut(Struct, frozen=True, gc=False):
    orphans: int = 0
    """Lone tool spans, which are no run."""
    unjudged_traces: int = 0
    """Traces that hold no run. One that only carries an outcome or a verdict is not among them."""
    unjudged_with_errors: int = 0
    """Those of them in which a span failed."""
    loose_model_calls: int = 0
    """Model calls of a tool loop that are each a trace of their own, for lack of a parent span."""

    def __add__(self, other: "LeftOut") -> "LeftOut":
        return LeftOut(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))

    def __sub__(self, other: "LeftOut") -> "LeftOut":
        return LeftOut(*(getattr(self, name) - getattr(other, name) for name in self.__struct_fields__))


NOTHING = LeftOut()


def left_out(records: Sequence[Record], judged: Judged) -> LeftOut:
    """`records` are those of one trace, or of several that are joined."""
    if judged.runs:
        return LeftOut(judged.orphans) if judged.orphans else NOTHING
    return LeftOut(
        judged.orphans,
        len({record.trace_id for record in records if record.role != "note"}),
        len({record.trace_id for record in records if record.ending in FAILED and record.role != "note"}),
        sum(r.role == "model" and not r.parent_id and (bool(r.requests) or is_in_a_loop(r)) for r in records),
    )
