"""Finds the SDK's tracer provider, and stands in for the global one while there is none."""

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from otel_handoff._live.sdk_internals import chain_of_provider, processors_in
from otel_handoff._live.sdk_patches import Undo, serve_proxy_tracers

_MAX_WRAPPERS = 4

stand_ins: list[TracerProvider] = []
"""The last one serves every tracer while the app has set no global provider."""


def is_unset(provider: object) -> bool:
    return isinstance(provider, trace.ProxyTracerProvider)


def sdk_provider(provider: object) -> TracerProvider | None:
    """The SDK's provider itself, which some vendors wrap in one of their own."""
    for _ in range(_MAX_WRAPPERS):
        if isinstance(provider, TracerProvider):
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
