"""What the package costs inside an app, as ratios to a bare SDK span. Run: python benchmarks/live.py

The cases take turns within one process. Each figure is the least process CPU time over all rounds, the export
thread's included. OpenLLMetry's and OpenInference's decorators are measured too where they are installed
(`pip install traceloop-sdk openinference-instrumentation httpx`).
"""

import asyncio
import gc
import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout, suppress
from importlib.metadata import version
from unittest import mock

from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import otel_handoff as oh

ROUNDS = 60
SPANS = 400
STEPS_PER_RUN = 20
STATES = 5


class Discard(SpanExporter):
    def export(self, spans):
        return SpanExportResult.SUCCESS


def new_provider() -> TracerProvider:
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard(), max_queue_size=200_000))
    return provider


def payload(number: int, size: int = 1000) -> dict:
    sentence = "The customer asks why the invoice for March shows two charges. "
    text = (sentence * (size // len(sentence) + 1))[: size - 170]
    customer = {"name": "Ana", "tier": "gold"}
    return {"ticket": number, "subject": "Billed twice", "tags": ["billing", "refund"], "by": customer, "text": text}


def text(number: int, size: int = 1000) -> str:
    return f"{number:4} {payload(number, size + 165)['text']}"


def word(number: int, size: int) -> str:
    return f"ticket-{number}"


def takes_dict(ticket: dict) -> dict:
    return ticket


def takes_text(message: str) -> str:
    return message


def spans(provider: TracerProvider, nested: bool = True) -> Callable[[], int]:
    tracer = provider.get_tracer("benchmark")

    def case() -> int:
        for _ in range(SPANS // STEPS_PER_RUN):
            with tracer.start_as_current_span("request") if nested else nullcontext():
                for _ in range(STEPS_PER_RUN - nested):
                    with tracer.start_as_current_span("query"):
                        pass
        provider.force_flush()
        return SPANS

    return case


def steps(provider: TracerProvider, decorate: Callable, around: Callable | None, make=payload, size=1000, count=SPANS):
    """Runs of 20 spans: one around, and 19 steps. With nothing around, each step is a run.

    Closing and counting each run is part of the cost.
    """
    body = takes_text if make in (text, word) else takes_dict
    functions = [decorate(f"state_{number}")(body) for number in range(STATES)]
    calls = [(functions[number % STATES], make(number, size)) for number in range(STEPS_PER_RUN - bool(around))]

    def case() -> int:
        for _ in range(count // STEPS_PER_RUN):
            with around() if around else nullcontext():
                for function, ticket in calls:
                    function(ticket)
        provider.force_flush()
        return count

    return case


def one_run(provider: TracerProvider, count: int, parallel: bool) -> Callable[[], int]:
    """The same number of steps in all, in runs of `count`."""
    total = 10_000 if parallel else 100_000
    functions = [oh.tool(f"state_{number}")(lambda number: None) for number in range(1000)]

    @oh.tool
    async def sibling(number: int) -> None:
        await asyncio.sleep(0)

    async def fan_out() -> None:
        for _ in range(total // count):
            with oh.run("fan_out"):
                await asyncio.gather(*map(sibling, range(count)))

    def case() -> int:
        if parallel:
            asyncio.run(fan_out())
        for _ in range(0 if parallel else total // count):
            with oh.run("long"):
                for number in range(count):
                    functions[number * number % 97](number)
        provider.force_flush()
        return total

    return case


def peers() -> dict[str, Callable[[], int]]:
    found = {}
    with suppress(ImportError):
        from openinference.instrumentation import OITracer, TraceConfig

        provider = new_provider()
        tracer = OITracer(provider.get_tracer("benchmark"), TraceConfig())
        found["OpenInference chain"] = steps(provider, lambda name: tracer.chain(name=name), request_of(provider))
    with suppress(ImportError):
        os.environ.update(TRACELOOP_TELEMETRY="false", TRACELOOP_METRICS_ENABLED="false")
        from traceloop.sdk import Traceloop
        from traceloop.sdk.decorators import task

        # It joins the global provider, so for a moment that is one of its own. Its exporter is the same as ours.
        provider = TracerProvider()
        with mock.patch.object(trace, "_TRACER_PROVIDER", provider), redirect_stdout(None):
            Traceloop.init("benchmark", api_endpoint="unused", exporter=Discard(), telemetry_enabled=False)
        found["OpenLLMetry @task"] = steps(provider, lambda name: task(name=name), request_of(provider))
        found["OpenLLMetry @task, a whole run"] = steps(provider, lambda name: task(name=name), None)
    return found


def request_of(provider: TracerProvider) -> Callable:
    tracer = provider.get_tracer("benchmark")
    return lambda: tracer.start_as_current_span("request")


def measure(cases: dict[str, Callable[[], int]], rounds: int) -> dict[str, float]:
    """Microseconds per span."""
    gc.freeze()  # What was imported is not collected again for each case.
    best = dict.fromkeys(cases, float("inf"))
    for _ in range(rounds):
        for name, case in cases.items():
            gc.collect()
            start = time.process_time()
            count = case()
            best[name] = min(best[name], (time.process_time() - start) / count * 1e6)
    return best


def report(costs: dict[str, float], name: str, baseline: str, target: float | None = None) -> None:
    ratio = costs[name] / costs[baseline]
    verdict = "" if target is None else f"  target {target:g}x: {'met' if ratio <= target else 'MISSED'}"
    print(f"{name:<44}{costs[name]:8.1f} us {ratio:6.2f}x {baseline}{verdict}")


def main() -> None:
    logging.getLogger("otel_handoff").setLevel(logging.ERROR)  # The long run is past a limit, and says so.
    bare, ours = new_provider(), new_provider()
    ours.add_span_processor(oh.HandoffSpanProcessor(MeterProvider(metric_readers=[InMemoryMetricReader()]), {}))
    trace.set_tracer_provider(ours)

    def decorated(around: Callable | None = lambda: oh.run("support"), **options) -> Callable[[], int]:
        return steps(ours, oh.agent, around, **options)

    others = peers()
    many = {"rows": [[row] * 1000 for row in range(1000)]}
    costs = measure(
        {
            "bare span": spans(bare),
            "bare root span": spans(bare, nested=False),
            "unrelated span": spans(ours),
            "unrelated root span": spans(ours, nested=False),
            "decorated step": decorated(),
            "decorated step, text": decorated(make=text),
            "decorated step, one word": decorated(make=word),
            "step that is a whole run": decorated(None),
            "step that is a whole run, text": decorated(None, make=text),
            "decorated step, 100 kB": decorated(size=100_000, count=40),
            "decorated step, 10 MB": decorated(size=10_000_000, count=40),
            "decorated step, a million values": decorated(make=lambda number, size: many, count=40),
            **others,
        },
        ROUNDS,
    )
    print(f"SDK {version('opentelemetry-sdk')}")
    report(costs, "bare span", "bare span")
    report(costs, "unrelated span", "bare span", 1.3)
    report(costs, "unrelated root span", "bare root span", 1.3)
    for name in ("decorated step", "decorated step, text"):
        report(costs, name, "bare span", 3)
    for name in ("step that is a whole run", "step that is a whole run, text"):
        report(costs, name, "bare root span")
    for size in ("one word", "100 kB", "10 MB", "a million values"):
        report(costs, f"decorated step, {size}", "bare span")
    for name in others:
        report(costs, name, "bare span")
        report(costs, "step that is a whole run" if "whole run" in name else "decorated step", name, 1)
    if "--quick" not in sys.argv:
        lengths = {"runs of 100 steps": (100, False), "one run of 100,000 steps": (100_000, False)}
        lengths |= {"runs of 10,000 steps": (10_000, False)}
        lengths |= {"100 siblings": (100, True), "10,000 siblings": (10_000, True)}
        costs = measure({name: one_run(ours, *shape) for name, shape in lengths.items()}, 2)
        # A run that is long enough to outlive Python's young generations also pays for the collector.
        report(costs, "runs of 10,000 steps", "runs of 100 steps")
        report(costs, "one run of 100,000 steps", "runs of 10,000 steps", 1.5)
        report(costs, "10,000 siblings", "100 siblings", 1.5)


if __name__ == "__main__":
    main()
