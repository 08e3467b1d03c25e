"""A sampler that decides what is exported, while every span is still seen and counted."""

import os
import re
from collections.abc import Sequence

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace.sampling import (
    DEFAULT_ON,
    Decision,
    ParentBased,
    Sampler,
    SamplingResult,
    TraceIdRatioBased,
)
from opentelemetry.util.types import Attributes

from otel_handoff import _names as names
from otel_handoff._live.losses import lose
from otel_handoff._live.sdk_patches import name_sampler

_BY_RATIO = re.compile(r"(?:HandoffSampler\{|ParentBased\{root:)*TraceIdRatioBased\{([\d.e-]+)\}")


class HandoffSampler(Sampler):
    """Wraps a sampler. Spans that it would drop are recorded and counted, but not exported."""

    def __init__(self, sampler: Sampler = DEFAULT_ON) -> None:
        self._sampler = sampler

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: trace.SpanKind | None = None,
        attributes: Attributes = None,
        links: Sequence[trace.Link] | None = None,
        trace_state: trace.TraceState | None = None,
    ) -> SamplingResult:
        # The SDK passes no trace state, and many samplers take none.
        more = () if trace_state is None else (trace_state,)
        result = self._sampler.should_sample(parent_context, trace_id, name, kind, attributes, links, *more)
        if result.decision is not Decision.DROP:
            return result
        # A late outcome is in a trace of its own, and the run that it is about may have been sampled.
        late = attributes is not None and names.OUTCOME_RUN_ID in attributes
        decision = Decision.RECORD_AND_SAMPLE if late else Decision.RECORD_ONLY
        return SamplingResult(decision, attributes, result.trace_state)

    def get_description(self) -> str:
        return f"HandoffSampler{{{self._sampler.get_description()}}}"


def from_environment(argument: str | None = None) -> HandoffSampler:
    """`OTEL_TRACES_SAMPLER=handoff`: `OTEL_TRACES_SAMPLER_ARG` is the share of new traces to export."""
    try:
        ratio = float(argument) if argument and argument.strip() else 1.0
        return HandoffSampler(ParentBased(TraceIdRatioBased(ratio)))
    except ValueError:
        lose("bad_config", f"OTEL_TRACES_SAMPLER_ARG is {argument!r}, not a number from 0 to 1; all is exported.")
        return HandoffSampler()


def chosen_by_environment() -> HandoffSampler | None:
    """Also makes the name known to a plain `TracerProvider()`, which reads no entry point."""
    if os.environ.get("OTEL_TRACES_SAMPLER", "").strip().lower() != "handoff":
        return None
    sampler = from_environment(os.environ.get("OTEL_TRACES_SAMPLER_ARG"))
    name_sampler("handoff", sampler)
    return sampler


def ratio_of(sampler: Sampler | None) -> float:
    """The share of new traces that it exports; 1 unless it is the SDK's sampler by ratio."""
    by_ratio = _BY_RATIO.match(sampler.get_description()) if sampler else None
    return float(by_ratio[1]) if by_ratio else 1.0


def drops_spans(sampler: Sampler) -> bool:
    """Whether the processor may miss runs under this sampler. A parent-based default drops only if a caller says so."""
    description = sampler.get_description()
    complete = (
        "HandoffSampler",
        "AlwaysOn",
        "AlwaysRecord",
        "TraceIdRatioBased{1.0}",
        "MlflowSampler(default_ratio=1.0)",
    )
    return not description.removeprefix("ParentBased{root:").startswith(complete)


chosen_by_environment()
