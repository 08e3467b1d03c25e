"""Every place where the package overwrites a part of OpenTelemetry. `sdk_internals.py` probes for the names used here.

Where a name is gone, a function takes the public route if there is one, and otherwise does nothing.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, sampling

from otel_handoff._guard import ignoring
from otel_handoff._live.losses import reporting
from otel_handoff._live.sdk_internals import RELIANCES, TracerlessSpan, attributes_of, chain_of_provider, missing_from

Undo = Callable[[], None]

_OF_A_CHAIN = ("_lock", "_span_processors")
_proxy_tracer: Any = None if missing_from(RELIANCES["ProxyTracer"]) else vars(trace.ProxyTracer).get("_tracer")


def set_trusted(span: Any, attributes: dict[str, Any]) -> None:
    """`span.set_attributes` for values that need no cleaning, which takes the SDK longer than it takes to make a span.

    They are written whatever the limit on the number of attributes, so that they neither evict the app's nor get lost.
    """
    try:
        bounded = span._attributes
        if bounded.max_value_len is None and bounded.maxlen != 0 and not bounded._immutable:
            bounded._dict.update(attributes)
            return
    except AttributeError:  # It may also be that the span is not the SDK's own.
        pass
    span.set_attributes(attributes)


def set_parent(span: Any, parent: trace.SpanContext | None) -> None:
    span._parent = parent


def add_processor(provider: TracerProvider, processor: SpanProcessor) -> None:
    """Put it first. Not through `add_span_processor`, in which some vendors discard their default exporter."""
    chain = chain_of_provider(provider)
    try:
        with chain._lock:
            chain._span_processors = (processor, *chain._span_processors)
    except AttributeError:
        provider.add_span_processor(processor)


def remove_processor(provider: TracerProvider, processor: SpanProcessor) -> None:
    chain = chain_of_provider(provider)
    with ignoring(AttributeError), chain._lock:
        chain._span_processors = tuple(each for each in chain._span_processors if each is not processor)


def intercept(provider: TracerProvider, make_gate: Callable[[Any], Any]) -> bool:
    """Pass the provider's spans to the `on_start` and `on_end` of `make_gate(chain)`, once and for good.

    False if the SDK would not let a gate list the processors, or hide an open span's attributes from them.
    """
    chain = chain_of_provider(provider)
    span = TracerlessSpan("", trace.INVALID_SPAN_CONTEXT, resource=provider.resource)
    if attributes_of(span) is not attributes_of(span) or not all(hasattr(chain, name) for name in _OF_A_CHAIN):
        return False
    with chain._lock:
        if "_handoff_gate" not in vars(chain):
            gate = chain._handoff_gate = make_gate(chain)
            chain.on_start, chain.on_end = gate.on_start, gate.on_end
    return True


def set_sampler(provider: TracerProvider, sampler: sampling.Sampler) -> None:
    provider.sampler = sampler
    for tracer in list(getattr(provider, "_tracers", {}).values()):  # Each has taken the sampler for itself.
        tracer.sampler = sampler


def name_sampler(name: str, sampler: sampling.Sampler) -> None:
    """Let a plain `TracerProvider()` find it by `OTEL_TRACES_SAMPLER`. It reads no entry point."""
    getattr(sampling, "_KNOWN_SAMPLERS", {})[name] = sampler


def merge_resource(meter_provider: Any, more: Resource) -> None:
    with ignoring(AttributeError):
        meter_provider._sdk_config.resource = meter_provider._sdk_config.resource.merge(more)


def on_new_provider(callback: Callable[[TracerProvider], None]) -> Undo:
    original = TracerProvider.__init__
    active = True

    @wraps(original)
    def init(self: TracerProvider, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        with reporting("joining a new tracer provider"):
            if active:
                callback(self)

    def undo() -> None:
        nonlocal active
        active = False
        if TracerProvider.__init__ is init:
            TracerProvider.__init__ = original  # type: ignore[method-assign]

    TracerProvider.__init__ = init  # type: ignore[method-assign]
    return undo


def serve_proxy_tracers(provider: TracerProvider | None) -> None:
    """Give the API's tracers this provider for as long as no global one is set. None undoes it."""
    if _proxy_tracer is not None:
        ours = property(partial(_tracer_from, provider)) if provider else _proxy_tracer
        trace.ProxyTracer._tracer = ours  # type: ignore[method-assign,assignment]


def _tracer_from(provider: TracerProvider, proxy: Any) -> Any:
    tracer = _proxy_tracer.fget(proxy)
    try:
        if tracer is not proxy._noop_tracer:
            return tracer
        source, served = vars(proxy).get("_handoff_stand_in", (None, None))
        if source is not provider:
            name, version = proxy._instrumenting_module_name, proxy._instrumenting_library_version
            real = provider.get_tracer(name, version, proxy._schema_url, proxy._attributes)
            # LangSmith sets up its own provider only if it finds this class here.
            served = trace.NoOpTracer()
            vars(served).update((key, getattr(real, key)) for key in dir(served) if not key.startswith("_"))
            proxy._handoff_stand_in = (provider, served)
    except AttributeError:
        return tracer
    return served


def set_default_provider(provider: trace.TracerProvider) -> Undo | None:
    """Have the API give this provider while no global one is set. None if that cannot be done."""
    before = getattr(trace, "_PROXY_TRACER_PROVIDER", None)
    if before is None or _proxy_tracer is None:
        return None
    vars(trace)["_PROXY_TRACER_PROVIDER"] = provider
    return partial(setattr, trace, "_PROXY_TRACER_PROVIDER", before)


def mark_as_off(instrumentor: Any) -> None:
    """Let an instrumentor that is on be switched on once more, by the app."""
    instrumentor._is_instrumented_by_opentelemetry = False


def switch_off(instrumentor: Any) -> None:
    """`uninstrument()`, which does nothing once the instrumentor is marked as off."""
    with ignoring(AttributeError):  # It may also have failed halfway on.
        instrumentor._uninstrument()
