"""The path that all three feeders share: span -> record -> runs."""

from otel_handoff._pipeline.pipeline import Judged, Pipeline
from otel_handoff._pipeline.tracker import Tags, Tracker

__all__ = ["Judged", "Pipeline", "Tags", "Tracker"]
