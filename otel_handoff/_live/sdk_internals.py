"""Every private OpenTelemetry name that the package reads. `sdk_patches.py` holds those that it overwrites.

A name is here only where the public route is missing, or costs more than the rest of our work on a span. Each function
still answers when its name is gone. `vanished()` probes the installed SDK once, so that the loss can be named.
"""

import importlib
import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from opentelemetry import metrics, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider, sampling

from otel_handoff._guard import guarded

NO_CHAIN = SpanProcessor()
"""Stands for a provider's chain of processors where that cannot be reached. It does nothing."""

_UNKNOWN_PROCESSORS = (SpanProcessor(),)
_PARTS = ("context", "parent", "name", "kind", "status", "start_time", "end_time", "resource", "instrumentation_scope")
_FIELDS = tuple(f"_{name}" for name in _PARTS)
_private_parts = attrgetter(*_FIELDS, "_attributes._dict", "_events._dq", "_links._dq")


def plain(attributes: Any) -> dict[str, Any]:
    """The SDK's attributes as a dict that the caller must not change. Its own mapping costs a call per key."""
    inner = getattr(attributes, "_dict", attributes)
    return inner if isinstance(inner, dict) else dict(inner or ())


def attributes_of(span: Any) -> dict[str, Any]:
    """A span's attributes, as `plain` gives them."""
    try:
        return span._attributes._dict  # type: ignore[no-any-return]
    except AttributeError:
        return dict(span.attributes or ())


def parts_of(span: Any) -> tuple[Any, ...]:
    """Its `_PARTS`, then its attributes, events and links. Those three may be the span's own, and change."""
    try:
        return _private_parts(span)
    except AttributeError:  # It may also be a copy, which has plain containers.
        return attrgetter(*_PARTS, "attributes", "events", "links")(span)


def value_limit(span: Any) -> int | None:
    """The length at which the SDK cuts the span's attribute values."""
    return getattr(getattr(span, "_attributes", None), "max_value_len", None)


def sampler_of(span: Any) -> sampling.Sampler | None:
    return getattr(span, "_sampler", None)


def legacy_scope_of(span: ReadableSpan) -> Any:
    """What some exporters still read as `instrumentation_info`. That property warns."""
    return getattr(span, "_instrumentation_info", None)


def scope_of_tracer(tracer: object) -> object:
    """The very object that each of the tracer's spans has as its scope."""
    return getattr(tracer, "_instrumentation_scope", None)


def chain_of_span(span: Any) -> Any:
    """The processor that hands the span to each of its provider's processors."""
    return getattr(span, "_span_processor", NO_CHAIN)


def chain_of_provider(provider: TracerProvider) -> Any:
    return getattr(provider, "_active_span_processor", NO_CHAIN)


def processors_in(chain: Any) -> tuple[SpanProcessor, ...]:
    """The same tuple until one is added. If they cannot be listed, it holds one that is not the package's."""
    return getattr(chain, "_span_processors", _UNKNOWN_PROCESSORS)


def behind_proxy(provider: object) -> object:
    """The meter provider that the API's proxy has come to stand for, else the argument."""
    return getattr(provider, "_real_meter_provider", None) or provider


def resource_of(meter_provider: object) -> Resource | None:
    return getattr(getattr(behind_proxy(meter_provider), "_sdk_config", None), "resource", None)


def renews_identity(meter_provider: object) -> bool:
    """Whether it takes a new `service.instance.id` in a forked child, as from SDK 1.44."""
    return hasattr(meter_provider, "_handle_fork")


def instrumentor_of(kind: object) -> Any:
    """The one instance of an instrumentor class, or None. Calling the class would reset that instance's options."""
    return getattr(kind, "_instance", None)


def dependency_conflict(instrumentor: object) -> object:
    """Why an instrumentor does not fit the installed library, or None. Its `instrument` would only log that."""
    return getattr(instrumentor, "_check_dependency_conflicts", lambda: None)()


def no_op_logger_provider() -> object:
    module = "opentelemetry.logs" if find_spec("opentelemetry.logs") else "opentelemetry._logs"  # Before SDK 1.46.
    return importlib.import_module(module).NoOpLoggerProvider()


class EndingProcessor(SpanProcessor):
    """A processor whose `on_ending` the SDK calls just before a span ends, from 1.40."""

    def __init_subclass__(cls) -> None:
        cls._on_ending = cls.on_ending  # type: ignore[method-assign,assignment]

    def on_ending(self, span: Span) -> None:
        pass


class TracerlessSpan(Span):
    """The SDK lets only a tracer make a `Span`, but anyone may make a subclass."""


@cache
def ending_hook_works() -> bool:
    """Whether a span still takes attributes in `on_ending`, as it does from SDK 1.46."""
    recording = []

    class Probe(EndingProcessor):
        def on_ending(self, span: Span) -> None:
            recording.append(span.is_recording())

    try:
        span = _probe_span(Probe())
        span.start()
        span.end()
    except guarded():
        return False
    return recording == [True]


class Reliance(NamedTuple):
    sample: Callable[[], object]
    """Makes an object of the kind that should have the names. None if the app cannot be using any."""
    names: tuple[str, ...]
    """Each a path of attributes from that object."""
    without: str
    """What is lost without them."""


def _probe_span(processor: SpanProcessor = NO_CHAIN) -> Span:
    return TracerlessSpan("probe", trace.INVALID_SPAN_CONTEXT, resource=Resource.get_empty(), span_processor=processor)


def _quick(read: Callable[[Any], Any], otherwise: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`read`, which costs one call for all its private names, if a span has them."""
    try:
        read(_probe_span())
    except guarded():
        return otherwise
    return read


context_of = _quick(attrgetter("_context"), attrgetter("context"))
at_start = _quick(
    attrgetter("_context", "_instrumentation_scope", "_span_processor"),
    lambda span: (span.context, span.instrumentation_scope, chain_of_span(span)),
)
"""A span's context, scope and chain of processors."""
origin = _quick(
    attrgetter("_parent", "_start_time", "_attributes._dict", "_links._dq"),
    lambda span: (span.parent, span.start_time, attributes_of(span), span.links),
)
"""A span's parent, start, attributes and links."""
at_end = _quick(
    attrgetter("_context", "_instrumentation_scope", "_end_time"),
    attrgetter("context", "instrumentation_scope", "end_time"),
)
contents = _quick(
    attrgetter("_instrumentation_scope", "_attributes._dict", "_events._dq"),
    lambda span: (span.instrumentation_scope, attributes_of(span), span.events),
)
"""A span's scope, attributes and events."""

key_of: Callable[[Any], tuple[int, int]] = attrgetter("trace_id", "span_id")
"""A context's trace id and span id. The SDK's context is a tuple that begins with them, and indexing is quicker."""
if isinstance(_ids := trace.SpanContext(1, 2, False), tuple) and _ids[:2] == (1, 2):
    key_of = itemgetter(0, 1)


def _probe_provider() -> TracerProvider:
    return TracerProvider(sampling.ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False)


def _probe_tracer() -> object:
    tracer = _probe_provider().get_tracer("probe")
    return None if isinstance(tracer, trace.NoOpTracer) else tracer


def _probe_meter_provider() -> object:
    kind = getattr(sys.modules.get("opentelemetry.sdk.metrics"), "MeterProvider", None)
    return kind and kind(resource=Resource.get_empty(), shutdown_on_exit=False)


def _probe_instrumentor() -> object:
    return getattr(sys.modules.get("opentelemetry.instrumentation.instrumentor"), "BaseInstrumentor", None)


def is_unset_meter_provider(provider: object) -> bool:
    """Whether it is the API's proxy, whose class is private."""
    in_api = type(provider).__module__.startswith(metrics.__name__)
    return in_api and not isinstance(provider, metrics.NoOpMeterProvider)


RELIANCES: Mapping[str, Reliance] = {
    "Span": Reliance(
        _probe_span,
        ("_attributes._dict", "_attributes._immutable"),
        "spans cost more, tags can push out other attributes, and no framework's tracing is switched on for you",
    ),
    "Span's fields": Reliance(_probe_span, (*_FIELDS, "_events._dq", "_links._dq"), "spans cost more"),
    "Span's processors": Reliance(
        _probe_span, ("_span_processor",), "no verdict span is written, and open runs close only at exit"
    ),
    "Span's parent": Reliance(_probe_span, ("_parent",), "a vendor may be told of a parent that it never gets"),
    "Span's sampler": Reliance(_probe_span, ("_sampler",), "trace files do not say what share was sampled"),
    "Span's old scope": Reliance(_probe_span, ("_instrumentation_info",), "stripped spans lack `instrumentation_info`"),
    "Tracer": Reliance(_probe_tracer, ("_instrumentation_scope",), "decorated steps cost more"),
    "TracerProvider": Reliance(
        _probe_provider,
        ("_active_span_processor._span_processors", "_active_span_processor._lock"),
        "the processor is added last and stays after `uninstrument()`, and no framework's tracing is switched on",
    ),
    "ProxyTracer": Reliance(
        lambda: trace.ProxyTracer("probe"),
        (
            *("__class__._tracer", "_noop_tracer", "_instrumenting_module_name"),
            *("_instrumenting_library_version", "_schema_url", "_attributes"),
        ),
        "other libraries' spans are not recorded until a global tracer provider is set",
    ),
    "trace": Reliance(
        lambda: trace, ("_PROXY_TRACER_PROVIDER",), "a tracer provider that is set after `instrument()` is refused"
    ),
    "sampling": Reliance(
        lambda: sampling, ("_KNOWN_SAMPLERS",), "the SDK warns that it does not know `OTEL_TRACES_SAMPLER=handoff`"
    ),
    "proxy MeterProvider": Reliance(
        lambda: provider if is_unset_meter_provider(provider := metrics.get_meter_provider()) else None,
        ("_real_meter_provider",),
        "a processor made after the meter provider is set may go uncounted, if one was made before",
    ),
    "MeterProvider": Reliance(
        _probe_meter_provider, ("_sdk_config.resource",), "forked workers' counters get a `process.pid` label"
    ),
    "BaseInstrumentor": Reliance(
        _probe_instrumentor,
        ("_instance", "_is_instrumented_by_opentelemetry", "_uninstrument", "_check_dependency_conflicts"),
        "a framework that the app instruments too may be traced twice",
    ),
}


@cache
def vanished() -> list[str]:
    """A sentence for each reliance that the installed OpenTelemetry packages do not meet."""
    # A provider's hook for a forked child uses a thread pool. If the pool's own hook came later, the child would hang.
    importlib.import_module("concurrent.futures.thread")
    found = []
    for owner, reliance in RELIANCES.items():
        if missing := missing_from(reliance):
            names = ", ".join(name.removeprefix("__class__.") for name in missing)
            found.append(f"this version of OpenTelemetry has no {names} ({owner}), so {reliance.without}.")
    return found


def missing_from(reliance: Reliance) -> list[str]:
    try:
        sample = reliance.sample()
        return [] if sample is None else [name for name in reliance.names if not _has(sample, name)]
    except guarded():
        return list(reliance.names)


def _has(owner: object, path: str) -> bool:
    name, _, rest = path.partition(".")
    return hasattr(owner, name) and (not rest or _has(getattr(owner, name), rest))
