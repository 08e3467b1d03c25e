"""Trace files in, runs out."""

from otel_handoff._analysis.analysis import Analysis, analyze
from otel_handoff._readers.reading import Read

__all__ = ["Analysis", "Read", "analyze"]
