"""What `instrument()` sets up: one processor, the providers that it has joined, and the exporters that it owns."""

import os
import sys
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from opentelemetry import metrics
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import DEFAULT_ON

from otel_handoff._config import Config, ConfigSource
from otel_handoff._dialects.content import StripPolicy
from otel_handoff._guard import guarded, ignoring
from otel_handoff._live import backends, scraping, sdk_patches
from otel_handoff._live.delivery import Delivery, DirectoryExporter
from otel_handoff._live.losses import failed, reporting, warn_once
from otel_handoff._live.meter_publishing import publish
from otel_handoff._live.pool_workers import PoolExport
from otel_handoff._live.processor import HandoffSpanProcessor
from otel_handoff._live.providers import is_ours
from otel_handoff._live.sampler import HandoffSampler, chosen_by_environment, drops_spans
from otel_handoff._live.sdk_internals import EndingProcessor, chain_of_provider, is_unset_meter_provider, processors_in
from otel_handoff._live.tail_buffer import TailBuffer
from otel_handoff._live.trace_directory import TraceDirectory
from otel_handoff._live.waiting import flush_within, within
from otel_handoff._live.zero_code.span_gate import close_gate, overlook, overlooks_any
from otel_handoff._live.zero_code.vendors import MLFLOW_SCOPE, is_mlflows, is_mlflows_echo, vendor_of

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider

EXIT_SECONDS = 5.0
"""How long an exit waits for a backend, once for spans and once for counters."""


class Installation:
    """All that `instrument()` has set up in this process. `stop` exports what is left and undoes it."""

    def __init__(self, config: ConfigSource) -> None:
        self.backends: list[Delivery] = []
        """They serve only providers that the package built. The app's own have their own exporters."""
        self.directories: dict[str, Delivery] = {}
        self.meter_provider: MeterProvider | None = None
        self.joined: weakref.WeakKeyDictionary[TracerProvider, _Attachment] = weakref.WeakKeyDictionary()
        self.undo = ExitStack()
        self.came_first = False
        """`instrument()` found no provider, so its own serves until the app or a vendor sets one."""
        self._propagating = False
        self._sampler = chosen_by_environment()
        self._wants_meter_provider = True
        self.pool_export = PoolExport()
        self.processor = self._new_processor(config)
        self._configured()

    @property
    def config(self) -> Config:
        return self.processor.pipeline.config

    def reconfigure(self, config: ConfigSource) -> None:
        earlier, self.processor = self.processor, self._new_processor(config)
        earlier.shutdown()
        self._configured()

    def write_to(self, path: str | os.PathLike[str]) -> None:
        directory = TraceDirectory(path, self.config.limits.max_directory_bytes)
        name = os.path.realpath(directory.path)
        if name not in self.directories:
            delivery = Delivery(DirectoryExporter(directory), self._stripping, local=True)
            self.directories = {**self.directories, name: delivery}
            self._configured()

    def build_provider(self) -> TracerProvider:
        provider = TracerProvider(shutdown_on_exit=False)
        if not isinstance(provider.sampler, HandoffSampler):
            provider.sampler = HandoffSampler(provider.sampler)
        _built.add(provider)
        self.join(provider)
        return provider

    def join(self, provider: TracerProvider) -> None:
        if provider not in self.joined:
            if self._sampler is not None and provider.sampler is DEFAULT_ON:  # It was made before the name was known.
                sdk_patches.set_sampler(provider, self._sampler)
            self.joined[provider] = _Attachment(self, provider)
            sdk_patches.add_processor(provider, self.joined[provider])
            if is_mlflows(provider.resource):
                overlook(provider, MLFLOW_SCOPE, is_mlflows_echo)
            self._configured()

    def export_from(self, provider: TracerProvider) -> None:
        """Send a provider's spans where the OTEL_* variables say, if the package built it."""
        if provider in _built:
            if not self.backends:
                self.backends = [Delivery(exporter, self._stripping) for exporter in backends.span_exporters()]
            self.joined[provider].exports = True
            self._configured()

    def export_counters(self, resource: Resource) -> None:
        """Build a meter provider if the app has none. It is not the global one, which the app may yet set."""
        if not self._wants_meter_provider or _app_has_meter_provider():
            return
        self._wants_meter_provider = False
        self.meter_provider = backends.meter_provider(resource)
        if self.meter_provider is not None:
            publish(self.processor.counters, self.meter_provider, lambda: not _app_has_meter_provider())

    def deliveries(self) -> list[Delivery]:
        return [*self.directories.values(), *self.backends]

    def stop(self) -> None:
        """Close open runs, export what is left, and leave the providers as they were."""
        self.processor.shutdown()
        for provider, attachment in list(self.joined.items()):
            sdk_patches.remove_processor(provider, attachment)
        self.undo.close()
        scraping.withdraw()
        for delivery in self.directories.values():
            delivery.shutdown()
        within(EXIT_SECONDS, [delivery.shutdown for delivery in self.backends])
        if self.meter_provider is not None:
            within(EXIT_SECONDS, [self.meter_provider.shutdown])
            backends.forget(self.meter_provider)

    def _new_processor(self, config: ConfigSource) -> HandoffSpanProcessor:
        processor = HandoffSpanProcessor(config=config)
        processor.closer.listeners.append(self.pool_export.note_run)
        return processor

    @property
    def _stripping(self) -> StripPolicy | None:
        config = self.config
        strips = config.allow_list or (config.strip_content and not config.capture_content)
        return StripPolicy.of(config) if strips else None

    def _configured(self) -> None:
        for delivery in self.deliveries():
            delivery.strip_by(self._stripping)
        room = self.config.limits.tail_buffer_bytes
        if room and self.deliveries() and self.processor.closer.tail is None:
            self.processor.closer.tail = TailBuffer(room, self._export_kept)
        if self.processor.closer.tail is not None:
            self.processor.closer.tail.for_exemplars = all(each.exports for each in self.joined.values())
        if self.config.propagate and not self._propagating:
            self._propagating = True
            self.undo.callback(_add_propagator())

    def _export_kept(self, span: ReadableSpan) -> None:
        for delivery in self.deliveries():
            delivery.on_end(span)


_built: weakref.WeakSet[TracerProvider] = weakref.WeakSet()


class _Attachment(EndingProcessor):
    """The installation's place in one provider. Shutting that provider down leaves the others at work."""

    def __init__(self, installation: Installation, provider: TracerProvider) -> None:
        self.exports = False
        self._installation = installation
        self._provider = weakref.ref(provider)
        self._chain = chain_of_provider(provider)
        self._processors: tuple[SpanProcessor, ...] = ()
        self._wired_by_hand = False

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if processors_in(self._chain) is not self._processors:
            self._review()
        if not self._wired_by_hand:
            self._installation.processor.on_start(span, parent_context)

    def on_ending(self, span: Span) -> None:
        self._installation.processor.on_ending(span)

    def on_end(self, span: ReadableSpan) -> None:
        installation = self._installation
        try:
            for delivery in installation.directories.values():
                delivery.on_end(span)
            if self.exports:
                for delivery in installation.backends:
                    delivery.on_end(span)
        except guarded() as error:
            failed("queueing a span", error)
        installation.processor.on_end(span)
        if installation.pool_export.is_due:
            with ignoring():
                installation.pool_export.flush(self.force_flush)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        installation = self._installation
        deliveries = installation.deliveries() if self.exports else installation.directories.values()
        # Whoever flushes the global providers cannot know of the package's own meter provider.
        return flush_within(timeout_millis / 1000, [*deliveries, installation.meter_provider])

    def shutdown(self) -> None:
        self._installation.processor.close_runs(self._chain)
        self.force_flush(int(EXIT_SECONDS * 1000))

    def _review(self) -> None:
        """At a provider's first span its set-up is complete, which it is not when the package joins it."""
        with reporting("joining a tracer provider"):
            self._processors = processors_in(self._chain)
            self._wired_by_hand = any(isinstance(each, HandoffSpanProcessor) for each in self._processors)
            if (provider := self._provider()) is not None:
                warn_if_sampled(provider)
                vendors = {vendor_of(each, provider.resource) for each in self._processors} - {""}
                if vendors or overlooks_any():
                    close_gate(provider)
                # These two join whatever provider they find, and the one that `instrument()` built exports.
                self.exports |= self._installation.came_first and not vendors.isdisjoint(("langfuse", "traceloop"))
                self._installation.export_counters(provider.resource)
                if self._installation.config.counters and not self._wired_by_hand and not self._is_for_files():
                    backends.warn_if_counters_go_nowhere()

    def _is_for_files(self) -> bool:
        """Whether the runs go to trace files, in an app that shows no sign of wanting metrics."""
        for_a_command = any(each is not self and is_ours(each) for each in self._processors)  # `otel-handoff run`.
        return for_a_command or (bool(self._installation.directories) and "prometheus_client" not in sys.modules)


def warn_if_sampled(provider: TracerProvider) -> None:
    if drops_spans(provider.sampler):
        warn_once(
            f"the sampler {provider.sampler.get_description()} drops spans, so the counters cover only sampled runs. "
            "For exact counts, wrap it in otel_handoff.HandoffSampler or set OTEL_TRACES_SAMPLER=handoff."
        )


def _app_has_meter_provider() -> bool:
    return not is_unset_meter_provider(metrics.get_meter_provider())


def _add_propagator() -> Callable[[], None]:
    # Importing `propagate` loads the propagators' entry points, one of which imports this package.
    from opentelemetry import propagate

    from otel_handoff._live.propagator import HEADER, FromFrameworks, HandoffPropagator

    before = propagate.get_global_textmap()
    ours = FromFrameworks([before] if HEADER in before.fields else [before, HandoffPropagator()])
    propagate.set_global_textmap(ours)

    def undo() -> None:
        if propagate.get_global_textmap() is ours:
            propagate.set_global_textmap(before)

    return undo
