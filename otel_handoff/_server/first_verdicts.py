"""Decides what a close adds to the counters. A counter cannot go down, so only a run's first verdict counts."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from otel_handoff._engine.counts import counts, finding_count, outcome_count
from otel_handoff._engine.records import Finding, Record
from otel_handoff._engine.runs import Run
from otel_handoff._live.counters import Exemplar
from otel_handoff._live.losses import warn_once
from otel_handoff._server.service_counters import ServiceCounters
from otel_handoff._server.trace_groups import Group

LATE = "Spans came after their run had been counted, and the counters miss them. Raise --grace."
_COUNTED_ELSEWHERE = (
    "An app counts its own runs, so they are on the page but not in /metrics. "
    "To count them here, set OTEL_HANDOFF_COUNTERS=false in the app."
)


class FirstVerdicts:
    """Counts each run at its first close, unless an app or an earlier process has."""

    def __init__(self, counters: ServiceCounters) -> None:
        self.enabled = True
        self._counters = counters

    @contextmanager
    def counting(self, enabled: bool) -> Iterator[None]:
        """Turn it off for spans that have been counted before, here or by the process that stored them."""
        self.enabled = enabled
        try:
            yield
        finally:
            self.enabled = True

    def run(self, run: Run, alone: Run, group: Group, records: list[Record]) -> None:
        """`alone` is the run as it stands without its session."""
        if not self.enabled:
            return
        if run.counted:
            warn_once(_COUNTED_ELSEWHERE)
            self._check_all_counted(run, records)
            # No app sees a session's other turns.
            self.findings(run, [finding for finding in run.findings if finding not in alone.findings])
            return
        self._counters.of(run.service, run.version).add_run(run)
        if run.findings:
            self.loops(run, group, closing=True)

    def loops(self, run: Run, group: Group, *, closing: bool = False) -> None:
        """A run that loops may never close, so its loops are counted when they are first seen."""
        early = list(group.loops)
        for finding in run.findings:
            if finding.rule != "loop" or run.counted:
                continue
            if finding.state in early:
                early.remove(finding.state)
                continue
            self.findings(run, [finding])
            if not closing:
                group.loops += (finding.state,)
        if closing:
            group.loops = tuple(early)

    def findings(self, run: Run, findings: Iterable[Finding]) -> None:
        for finding in findings if self.enabled else ():
            exemplar = Exemplar(run.trace_id, finding.span_ids[-1] if finding.rule == "loop" else "", time.time())
            store = self._counters.of(run.service, run.version)
            store.add([finding_count(run.workflow, finding.state, finding.rule)], exemplar)

    def notes(self, records: list[Record], runs: list[Run], revised: list[Run]) -> None:
        """What new records add that no first verdict counts: evaluations of a counted run, and a desk's findings."""
        if not self.enabled:
            return
        notes = [record for record in records if not record.counted and (record.role == "note" or not runs)]
        new = {(outcome.name, outcome.time) for record in notes for outcome in record.outcomes}
        again = {run.run_id for run in revised}
        for run in runs:
            if run.counted or run.run_id in again:
                found = (outcome for outcome in run.outcomes if (outcome.name, outcome.time) in new)
                self._counters.of(run.service, run.version).add([outcome_count(run.workflow, each) for each in found])
        for record in () if runs else notes:
            for finding in record.findings:
                store = self._counters.of(record.service, record.version)
                store.add([finding_count(record.service, finding.state, finding.rule)])

    def revision(self, before: list[Run], after: list[Run], spans: int) -> None:
        """Late spans are a loss only if they would have changed a count."""
        if self.enabled and not all(run.counted for run in before) and _summed(before) != _summed(after):
            self._counters.lose("late_spans", LATE, spans, (before[0].service, before[0].version))

    def _check_all_counted(self, run: Run, records: list[Record]) -> None:
        """An app has counted its part as a run. Adding the whole would count that run, and its failure, twice."""
        steps = {step.span_id for step in run.steps}
        counting = {record.service for record in records if record.counted}
        if any(record.span_id in steps and record.service not in counting for record in records):
            message = (
                f"{min(counting, default='A service')} counts its own part of traces that span several services, "
                "so the other parts are in no counter. Set OTEL_HANDOFF_COUNTERS=false there."
            )
            self._counters.lose("partly_counted", message, 1, (run.service, run.version))


def _summed(runs: Iterable[Run]) -> Counter[tuple[str, tuple[str, ...]]]:
    total: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for run in runs:
        for metric, labels, n in counts(run):
            total[metric.name, labels] += n
    return total
