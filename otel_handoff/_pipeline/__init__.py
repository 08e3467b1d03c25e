"""The path that a live process, a reader of files and the receiver all share: span -> record -> runs.

`Pipeline.reduce` has a dialect read a span, has the `Inspector` check its content, and applies the config's names.
`Pipeline.judge` lets the dialects mend a trace's tree, and hands it to the engine with the checks.
"""

from otel_handoff._engine.verdict import Judged
from otel_handoff._pipeline.pipeline import Pipeline

__all__ = ["Judged", "Pipeline"]
