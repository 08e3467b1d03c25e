"""Finds the tracer for the package's own spans. The provider may be set at any time, so each step asks."""

import re
from functools import cache

from msgspec import Struct
from opentelemetry import trace

from otel_handoff import _names as names
from otel_handoff._live import providers
from otel_handoff._live.open_runs import Own
from otel_handoff._live.sdk_internals import scope_of_tracer

_STOCK_SAMPLER = re.compile(
    r"(?:HandoffSampler|ParentBased|TraceIdRatioBased|Always(?:On|Off)Sampler|(?:root|\w+Sampled):|[{},.\de-])+"
)


class Tracing(Struct, frozen=True):
    provider: object
    tracer: trace.Tracer | None
    """None while no SDK is set up."""
    samples_by_attributes: bool = True


_NONE = Tracing(None, None)
_current = _NONE


def tracing() -> Tracing:
    global _current
    provider = trace.get_tracer_provider()
    if provider is _current.provider:
        return _current
    if providers.is_unset(provider):
        if not providers.stand_ins:
            return _NONE
        provider = providers.stand_ins[-1]
    if provider is not _current.provider:
        _current = _tracing_of(provider)
    return _current


def _tracing_of(provider: trace.TracerProvider) -> Tracing:
    tracer = provider.get_tracer(names.SCOPE, _version())
    if isinstance(tracer, trace.NoOpTracer):
        return Tracing(provider, None)
    Own.scope = scope_of_tracer(tracer)
    sampler = getattr(tracer, "sampler", None)
    is_stock = sampler is not None and _STOCK_SAMPLER.fullmatch(sampler.get_description()) is not None
    return Tracing(provider, tracer, not is_stock)


@cache
def _version() -> str:
    from importlib import metadata

    try:
        return metadata.version("otel-handoff")
    except metadata.PackageNotFoundError:  # It was copied into the app, or frozen with it.
        return "unknown"
