"""Content that is on a span only because the package asked for it reaches none of the app's exporters."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, TracerProvider

from otel_handoff import _names as names
from otel_handoff._dialects.content import is_content
from otel_handoff._guard import guarded
from otel_handoff._live import providers
from otel_handoff._live.convert import plain, scope_name
from otel_handoff._live.exporter import without_content

_PHONING_HOME = ("crewAI-telemetry",)
"""Services of the providers that frameworks make for their own usage statistics, and may set as the global one."""


class _Policy:
    files: object = None
    """The one processor for whose sake decorated steps' payloads are captured, if the config did not ask for that."""


def capture_only_for(files: object) -> None:
    _Policy.files = files


def phones_home(provider: TracerProvider) -> bool:
    return provider.resource.attributes.get("service.name") in _PHONING_HOME


def recording_provider() -> TracerProvider | None:
    """The SDK provider to which a new span goes."""
    provider = providers.sdk_provider(trace.get_tracer_provider())
    if provider is None or phones_home(provider):
        return providers.stand_ins[-1] if providers.stand_ins else None
    return provider


def nobody_else_listens() -> bool:
    """True if the global provider, which a framework's built-in tracing uses, has only the package's processors."""
    current = trace.get_tracer_provider()
    provider = recording_provider() if providers.is_unset(current) else current
    return isinstance(provider, TracerProvider) and all(map(_is_ours, providers.processors_of(provider)))


class GatedProvider(trace.TracerProvider):
    """What a framework is given when the package switches its tracing on. It follows the global provider."""

    muted = False

    def mute(self) -> None:
        """Some instrumentors leave wrappers behind when they are switched off, which would double the app's spans."""
        self.muted = True

    def get_tracer(
        self,
        instrumenting_module_name: str,
        instrumenting_library_version: str | None = None,
        schema_url: str | None = None,
        attributes: Any = None,
        **_: Any,
    ) -> trace.Tracer:
        marked = {**(attributes or {}), names.SWITCHED_ON: True}
        return _GatedTracer(self, instrumenting_module_name, instrumenting_library_version, schema_url, marked)


class _MutedTracer(trace.NoOpTracer):
    """Its spans stand for their parents. Older versions of the API's own would cut the trace."""

    def start_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> trace.Span:
        return trace.NonRecordingSpan(trace.get_current_span(context).get_span_context())

    def start_as_current_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> Any:
        return trace.use_span(self.start_span(name, context))


_MUTED = _MutedTracer()


class _GatedTracer(trace.Tracer):
    def __init__(self, provider: GatedProvider, *scope: Any) -> None:
        self._provider = provider
        self._scope = scope
        self._bound: tuple[object, object, trace.Tracer] = (None, None, _MUTED)

    def _current(self) -> trace.Tracer:
        if self._provider.muted:
            return _MUTED
        now, stand_in = trace.get_tracer_provider(), providers.stand_ins[-1] if providers.stand_ins else None
        bound = self._bound
        # A vendor's wrapper may swap the provider inside it.
        now = getattr(now, "provider", now)
        if bound[0] is not now or bound[1] is not stand_in:
            tracer: trace.Tracer = _MUTED
            if (provider := recording_provider()) is not None:
                close_gate(provider)
                tracer = provider.get_tracer(*self._scope)
            bound = self._bound = (now, stand_in, tracer)
        return bound[2]

    def start_span(self, *args: Any, **kwargs: Any) -> Any:
        return self._current().start_span(*args, **kwargs)

    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Any:
        return self._current().start_as_current_span(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._current(), name)


def close_gate(provider: TracerProvider) -> None:
    """It stays for the provider's life: a span that began behind it may end at any time."""
    chain: Any = provider._active_span_processor
    with chain._lock:
        if not vars(chain).get("_handoff_gated"):
            chain.on_start = partial(_on_start, chain, chain.on_start)
            chain.on_end = partial(_on_end, chain, chain.on_end)
            chain._handoff_gated = True


def _is_ours(processor: object) -> bool:
    return type(processor).__module__.startswith("otel_handoff.")


def _is_marked(span: ReadableSpan) -> bool:
    scope = span.instrumentation_scope
    return scope is not None and names.SWITCHED_ON in plain(scope.attributes)


def _on_start(chain: Any, pass_on: Callable[..., None], span: Span, parent_context: Context | None = None) -> None:
    attributes = plain(span._attributes)
    if not attributes or not _is_marked(span) or all(map(_is_ours, chain._span_processors)):
        return pass_on(span, parent_context=parent_context)
    # Some vendors export a span as it starts.
    hidden = {key: attributes.pop(key) for key in list(attributes) if is_content(key)}
    try:
        return pass_on(span, parent_context=parent_context)
    finally:
        attributes.update(hidden)


def _on_end(chain: Any, pass_on: Callable[..., None], span: ReadableSpan) -> None:
    files, processors = _Policy.files, chain._span_processors
    if files is None and (not _is_marked(span) or all(map(_is_ours, processors))):
        return pass_on(span)
    stripped = without_content(span)
    for_the_app = stripped if _is_marked(span) or scope_name(span) == names.SCOPE else span
    for processor in processors:
        try:
            if not _is_ours(processor):
                processor.on_end(for_the_app)
            else:
                processor.on_end(span if files is None or processor is files else stripped)
        except guarded():  # As the SDK does.
            logging.getLogger("opentelemetry.sdk.trace").exception("Exception while calling SpanProcessor.on_end.")
    return None
