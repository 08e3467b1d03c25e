"""The `handoff` entry point of `opentelemetry-instrument`.

Nothing else may import this module: `BaseInstrumentor` loads the propagators, and one of those is the package's.
"""

from collections.abc import Collection
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor

from otel_handoff._live import setup
from otel_handoff._live.losses import reporting
from otel_handoff._live.zero_code import run_recorder
from otel_handoff._live.zero_code.framework_switch import switch_on


class HandoffInstrumentor(BaseInstrumentor):
    """Joins the global tracer provider and every later one, and records by itself while the app has none."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def _instrument(self, **kwargs: Any) -> None:
        with reporting("setting up"):  # An exception here would keep the remaining instrumentors from loading.
            # `opentelemetry-instrument` hides the sitecustomize of an `otel-handoff run` around it.
            run_recorder.start()
            setup.attach_everywhere(stand_in=True)
            if (installation := setup.installed()) is not None:
                installation.undo.callback(switch_on(instrumentors=False))

    def _uninstrument(self, **kwargs: Any) -> None:
        setup.uninstrument()
