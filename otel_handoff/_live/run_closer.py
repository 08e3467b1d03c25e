"""At a run's close: judges it, counts it, writes its verdict, and lets its memory go."""

from collections.abc import Callable

from opentelemetry.sdk.trace import ReadableSpan

from otel_handoff import _names as names
from otel_handoff._engine.counts import finding_count
from otel_handoff._engine.runs import Run
from otel_handoff._guard import guarded
from otel_handoff._live.convert import service_of, span_hex
from otel_handoff._live.losses import failed, lose
from otel_handoff._live.open_runs import OpenRun
from otel_handoff._live.tagger import records_still_open
from otel_handoff._live.tail_buffer import TailBuffer
from otel_handoff._live.verdict_span import write_verdict


class RunCloser:
    """Finishes the runs that `OpenRuns` has detached. It is called with no lock held."""

    def __init__(self) -> None:
        self.tail: TailBuffer | None = None
        """Holds unsampled spans, in case their run fails."""
        self.listeners: list[Callable[[Run], None]] = []

    def finish(self, run: OpenRun, last: ReadableSpan | None = None) -> bool:
        """Returns whether it was a run at all. `last` is the unsampled span whose end closed it. Never raises."""
        verdicts: list[Run] = []
        try:
            verdicts = _judge(run)
            keep = self._report(run, verdicts)
            if self.tail is not None and (keep or run.held):
                self.tail.release(run, export=keep)
                if keep and last is not None:
                    self.tail.export(last)
        except guarded() as error:
            failed("closing a run", error, run.owner.counters)
            if self.tail is not None:
                self.tail.release(run, export=False)
        # Without these cycles, the run is freed now and not by the garbage collector.
        run.nodes.clear()
        run.tracker = None
        return bool(verdicts)

    def _report(self, run: OpenRun, verdicts: list[Run]) -> bool:
        """Returns whether the run's unsampled spans are to be exported."""
        owner, sampled = run.owner, run.top.context.trace_flags.sampled
        tail = None if sampled else self.tail
        keep = tail is not None and any(verdict.result == "failed" for verdict in verdicts)
        opens = sampled or (keep and tail is not None and tail.for_exemplars)
        for verdict in verdicts:
            if owner.counting:
                owner.counters.add_run(verdict, exemplar=opens)
            owner.closed_runs.add(verdict)
            for listener in self.listeners:
                listener(verdict)
            if sampled or keep:
                span = write_verdict(verdict, run.top)
                if tail is not None and span is not None:
                    tail.export(span)
        if keep and run.not_held:
            _lose(run, "tail_buffer", run.not_held)
        return keep


def _judge(run: OpenRun) -> list[Run]:
    still_open = records_still_open(run) if run.open_spans else []
    if (tracker := run.tracker) is None:
        return []
    verdicts = tracker.close(still_open)
    if verdicts and run.open_spans:
        # A root that lives for hours, with runs of their own below it, is no loss.
        above_runs = not any(verdict.span_id == span_hex(run.top.context.span_id) for verdict in verdicts)
        if never_ended := run.open_spans - (above_runs and run.top.end_time is None):
            _lose(run, "span_never_ended", never_ended)
    if not verdicts and run.owner.counting:
        service, rules = service_of(run.top.resource)[0], run.owner.pipeline.rules
        lone = [found for found in run.findings if rules.level(found.rule, found.state) != "off"]
        run.owner.counters.add([finding_count(service, found.state, found.rule) for found in lone])
    if dropped := run.untracked + (tracker.overflow.dropped if tracker.overflow else 0):
        _lose(run, "run_spans", dropped)
    return verdicts


def _lose(run: OpenRun, reason: str, n: int) -> None:
    lose(reason, f"{names.LOST_REASONS[reason]} See handoff.lost{{reason={reason}}}.", n, run.owner.counters)
