"""An app with a provider and exporters of its own. Usage: wired.py FRAMEWORK EXAMPLE MARKER

It runs the example with only `instrument()`, then the mixed scenarios, then the example again after switching the
framework's tracing on by itself. Each part leaves PART-plain.jsonl, PART-stripped.jsonl and PART-counters.json.
"""

import asyncio
import importlib
import json
import runpy
import sys
from collections import Counter
from pathlib import Path

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._live.convert import from_sdk
from otel_handoff._readers.otlp_writer import encode_line

framework, example, marker = sys.argv[1:]


class AtStart(SpanProcessor):
    """Some vendors export a span as it starts."""

    def on_start(self, span, parent_context=None):
        started.append(repr(dict(span.attributes)))


plain, stripped, reader, started = InMemorySpanExporter(), InMemorySpanExporter(), InMemoryMetricReader(), []
provider = TracerProvider()
provider.add_span_processor(AtStart())
provider.add_span_processor(SimpleSpanProcessor(plain))
provider.add_span_processor(SimpleSpanProcessor(oh.HandoffSpanExporter(stripped)))
trace.set_tracer_provider(provider)
metrics.set_meter_provider(MeterProvider([reader]))
oh.instrument()
counted = Counter()


def counters():
    found = Counter()
    for resource in reader.get_metrics_data().resource_metrics:
        for metric in (m for scope in resource.scope_metrics if scope.scope.name == names.SCOPE for m in scope.metrics):
            for point in metric.data.data_points:
                found[metric.name, *sorted(point.attributes.items())] = point.value
    return found


def save(part):
    global counted
    for kind, exporter in (("plain", plain), ("stripped", stripped)):
        Path(f"{part}-{kind}.jsonl").write_bytes(encode_line([from_sdk(s) for s in exporter.get_finished_spans()]))
        exporter.clear()
    before, counted = counted, counters()
    Path(f"{part}-counters.json").write_text(json.dumps([[*key, n] for key, n in (counted - before).items()]))
    Path(f"{part}-started.txt").write_text("\n".join(started))
    started.clear()


def run_example():
    sys.argv = [example, marker]
    asyncio.set_event_loop(asyncio.new_event_loop())
    return runpy.run_path(example, run_name="__main__")


parts = run_example()
save("switched_on")
mixed = importlib.import_module(f"mixed_{framework}")
mixed.scenarios(parts)
save("mixed")
mixed.instrument_by_hand(provider)
run_example()
save("by_hand")
