"""What a desk wrote on its spans. Only it can know these."""

from otel_handoff._checks.check import Check
from otel_handoff._engine.problems import Evidence, Problem
from otel_handoff._rules import DESK_RULES


def of_run(evidence: Evidence) -> list[Problem]:
    tree = evidence.tree
    return [
        Problem(found.rule, tree.scope_of[record.span_id], found.detail, span_ids=found.span_ids, names=found.state)
        for record in tree.records
        if record.findings
        for found in record.findings
    ]


CHECK = Check(rules=DESK_RULES, run=of_run)
