"""All that reaches into the SDK's providers: finding them, joining them, and standing in while there is none."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import Sampler

from otel_handoff._guard import guarded
from otel_handoff._live.losses import failed

Undo = Callable[[], None]

_MAX_WRAPPERS = 4

stand_ins: list[TracerProvider] = []
"""The last one serves every tracer while the app has set no global provider."""

_proxy_tracer = vars(trace.ProxyTracer)["_tracer"]


def is_unset(provider: object) -> bool:
    return isinstance(provider, trace.ProxyTracerProvider)


def sdk_provider(provider: object) -> TracerProvider | None:
    """The SDK's provider itself, which some vendors wrap in one of their own."""
    for _ in range(_MAX_WRAPPERS):
        if isinstance(provider, TracerProvider):
            return provider
        provider = getattr(provider, "provider", None)
    return None


def processors_of(provider: TracerProvider) -> tuple[SpanProcessor, ...]:
    return provider._active_span_processor._span_processors


def add_processor(provider: TracerProvider, processor: SpanProcessor) -> None:
    """Put it first. Not through `add_span_processor`, in which some vendors discard their default exporter."""
    chain = provider._active_span_processor
    with chain._lock:
        chain._span_processors = (processor, *chain._span_processors)


def remove_processor(provider: TracerProvider, processor: SpanProcessor) -> None:
    chain = provider._active_span_processor
    with chain._lock:
        chain._span_processors = tuple(each for each in chain._span_processors if each is not processor)


def set_sampler(provider: TracerProvider, sampler: Sampler) -> None:
    provider.sampler = sampler
    for tracer in list(getattr(provider, "_tracers", {}).values()):  # Each has taken the sampler for itself.
        tracer.sampler = sampler


def on_new_provider(callback: Callable[[TracerProvider], None]) -> Undo:
    original = TracerProvider.__init__
    active = True

    @wraps(original)
    def init(self: TracerProvider, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        try:
            if active:
                callback(self)
        except guarded() as error:
            failed("joining a new tracer provider", error)

    def undo() -> None:
        nonlocal active
        active = False
        if TracerProvider.__init__ is init:
            TracerProvider.__init__ = original  # type: ignore[method-assign]

    TracerProvider.__init__ = init  # type: ignore[method-assign]
    return undo


def stand_in(provider: TracerProvider) -> Undo:
    """Let `provider` record while no global one is set. The app still sees none, and can still set its own."""
    stand_ins.append(provider)
    trace.ProxyTracer._tracer = property(_tracer_or_stand_in)  # type: ignore[method-assign,assignment]

    def undo() -> None:
        stand_ins.remove(provider)
        if not stand_ins:
            trace.ProxyTracer._tracer = _proxy_tracer  # type: ignore[method-assign]

    return undo


def _tracer_or_stand_in(proxy: Any) -> Any:
    tracer = _proxy_tracer.fget(proxy)
    if tracer is not proxy._noop_tracer or not stand_ins:
        return tracer
    provider, tracer = vars(proxy).get("_handoff_stand_in", (None, None))
    if provider is not stand_ins[-1]:
        provider = stand_ins[-1]
        tracer = provider.get_tracer(
            proxy._instrumenting_module_name, proxy._instrumenting_library_version, proxy._schema_url, proxy._attributes
        )
        proxy._handoff_stand_in = (provider, tracer)
    return tracer
