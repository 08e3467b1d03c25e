"""The engine's entry: a trace's records in, its runs out."""

from collections.abc import Mapping, Sequence

from otel_handoff._engine.partition import partition
from otel_handoff._engine.records import Outcome, Record, Rules
from otel_handoff._engine.runs import Run
from otel_handoff._engine.silent import confirm_marks
from otel_handoff._engine.tree import Tree, grow
from otel_handoff._engine.verdict import judge


def judge_trace(
    records: list[Record], rules: Rules, late: Mapping[str, Sequence[Outcome]], *, whole: bool
) -> tuple[list[Run], int]:
    """The runs, and the number of lone tool spans. `records` must be distinct and in order."""
    runs, orphans = [], 0
    for part in partition(records, rules):
        tree = grow(part)
        if tree.containers or tree.root.record.role == "run" or not _only_lone_tools(tree):
            confirm_marks(tree.records)
            runs.append(judge(part, tree, rules, late, whole=whole))
        else:
            orphans += len(tree.root.steps)
    return runs, orphans


def _only_lone_tools(tree: Tree) -> bool:
    """True also where there is no step at all."""
    if any(node.record.kind != "tool" for node in tree.steps):
        return False
    top = tree.root.record
    served = top.entry and bool(top.parent_id)
    return served or all(node.record.entry or not node.record.parent_id for node in tree.root.steps)
