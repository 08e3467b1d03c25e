"""The span processor. No exception leaves any of its hooks."""

import atexit
import sys
import threading
import weakref
from collections.abc import Iterable
from functools import partial
from time import time_ns
from typing import Any

from opentelemetry import context as context_api
from opentelemetry import metrics
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span

from otel_handoff import _names as names
from otel_handoff._config import Config, ConfigSource, config_or_defaults
from otel_handoff._guard import guarded, open_sdk_guards
from otel_handoff._live import losses, scraping
from otel_handoff._live.attempt_scope import ATTEMPT_KEY, AttemptScope
from otel_handoff._live.backends import warn_if_counters_go_nowhere
from otel_handoff._live.counters import CounterStore
from otel_handoff._live.exporter import strip_as_in
from otel_handoff._live.forks import renewed_in_child
from otel_handoff._live.meter_publishing import store_for
from otel_handoff._live.open_runs import OPEN_SPANS, OpenRun, OpenRuns, OpenSpan, Own, key_of
from otel_handoff._live.run_closer import RunCloser
from otel_handoff._live.sdk_internals import (
    EndingProcessor,
    at_end,
    at_start,
    context_of,
    ending_hook_works,
    processors_in,
    vanished,
)
from otel_handoff._live.tagger import abandon, end_foreign
from otel_handoff._live.verdict_span import VERDICT_SCOPE
from otel_handoff._pipeline import Pipeline

_LONGEST_SWEEP_SECONDS = 1.0
_SHORTEST_SWEEP_SECONDS = 0.02


class HandoffSpanProcessor(EndingProcessor):
    """Tags each step with its predecessor, checks payloads, writes each run's verdict and counts it.

    Its place among a provider's processors does not matter. `meter_provider` defaults to the global one, and
    `config` (a path, or a mapping with the file's keys) to `OTEL_HANDOFF_CONFIG` or `otel-handoff.toml`.
    """

    def __init__(self, meter_provider: metrics.MeterProvider | None = None, config: ConfigSource = None) -> None:
        open_sdk_guards()
        settings, problem = config_or_defaults(config)
        try:
            self.pipeline = Pipeline(settings)
        except guarded() as error:
            problem = f"the config is ignored and the defaults apply: {error}"
            settings = Config(allow_list=settings.allow_list)
            self.pipeline = Pipeline(settings)
        try:
            counters = store_for(meter_provider)
        except guarded() as error:
            counters = CounterStore()
            losses.failed("making the counters' instruments", error, counters)
        counters.configure(settings.limits.max_label_values, settings.states)
        strip_as_in(settings)
        losses.count_in(counters, settings.counters)
        if settings.prometheus:
            scraping.expose()
        if problem:
            losses.lose("bad_config", problem)
        for loss in vanished():
            losses.lose("sdk_changed", loss)
        self.counters = counters
        self.closer = RunCloser()
        self.meter_provider = meter_provider
        self._runs = OpenRuns(self.pipeline, counters)
        self._wraps_end = not ending_hook_works()
        self._sweeper: threading.Event | None = None
        self._chain: object = None
        self._stopped = False
        _processors.add(self)
        _newest[:] = [weakref.ref(self)]

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            ids, scope, chain = at_start(span)
            if (key := key_of(ids)) in OPEN_SPANS or self._stopped or scope is VERDICT_SCOPE:
                return
            if chain is not self._chain:
                self._join(chain, span.resource)
            node = self._runs.enter(span, key, parent_context)
            if scope is not Own.scope and node is not None:
                if AttemptScope.in_use:
                    node.block = context_api.get_current().get(ATTEMPT_KEY)  # type: ignore[assignment]
                if (handling := sys.exception()) is not None:
                    node.handling = id(handling)
                if self._wraps_end:
                    span.end = partial(self._end, node, span, span.end)  # type: ignore[method-assign]
            if self._runs.displaced:
                self._finish_displaced()
        except guarded() as error:
            self._failed("starting a span", error)

    def _end(self, node: OpenSpan, span: Span, end: Any, end_time: int | None = None) -> None:
        """Stands in for `span.end` on SDKs whose `on_ending` cannot write."""
        if getattr(span.end, "func", None) == self._end:
            del span.end  # It refers to the span. A wrapper that someone else has put over it stays.
        if end_time is None:
            end_time = time_ns()
        try:
            if not (node.end or node.run.closed):
                end_foreign(node, end_time or 1)
        except guarded() as error:
            self._failed("tagging a span", error)
        end(end_time)

    def on_ending(self, span: Span) -> None:
        """Tags a span that the package's decorators did not make."""
        if self._wraps_end:
            return
        try:
            ids, scope, end = at_end(span)
            node = None if scope is Own.scope else OPEN_SPANS.get(key_of(ids))
            if node is not None and not node.end and node.run.owner is self._runs:
                end_foreign(node, end or 1)
        except guarded() as error:
            self._failed("tagging a span", error)

    def on_end(self, span: ReadableSpan) -> None:
        try:
            node = OPEN_SPANS.get(key_of(context_of(span)))
            if node is None or node.left or (run := node.run).owner is not self._runs:
                return
            node.left = True
            if not node.end:  # Tagging failed, or someone called the class's `end` directly.
                node.end = span.end_time or 1
            closes = run.owner.leave(node)
            if self.closer.tail is not None and not span.context.trace_flags.sampled:
                if closes:
                    self.closer.finish(run, span)
                else:
                    self.closer.tail.hold(run, span)
            elif closes:
                if run.tracker is None and run.held is None:
                    run.nodes.clear()  # None of its spans mattered.
                else:
                    self.closer.finish(run)
        except guarded() as error:
            self._failed("ending a span", error)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Closes no run: one that is open may yet go on."""
        return True

    def shutdown(self) -> None:
        """Closes every open run, and counts it."""
        self._stopped = True
        self.close_runs()
        if self._sweeper is not None:
            self._sweeper.set()

    def close_runs(self, chain: object = None, *, for_good: bool = False) -> None:
        """`for_good` also ends the package's own open spans, which would otherwise never be exported."""
        with losses.reporting("closing open runs", self.counters):
            with self._runs.lock:
                closed = self._runs.detach_all(chain)
            for run in closed:
                own = [node for node in run.nodes.values() if node.record is not None]
                self.closer.finish(run)
                for node in reversed(own) if for_good else ():
                    abandon(node)

    def _join(self, chain: Any, resource: Resource) -> None:
        """At a provider's first span, see to it that open runs close while its exporters still work."""
        self._chain = chain
        scraping.label_with(resource)
        # One that `instrument()` made is not in the chain itself, and its installation does the warning.
        if self.meter_provider is None and self.pipeline.config.counters and self in processors_in(chain):
            warn_if_counters_go_nowhere()
        with self._runs.lock:
            joined = vars(chain).setdefault("_handoff_processors", weakref.WeakSet())
            if not joined and "shutdown" not in vars(chain):
                chain.shutdown = partial(_shut_down, joined, chain.shutdown)
            joined.add(self)
            if self._sweeper is not None:
                return
            self._sweeper = threading.Event()
        # Exit hooks run last in, first out, and by now the providers have registered theirs.
        atexit.unregister(close_all_runs)
        atexit.register(close_all_runs)
        limits = self.pipeline.config.limits
        interval = min(_LONGEST_SWEEP_SECONDS, limits.grace_seconds / 4, limits.max_run_seconds / 4)
        arguments = (weakref.ref(self), self._sweeper, max(interval, _SHORTEST_SWEEP_SECONDS))
        try:
            threading.Thread(target=_sweep, args=arguments, name="otel-handoff", daemon=True).start()
        except RuntimeError:  # The interpreter is exiting, or has no threads.
            losses.warn_once("no thread could be started, so a run with a span that never ends closes only at exit.")

    def _close_overdue(self) -> None:
        with losses.reporting("closing overdue runs", self.counters):
            with self._runs.lock:
                closed = self._runs.overdue()
            self._finish(closed)

    def _finish_displaced(self) -> None:
        runs = self._runs
        with runs.lock:
            displaced, runs.displaced = runs.displaced, []
        self._finish(run for run, for_room in displaced if not for_room)
        if early := self._finish(run for run, for_room in displaced if for_room):
            losses.lose("open_runs", names.LOST_REASONS["open_runs"], early, self.counters)

    def _finish(self, runs: Iterable[OpenRun]) -> int:
        return sum(self.closer.finish(run) for run in runs)

    def _failed(self, doing: str, error: Exception) -> None:
        losses.failed(doing, error, self.counters)

    def _after_fork(self) -> None:
        """The parent counts the runs that were open. Its sweeping thread does not exist here."""
        self._runs.detach_all()
        self._runs.lock = threading.RLock()
        self._sweeper = self._chain = None
        if self.closer.tail is not None:
            self.closer.tail.reset()


_processors = renewed_in_child(HandoffSpanProcessor._after_fork)
_newest: list[weakref.ref[HandoffSpanProcessor]] = []


def newest_processor() -> HandoffSpanProcessor | None:
    processor = _newest[0]() if _newest else None
    return processor if processor is not None and not processor._stopped else next(iter(all_processors()), None)


def all_processors() -> list[HandoffSpanProcessor]:
    return [processor for processor in list(_processors) if not processor._stopped]


def close_all_runs() -> None:
    for processor in all_processors():
        processor.close_runs(for_good=True)


def _shut_down(processors: Iterable[HandoffSpanProcessor], shutdown: Any) -> None:
    for processor in list(processors):
        processor.close_runs(shutdown.__self__, for_good=True)
    shutdown()


def _sweep(reference: "weakref.ref[HandoffSpanProcessor]", stop: threading.Event, interval: float) -> None:
    while not stop.wait(interval) and (processor := reference()) is not None:
        processor._close_overdue()
        del processor
