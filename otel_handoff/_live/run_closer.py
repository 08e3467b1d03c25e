"""At a run's close: judges it, counts it, writes its verdict, and lets its memory go."""

from collections import OrderedDict
from collections.abc import Callable, Iterable

from opentelemetry.sdk.trace import ReadableSpan

from otel_handoff import _names as names
from otel_handoff._engine.records import Outcome
from otel_handoff._engine.runs import Run
from otel_handoff._guard import guarded
from otel_handoff._live.convert import service_of, span_hex
from otel_handoff._live.losses import failed, lose
from otel_handoff._live.open_runs import MAX_REMEMBERED_RUNS, OpenRun
from otel_handoff._live.tagger import Tagger
from otel_handoff._live.tail import TailBuffer
from otel_handoff._live.verdict_span import write_verdict
from otel_handoff._pipeline import Tracker
from otel_handoff._pipeline.healthy import healthy_counts, workflow_of


class Closer:
    def __init__(self, tagger: Tagger) -> None:
        self.tail: TailBuffer | None = None
        self.listeners: list[Callable[[Run], None]] = []
        self._tagger = tagger
        self._workflows: OrderedDict[str, str] = OrderedDict()

    def finish(self, run: OpenRun, last: ReadableSpan | None = None) -> bool:
        """Returns whether it was a run at all. `last` is the unsampled span whose end closed it. Never raises."""
        keep = judged = False
        try:
            if run.tracker is not None and not (run.open_spans or run.untracked) and self._count_healthy(run.tracker):
                judged = True
            elif run.tracker is not None or run.open_spans:
                verdicts = self._judge(run)
                judged = bool(verdicts)
                keep = self._report(run, verdicts)
            if self.tail is not None and (keep or run.held):
                self.tail.release(run, export=keep)
                if keep and last is not None:
                    self.tail.export(last)
        except guarded() as error:
            failed("closing a run", error, self._tagger.counters)
            if self.tail is not None:
                self.tail.release(run, export=False)
        # Without these cycles, the run is freed now and not by the collector.
        run.nodes.clear()
        run.tracker = None
        return judged

    def count_late(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.run_id and self._tagger.counting:
                workflow = self._workflows.get(outcome.run_id, names.UNKNOWN)
                self._tagger.counters.add(names.OUTCOMES, (workflow, outcome.state or names.UNKNOWN, outcome.result))

    def _count_healthy(self, tracker: Tracker) -> bool:
        healthy = tracker.healthy()
        if healthy is None:
            return False
        workflow = workflow_of(healthy[0])
        if self._tagger.counting:
            self._tagger.counters.add_healthy(workflow, *healthy_counts(workflow, healthy[1]))
        self._remember(tracker.run_id, workflow)
        for listener in self.listeners:
            listener(tracker.close(())[0])
        return True

    def _remember(self, run_id: str, workflow: str) -> None:
        self._workflows[run_id] = workflow
        if len(self._workflows) > MAX_REMEMBERED_RUNS:
            self._workflows.popitem(last=False)

    def _judge(self, run: OpenRun) -> list[Run]:
        closing = self._tagger.close(run)
        if closing is None:
            return []
        tracker, still_open = closing
        verdicts = tracker.close(still_open)
        # A root that lives for hours, with runs of their own below it, is no loss.
        above_runs = not any(verdict.span_id == span_hex(run.top.context.span_id) for verdict in verdicts)
        if verdicts and (never_ended := run.open_spans - (above_runs and run.top.end_time is None)):
            self._lose("span_never_ended", never_ended)
        if not verdicts and self._tagger.counting:
            workflow = service_of(run.top.resource)[0] or names.UNKNOWN
            for finding in run.findings:
                self._tagger.counters.add(names.FINDINGS, (workflow, finding.state, finding.rule))
        if dropped := run.untracked + (tracker.overflow.dropped if tracker.overflow else 0):
            self._lose("run_spans", dropped)
        return verdicts

    def _report(self, run: OpenRun, verdicts: list[Run]) -> bool:
        """Returns whether the run's unsampled spans are to be exported."""
        sampled = run.top.context.trace_flags.sampled
        tail = None if sampled else self.tail
        keep = tail is not None and any(verdict.result == "failed" for verdict in verdicts)
        opens = sampled or (keep and tail is not None and tail.for_exemplars)
        for verdict in verdicts:
            if self._tagger.counting:
                self._tagger.counters.add_run(verdict, exemplar=opens, skip_loops=True)
            self._remember(verdict.run_id, verdict.workflow)
            for listener in self.listeners:
                listener(verdict)
            if sampled or keep:
                span = write_verdict(verdict, run.top)
                if tail is not None and span is not None:
                    tail.export(span)
        if keep and run.not_held:
            self._lose("tail_buffer", run.not_held)
        return keep

    def _lose(self, reason: str, n: int) -> None:
        lose(reason, f"{names.LOST_REASONS[reason]} See handoff.lost{{reason={reason}}}.", n, self._tagger.counters)
