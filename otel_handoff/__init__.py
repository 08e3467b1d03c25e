"""Shows where a multi-agent system breaks: a Transition Failure Matrix from OpenTelemetry spans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from otel_handoff._api.blocks import attempt, run, step
from otel_handoff._api.decorators import agent, tool
from otel_handoff._api.errors import ContractError
from otel_handoff._api.notes import current_run_id, record_handoff, record_outcome
from otel_handoff._engine.runs import Run
from otel_handoff._live.exporter import HandoffSpanExporter
from otel_handoff._live.processor import HandoffSpanProcessor
from otel_handoff._live.sampler import HandoffSampler
from otel_handoff._live.setup import flush, instrument, uninstrument

if TYPE_CHECKING:
    from otel_handoff import testing
    from otel_handoff._analysis import analyze

__all__ = [
    "ContractError",
    "HandoffSampler",
    "HandoffSpanExporter",
    "HandoffSpanProcessor",
    "Run",
    "agent",
    "analyze",
    "attempt",
    "current_run_id",
    "flush",
    "instrument",
    "record_handoff",
    "record_outcome",
    "run",
    "step",
    "testing",
    "tool",
    "uninstrument",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # An instrumented app needs neither, so it does not pay for importing them.
        if name == "analyze":
            return import_module("otel_handoff._analysis").analyze
        if name == "testing":
            return import_module("otel_handoff.testing")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
