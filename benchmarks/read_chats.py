"""`matrix` with all its default checks, against `tracelint check`, on 200 real conversations with tool calls.

    python benchmarks/read_chats.py [--rounds 5]

The conversations are the airline ones of sierra-research/tau-bench, as OpenInference spans. They are not part of this
repository, so it is skipped without them. The commands take turns, and each figure is from its best round.
"""

import argparse
import importlib.metadata
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from read import MATRIX, Cost, measure

SHARED = Path(__file__).parents[2] / "shared"
CHATS = SHARED / "public/more/tau-airline.json.gz"
TARGET = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not CHATS.exists():
        print(f"Skipped: the conversations are not at {CHATS}.")
        return
    try:
        [entry] = importlib.metadata.entry_points(group="console_scripts", name="tracelint")
    except ValueError:
        sys.exit("This needs tracelint: pip install tracelint, or run make bench.")
    linter = f"import sys; from {entry.module} import {entry.attr}; sys.exit({entry.attr}())"

    with tempfile.TemporaryDirectory() as folder:
        spans, output = Path(folder, "airline.jsonl"), Path(folder, "output")
        with spans.open("wb") as file:
            subprocess.run([sys.executable, SHARED / "tools/chats-to-otlp", CHATS], stdout=file, check=True)
        commands = {
            f"tracelint {importlib.metadata.version('tracelint')}": (linter, "check", "--format", "openinference"),
            "matrix": (MATRIX, "matrix", "--json"),
        }
        rounds = [
            [measure(*command, str(spans), output=output) for command in commands.values()]
            for _ in range(options.rounds)
        ]
        result = json.loads(output.read_text())
        print(f"{result['read']['spans']:,} spans, {result['runs']['total']} runs, {spans.stat().st_size / 1e6:.0f} MB")

    theirs, ours = costs = [Cost(*map(min, zip(*each, strict=True))) for each in zip(*rounds, strict=True)]
    for name, cost in zip(commands, costs, strict=True):
        print(f"  {name:<18} {cost.wall:6.2f} s wall {cost.cpu:6.2f} s CPU {cost.memory / 10**6:5.0f} MB")
    ratio = ours.wall / theirs.wall
    print(f"wall time against tracelint {ratio:5.2f}x  target {TARGET}x: {'met' if ratio <= TARGET else 'MISSED'}")
    print(f"CPU time against tracelint  {ours.cpu / theirs.cpu:5.2f}x")


if __name__ == "__main__":
    main()
