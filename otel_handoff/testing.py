"""Capture verdicts in your own tests."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from opentelemetry import metrics, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from otel_handoff._config import ConfigSource, load_config
from otel_handoff._engine.runs import Run
from otel_handoff._live import losses, providers, sdk_patches, setup
from otel_handoff._live.processor import HandoffSpanProcessor
from otel_handoff._live.zero_code.framework_switch import switch_on

__all__ = ["Captured", "capture"]


@dataclass(eq=False)
class Captured:
    runs: list[Run] = field(default_factory=list)
    """In the order in which they closed. A run that is still open is added when the block ends."""


_capturing: list[Captured] = []


@contextmanager
def capture(config: ConfigSource = None) -> Iterator[Captured]:
    """Collect the runs that begin inside the block, from decorated code and from frameworks' spans.

    It needs no set-up, and leaves none behind. If there is a global tracer provider, its exporters still get the
    spans. `config` defaults to the one in use; a bad one raises `ValueError` here, unlike in an app.
    """
    captured = Captured()
    with ExitStack() as undo:
        provider = providers.sdk_provider(trace.get_tracer_provider())
        if provider is None and providers.stand_ins:
            provider = providers.stand_ins[-1]
        elif provider is None:
            provider = TracerProvider(ALWAYS_ON, shutdown_on_exit=False)
            undo.callback(providers.stand_in(provider))
        undo.callback(losses.count_in, *losses.counting_in())
        processor = _processor_like(_in_use(provider), config)
        processor.closer.listeners += [each.runs.append for each in (*_capturing, captured)]
        # The first processor to see a span takes it, so no run is counted twice.
        sdk_patches.add_processor(provider, processor)
        undo.callback(sdk_patches.remove_processor, provider, processor)
        undo.callback(processor.shutdown)
        undo.callback(switch_on())
        _capturing.append(captured)
        undo.callback(_capturing.remove, captured)
        yield captured


def _in_use(provider: TracerProvider) -> HandoffSpanProcessor | None:
    installation = setup.installed()
    wired = (each for each in providers.processors_of(provider) if isinstance(each, HandoffSpanProcessor))
    return next(wired, installation.processor if installation else None)


def _processor_like(in_use: HandoffSpanProcessor | None, config: ConfigSource) -> HandoffSpanProcessor:
    if in_use is None:
        return HandoffSpanProcessor(metrics.NoOpMeterProvider(), load_config(config))
    settings = in_use.pipeline.config if config is None else load_config(config)
    processor = HandoffSpanProcessor(in_use.meter_provider, settings)
    processor.closer.tail = in_use.closer.tail
    return processor
