"""Memory over a million live runs, and the time that importing takes. Run: python benchmarks/live_memory.py [RUNS]

One run in ten fails, and every run has a state and a workflow that were never seen before. Memory is the number of
blocks that Python holds after a collection; the peak resident size also shows the export queue.
Imports are timed in new processes, in turns, and each figure is the least CPU time. Both sides have their bytecode,
as after `pip install`.
"""

import gc
import logging
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import suppress

from live import new_provider
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

import otel_handoff as oh

MOST_GROWTH = 1.05
IMPORT_ROUNDS = 15
TIME_IMPORTS = """
from time import process_time
start = process_time()
import opentelemetry.sdk.trace, opentelemetry.sdk.trace.export
middle = process_time()
import otel_handoff
print(middle - start, process_time() - middle)
"""


@oh.agent
def answer(number: int) -> dict:
    return {"number": number}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def memory(runs: int) -> None:
    logging.getLogger("otel_handoff").setLevel(logging.ERROR)  # The names overflow, and it says so.
    reader = InMemoryMetricReader()
    provider = new_provider()
    provider.add_span_processor(oh.HandoffSpanProcessor(MeterProvider(metric_readers=[reader]), {}))
    trace.set_tracer_provider(provider)
    blocks, peaks = [], []
    for number in range(1, runs + 1):
        with suppress(ValueError), oh.run(f"tenant-{number}"), oh.step(f"user-{number}"):
            answer(number)
            if number % 10 == 0:
                raise ValueError(number)
        if number % 1000 == 0:
            provider.force_flush()
        if number % (runs // 10) == 0:
            reader.get_metrics_data()
            gc.collect()
            blocks.append(sys.getallocatedblocks())
            peaks.append(peak_megabytes())
    growth = max(blocks) / blocks[0]
    print("peak MB after each tenth:", *(f"{peak:.1f}" for peak in peaks))
    print(f"blocks after {runs // 10:,} runs: {blocks[0]:,}; after {runs:,}: {blocks[-1]:,}; {growth:.2f}x", end="  ")
    print(f"target {MOST_GROWTH}x: {'met' if growth <= MOST_GROWTH else 'MISSED'}")


def imports() -> None:
    command = [sys.executable, "-c", TIME_IMPORTS]
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        times = [list(map(float, subprocess.check_output(command, env=env).split())) for _ in range(IMPORT_ROUNDS)]
    sdk, ours = (min(column) for column in zip(*times, strict=True))
    print(f"importing the SDK: {sdk * 1000:.0f} ms; we add {ours * 1000:.0f} ms; {ours / sdk:.2f}x", end="  ")
    print(f"target 1x: {'met' if ours < sdk else 'MISSED'}")


if __name__ == "__main__":
    imports()
    memory(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
