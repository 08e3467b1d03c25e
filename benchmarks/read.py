"""`matrix` on a large file of OTLP JSON Lines, against a script that only parses it, and against a tenth of it.

The commands that list runs are measured too, for their memory.

    python benchmarks/read.py [--spans 400000] [--rounds 3]

The commands take turns, and each figure is from its best round. Memory is the peak of the sum over a command's
processes, and is measured only on Linux. The input needs about 2 kB a span in the temporary folder.
"""

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import read_input

BASELINE = """
import json, sys
for line in open(sys.argv[1], "rb"):
    for batch in json.loads(line)["resourceSpans"]:
        for group in batch["scopeSpans"]:
            for span in group["spans"]:
                attributes = {a["key"]: next(iter(a["value"].values()), None) for a in span.get("attributes", ())}
"""
MATRIX = "from otel_handoff._cli import main; main()"
LISTINGS = ("search --json", "sessions", "check --junit -")


class Cost(NamedTuple):
    wall: float
    cpu: float
    memory: int


def resident(pid: int) -> int:
    """Bytes in memory of a process and all below it."""
    total = 0
    with contextlib.suppress(OSError):
        total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(resident(int(child)) for child in children.read_text().split())
    return total


def measure(code: str, *arguments: str, output: Path) -> Cost:
    """The cost of running Python code in a process of its own. Bytecode is cached beside `output`, as after pip."""
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(output.with_name("bytecode"))}
    began, cpu_before, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with output.open("wb") as out:
        command = [sys.executable, "-c", code, *arguments]
        process = subprocess.Popen(command, stdout=out, stderr=subprocess.DEVNULL, env=env)
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.02)
    if process.returncode not in (0, 1):  # 1 is a gate that failed
        sys.exit(f"{' '.join(arguments)} exited with {process.returncode}")
    return Cost(time.perf_counter() - began, sum(os.times()[2:4]) - cpu_before, peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--spans", type=int, default=400_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        whole, tenth, output = (Path(folder, name) for name in ("whole.jsonl", "tenth.jsonl", "output"))
        read_input.write(whole, options.spans)
        read_input.write(tenth, options.spans // 10)
        commands = {
            "json.loads": (BASELINE, str(whole)),
            "matrix, a tenth": (MATRIX, "matrix", "--json", str(tenth)),
            "matrix": (MATRIX, "matrix", "--json", str(whole)),
        }
        rounds = [[measure(*command, output=output) for command in commands.values()] for _ in range(options.rounds)]
        result = json.loads(output.read_text())
        if (result["read"]["spans"], result["read"]["skipped"]) != (options.spans, 0):
            sys.exit(f"matrix did not read all of the input: {result['read']}")
        growth = {}
        for listing in LISTINGS:
            less, more = (measure(MATRIX, *listing.split(), str(path), output=output) for path in (tenth, whole))
            growth[listing] = more.memory / (less.memory or float("nan"))
        size = whole.stat().st_size / 10**6
        print(f"{options.spans:,} spans, {result['runs']['total']:,} runs, {size:,.0f} MB, {os.cpu_count()} cores")

    base, small, large = costs = [Cost(*map(min, zip(*each, strict=True))) for each in zip(*rounds, strict=True)]
    for name, cost in zip(commands, costs, strict=True):
        print(f"  {name:<16} {cost.wall:6.2f} s wall {cost.cpu:6.2f} s CPU {cost.memory / 10**6:5.0f} MB")
    ratios = [
        ("wall time against json.loads", large.wall / base.wall, 2),
        ("CPU time against json.loads", large.cpu / base.cpu, None),
        ("wall time of ten times the input", large.wall / small.wall, 12),
        ("memory of ten times the input", large.memory / (small.memory or float("nan")), 3),
        *((f"  of {listing}", ratio, 1.5) for listing, ratio in growth.items()),
    ]
    for name, ratio, target in ratios:
        verdict = f"  target {target}x: {'met' if ratio <= target else 'MISSED'}" if target else ""
        print(f"{name:<34} {ratio:5.2f}x{verdict}")


if __name__ == "__main__":
    main()
