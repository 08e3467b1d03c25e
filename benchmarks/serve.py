"""The spans per second that one `serve` replica holds with none lost, beside a receiver that only decodes them.

    python benchmarks/serve.py                   # a quick look
    python benchmarks/serve.py --seconds 600     # and whether memory stays flat

The load is the recordings of real frameworks with their content, as OTLP/HTTP protobuf on loopback, as fast as it is
taken. It needs Linux, for /proc.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import aiohttp
from msgspec import structs
from prometheus_client.parser import text_string_to_metric_families
from read import resident
from read_input import BATCH, CORPUS

from otel_handoff import analyze
from otel_handoff._readers.documents import decode
from otel_handoff._readers.otlp_protobuf import encode_request
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._readers.reading import Reading
from otel_handoff._server.live_page.answers import REFRESH_SECONDS

YARDSTICK = str(Path(__file__).with_name("serve_decode_only.py"))
TARGET_SHARE = 0.25
MOST_GROWTH = 1.05
GRACE = 3
OPEN_RUNS = 50_000
"""At this rate and grace period, the default limit would be what is measured."""
CONNECTIONS = 10
LONGEST_YARDSTICK_SECONDS = 20
SOAK_SECONDS = 600
MARK = b"@@copy@@"
"""In every trace id and session id, so that one replacement makes a new copy of a batch."""


class Load(NamedTuple):
    batches: list[bytes]
    spans: int
    runs: int


class Result(NamedTuple):
    spans: int
    seconds: float
    cpu: float
    own_cpu: float
    memory: list[int]
    slowest_probe: float
    refusals: int


def load() -> Load:
    spans = [span for block in Reading([str(CORPUS)]).blocks() for span in decode(block)[0]]
    rooted = {span.trace_id for span in spans if not span.parent_id}

    def marked(trace_id: str) -> str:
        return MARK.hex() + trace_id[16:]

    spans = [span for span in spans if span.trace_id in rooted]
    for span in spans:
        span.trace_id = marked(span.trace_id)
        span.links = [structs.replace(link, trace_id=marked(link.trace_id)) for link in span.links]
        sessions = {"session.id", "gen_ai.conversation.id"} & span.attributes.keys()
        span.attributes = {**span.attributes, **{key: f"{MARK.decode()}{span.attributes[key]}" for key in sessions}}
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        Path(file.name).write_bytes(encode_line(spans))
        runs = len(analyze(file.name, config={}))
    return Load([encode_request(spans[at : at + BATCH]) for at in range(0, len(spans), BATCH)], len(spans), runs)


@contextlib.contextmanager
def started(*arguments: str) -> Iterator[tuple[int, str]]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            line = process.stderr.readline()
            if not (url := re.search(r"http://127\.0\.0\.1:\d+", line)):
                sys.exit(f"A server did not start: {line}")
            yield process.pid, url[0]
        finally:
            process.kill()


def cpu_seconds(pid: int, *, alone: bool = False) -> float:
    """Of a process and all below it."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    below = 0 if alone else sum(cpu_seconds(int(child)) for child in children)
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + below


async def measure(pid: int, url: str, load: Load, seconds: float, *, judges: bool, has_reader: bool = False) -> Result:
    copies = refusals = 0
    memory: list[int] = []
    probes = [0.0]

    def bodies() -> Iterator[bytes]:
        nonlocal copies
        while time.monotonic() < began + seconds:
            copies += 1
            yield from (batch.replace(MARK, b"%08d" % copies) for batch in load.batches)

    async def send(queue: Iterator[bytes]) -> None:
        nonlocal refusals
        for body in queue:
            for _ in range(60):
                async with session.post("/v1/traces", data=body, headers=headers) as reply:
                    if reply.status != 503:
                        break
                refusals += 1
                await asyncio.sleep(int(reply.headers["Retry-After"]))
            reply.raise_for_status()

    async def get(path: str) -> str:
        async with session.get(path, raise_for_status=True) as reply:
            return await reply.text()

    async def watch() -> None:
        for second in itertools.count(1):
            await asyncio.sleep(1)
            memory.append(resident(pid))
            asked = time.monotonic()
            await get("/healthz")
            probes.append(time.monotonic() - asked)
            if has_reader and second % REFRESH_SECONDS == 0:
                await get("/")

    async def counted(name: str) -> float:
        families = text_string_to_metric_families(await get("/metrics"))
        return sum(sample.value for family in families if family.name == name for sample in family.samples)

    headers = {"Content-Type": "application/x-protobuf"}
    async with aiohttp.ClientSession(url) as session:
        watching = asyncio.create_task(watch()) if judges else None
        began, cpu_before, queue = time.monotonic(), cpu_seconds(pid), bodies()
        await asyncio.gather(*(send(queue) for _ in range(CONNECTIONS)))
        spent, cpu_sending = time.monotonic() - began, cpu_seconds(pid)
        if watching is not None:
            watching.cancel()
            await asyncio.sleep(GRACE + 0.5)
            for _ in range(60):
                if (runs := await counted("handoff_runs")) >= copies * load.runs:
                    break
                await asyncio.sleep(1)
            if (runs, lost := await counted("handoff_lost")) != (copies * load.runs, 0):
                sys.exit(f"{runs:,.0f} of {copies * load.runs:,} runs were counted, and {lost:,.0f} losses")
        cpu, own = cpu_seconds(pid), cpu_seconds(pid, alone=True)
    # The work on the last runs, which close after the last request, counts as time spent.
    spent += cpu - cpu_sending
    return Result(copies * load.spans, spent, cpu - cpu_before, own - cpu_before, memory, max(probes), refusals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--directory", action="store_true", help="also measure a replica that stores its traces")
    parser.add_argument("--forward", action="store_true", help="also measure a replica that forwards its spans")
    parser.add_argument("--page", action="store_true", help="fetch the page meanwhile, as an open browser does")
    options = parser.parse_args()

    corpus = load()
    size = sum(map(len, corpus.batches)) / corpus.spans
    print(f"{corpus.spans / corpus.runs:.1f} spans a run, {size:,.0f} bytes a span, {BATCH} spans a request")
    results = {}
    with started(YARDSTICK) as (pid, sink), tempfile.TemporaryDirectory() as folder:
        seconds = min(options.seconds, LONGEST_YARDSTICK_SECONDS)
        results["decode only"] = asyncio.run(measure(pid, sink, corpus, seconds, judges=False))
        config = Path(folder, "config.toml")
        config.write_text(f"limits.max_open_runs = {OPEN_RUNS}")
        command = ["-m", "otel_handoff", "serve", "--port", "0", "--grace", str(GRACE), "--config", str(config)]
        variants = {"serve": []}
        variants |= {"serve --directory": ["--directory", folder]} if options.directory else {}
        variants |= {"serve --forward": ["--forward", sink]} if options.forward else {}
        for name, more in variants.items():
            with started(*command, *more) as (pid, url):
                work = measure(pid, url, corpus, options.seconds, judges=True, has_reader=options.page)
                results[name] = asyncio.run(work)

    for name, result in results.items():
        rate, cpu = result.spans / result.seconds, result.cpu / result.spans * 1e6
        print(f"  {name:<18} {rate:8,.0f} spans/s {cpu:6.1f} us of CPU a span {result.spans:12,} spans")
    base, served = results["decode only"], results["serve"]
    share = (served.spans / served.seconds) / (base.spans / base.seconds)
    cpu_share = (served.spans / served.cpu) / (base.spans / base.cpu)
    print(f"against decoding alone: {share:.2f} (at least {TARGET_SHARE}); for each second of CPU, {cpu_share:.2f}")
    print(f"none lost; {served.refusals} requests retried; the slowest /healthz took {served.slowest_probe:.2f} s")
    print(f"the judging process takes {served.own_cpu / served.spans * 1e6:.1f} us of the CPU a span")
    memory = served.memory
    if len(memory) >= 10:
        tenths = [max(memory[len(memory) * n // 10 : len(memory) * (n + 1) // 10]) for n in range(10)]
        print("peak MB in each tenth of the time:", *(f"{each / 1e6:.0f}" for each in tenths))
        if options.seconds >= SOAK_SECONDS:  # Before that, the bounded memory of closed traces is still filling.
            growth = tenths[-1] / tenths[5]
            print(f"memory in the last tenth against the sixth: {growth:.2f}x (at most {MOST_GROWTH}x)")


if __name__ == "__main__":
    main()
