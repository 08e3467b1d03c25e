"""Finds the SDK's tracer provider, and stands in for the global one while there is none."""

from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from otel_handoff._live.sdk_internals import chain_of_provider, processors_in
from otel_handoff._live.sdk_patches import Undo, serve_proxy_tracers, set_default_provider

_MAX_WRAPPERS = 4
_PHONING_HOME = ("crewAI-telemetry",)
"""Services of the providers that frameworks make for their own usage statistics, and may set as the global one."""

stand_ins: list[TracerProvider] = []
"""The last one serves every tracer while the app has set no global provider."""


def is_unset(provider: object) -> bool:
    return isinstance(provider, trace.ProxyTracerProvider)


def phones_home(provider: TracerProvider) -> bool:
    return provider.resource.attributes.get("service.name") in _PHONING_HOME


def sdk_provider(provider: object) -> TracerProvider | None:
    """The SDK's provider itself, which some vendors wrap in one of their own."""
    for _ in range(_MAX_WRAPPERS):
        if isinstance(provider, TracerProvider) and not is_unset(provider):
            return provider
        provider = getattr(provider, "provider", None)
    return None


def is_ours(processor: object) -> bool:
    return type(processor).__module__.startswith("otel_handoff.")


def processors_of(provider: TracerProvider) -> tuple[SpanProcessor, ...]:
    return processors_in(chain_of_provider(provider))


def stand_in(provider: TracerProvider) -> Undo:
    """Let `provider` record while no global one is set. The app still sees none, and can still set its own."""
    stand_ins.append(provider)
    serve_proxy_tracers(provider)

    def undo() -> None:
        stand_ins.remove(provider)
        serve_proxy_tracers(stand_ins[-1] if stand_ins else None)

    return undo


class Provisional(trace.ProxyTracerProvider):
    """What the app gets as the global provider when `instrument()` came first and had to build one.

    To a vendor's set-up it looks unset, so the vendor still sets its own, with its own sampler and exporter. To the
    app it is the SDK's provider, and adding a processor to it makes it the global one for good.
    """

    provider: TracerProvider

    def __init__(self, provider: TracerProvider) -> None:
        vars(self)["provider"] = provider

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return TracerProvider

    def __getattr__(self, name: str) -> Any:
        return getattr(self.provider, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.provider, name, value)

    def add_span_processor(self, processor: SpanProcessor) -> None:
        self.settle()
        self.provider.add_span_processor(processor)

    def settle(self) -> None:
        if trace.get_tracer_provider() is self:
            trace.set_tracer_provider(self.provider)


def set_provisionally(provider: TracerProvider) -> Undo:
    """Make it the global provider until the app or a vendor sets one."""
    undo_default = set_default_provider(Provisional(provider))
    if undo_default is None:
        trace.set_tracer_provider(provider)
        return lambda: None
    return undo_default
