"""Whether `serve` keeps up with its default settings, and what storing and forwarding cost beside decoding alone.

    python benchmarks/serve.py                   # under three minutes
    python benchmarks/serve.py --seconds 600     # a longer look at memory

The load is the recordings of real frameworks with their content, 8 spans a run, as OTLP/HTTP protobuf on loopback.
It needs Linux, for /proc.
"""

import argparse
import asyncio
import contextlib
import math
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
from otel_handoff._server.live_page.rendering import REFRESH_SECONDS

YARDSTICK = str(Path(__file__).with_name("serve_decode_only.py"))
TARGET_RATE = 5000
TARGET_SHARE = 0.25
MOST_BYTES = 10**9
MOST_GROWTH = 1.05
GRACE = 2
"""Where the load comes as fast as it is taken, so that runs close while it lasts."""
CONNECTIONS = 10
HEADERS = {"Content-Type": "application/x-protobuf"}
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


def cpu_seconds(pid: int) -> float:
    """Of a process and all below it."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(cpu_seconds(int(child)) for child in children)


async def send(session: aiohttp.ClientSession, pid: int, load: Load, seconds: float, rate: float = math.inf) -> Result:
    """Whole copies of the load, at `rate` spans a second or as fast as they are taken."""
    copies = refusals = 0

    def bodies() -> Iterator[tuple[float, bytes]]:
        nonlocal copies
        while max(time.monotonic() - began, copies * load.spans / rate) < seconds:
            copies += 1
            for number, batch in enumerate(load.batches):
                yield began + ((copies - 1) * load.spans + number * BATCH) / rate, batch.replace(MARK, b"%08d" % copies)

    async def connection(queue: Iterator[tuple[float, bytes]]) -> None:
        nonlocal refusals
        for due, body in queue:
            await asyncio.sleep(due - time.monotonic())
            while True:
                async with session.post("/v1/traces", data=body, headers=HEADERS) as reply:
                    if reply.status != 503:
                        break
                refusals += 1
                await asyncio.sleep(int(reply.headers["Retry-After"]))
            reply.raise_for_status()

    began, cpu_before, queue = time.monotonic(), cpu_seconds(pid), bodies()
    await asyncio.gather(*(connection(queue) for _ in range(CONNECTIONS)))
    return Result(copies * load.spans, time.monotonic() - began, cpu_seconds(pid) - cpu_before, refusals)


async def counted(session: aiohttp.ClientSession, name: str) -> float:
    async with session.get("/metrics", raise_for_status=True) as reply:
        families = text_string_to_metric_families(await reply.text())
    return sum(sample.value for family in families if family.name == name for sample in family.samples)


async def steady(pid: int, url: str, load: Load, seconds: float) -> None:
    """At the target rate, with the page open in a browser."""
    memory = []

    async def watch() -> None:
        while True:
            await asyncio.sleep(1)
            memory.append(resident(pid))

    async def read_page() -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            async with session.get("/?since=5m", raise_for_status=True) as reply:
                await reply.read()

    async with aiohttp.ClientSession(url) as session:
        tasks = [asyncio.create_task(watch()), asyncio.create_task(read_page())]
        result = await send(session, pid, load, seconds, TARGET_RATE)
        for task in tasks:
            task.cancel()
        lost, runs = await counted(session, "handoff_lost"), await counted(session, "handoff_runs")
    tenths = [max(memory[len(memory) * n // 10 : len(memory) * (n + 1) // 10]) for n in range(10)]
    print(f"default settings: {result.spans / result.seconds:,.0f} spans/s of {TARGET_RATE:,} offered")
    print(f"  {result.refusals} requests refused, {lost:,.0f} losses, {runs:,.0f} runs closed")
    print(f"  {result.cpu / result.spans * 1e6:.0f} us of CPU a span, {result.cpu / result.seconds:.2f} cores")
    print(f"  peak MB in each tenth of the time (under {MOST_BYTES / 1e6:.0f}):", *(f"{n / 1e6:.0f}" for n in tenths))
    print(f"  the last tenth against the eighth: {tenths[-1] / tenths[7]:.2f}x (at most {MOST_GROWTH}x)")


async def flat_out(pid: int, url: str, load: Load, seconds: float, *, judges: bool) -> Result:
    async with aiohttp.ClientSession(url) as session:
        # One copy, sent again and again, starts the reading processes.
        await send(session, pid, load._replace(batches=[each.replace(MARK, b"warm-up!") for each in load.batches]), 1)
        result = await send(session, pid, load, seconds)
        if not judges:
            return result
        cpu_before, wanted = cpu_seconds(pid), (result.spans // load.spans + 1) * load.runs
        await asyncio.sleep(GRACE)
        for _ in range(120):
            if (runs := await counted(session, "handoff_runs")) >= wanted:
                break
            await asyncio.sleep(0.5)
        if (runs, lost := await counted(session, "handoff_lost")) != (wanted, 0):
            sys.exit(f"{runs:,.0f} of {wanted:,} runs were counted, and {lost:,.0f} losses")
    # The work on the last runs, which close after the last request, counts as time spent.
    last = cpu_seconds(pid) - cpu_before
    return result._replace(seconds=result.seconds + last, cpu=result.cpu + last)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=100, help="with the default settings; 0 leaves that out")
    parser.add_argument("--flat-out-seconds", type=float, default=15, help="for each other row; 0 leaves them out")
    options = parser.parse_args()

    corpus = load()
    size = sum(map(len, corpus.batches)) / corpus.spans
    print(f"{corpus.spans / corpus.runs:.1f} spans a run, {size:,.0f} bytes a span, {BATCH} spans a request")
    serve = "-m", "otel_handoff", "serve", "--port", "0"
    if options.seconds:
        with started(*serve) as (pid, url):
            asyncio.run(steady(pid, url, corpus, max(options.seconds, 12)))
    if not (seconds := options.flat_out_seconds):
        return
    with started(YARDSTICK) as (pid, sink), tempfile.TemporaryDirectory() as folder:
        base = asyncio.run(flat_out(pid, sink, corpus, seconds / 2, judges=False))
        print(f"decoding alone: {base.spans / base.seconds:,.0f} spans/s")
        for option, value in (("--directory", folder), ("--forward", f"{sink}/discard")):
            with started(*serve, "--grace", str(GRACE), option, value) as (pid, url):
                result = asyncio.run(flat_out(pid, url, corpus, seconds, judges=True))
            rate = result.spans / result.seconds
            share, cpu_share = rate * base.seconds / base.spans, (result.spans / result.cpu) / (base.spans / base.cpu)
            print(f"serve {option}: {rate:,.0f} spans/s, {share:.2f} of decoding alone (at least {TARGET_SHARE})")
            print(f"  for each second of CPU, {cpu_share:.2f}; none lost, {result.refusals} requests retried")


if __name__ == "__main__":
    main()
