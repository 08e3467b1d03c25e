"""In how many of 200 real conversations each rule fires, apart for those that passed their task and those that failed.

Run: python benchmarks/airline_hits.py. It needs the conversations that read_chats.py does.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from read_chats import CHATS, SHARED

import otel_handoff as oh


def main():
    passed = [bool(chat["reward"]) for chat in json.loads(gzip.decompress(CHATS.read_bytes()))]
    with tempfile.TemporaryDirectory() as folder:
        spans = Path(folder) / "airline.jsonl"
        spans.write_bytes(subprocess.check_output([sys.executable, SHARED / "tools/chats-to-otlp", CHATS]))
        runs = oh.analyze([spans], config={})
    hits = Counter()
    for run in runs:
        rules = {finding.rule for finding in run.findings} | {fault.error_type for fault in run.faults}
        rows = ["(all)", f"({run.result})", *["(any finding)"] * bool(run.findings), *(rules or ["(no rule)"])]
        hits.update((row, passed[int(run.trace_id, 16) - 1]) for row in rows)
    print(f"{'':<18} passed  failed")
    for row in sorted({row for row, _ in hits}):
        print(f"{row:<18} {hits[row, True]:>6}  {hits[row, False]:>6}")


if __name__ == "__main__":
    main() if CHATS.exists() else print(f"Skipped: {CHATS} is not there.")
