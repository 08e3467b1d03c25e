"""Measures a judge on the demo's failed runs, whose true pairs are known. It needs a model, so CI does not run it.

    python benchmarks/judge_agreement.py --endpoint http://localhost:11434/v1 --model NAME --folder DIR

The folder keeps the traces and the answers, so the same command carries on after a stop. With --report it only
scores the answers that are there.
"""

import argparse
import csv
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("otel-handoff"))


def run(folder, *arguments):
    return subprocess.run([COMMAND, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def score(folder, title, truth):
    """One row of the table: the judge against the truth, beside always naming the commonest pair."""
    (folder / "part.json").write_text(json.dumps(truth))
    report = json.loads(run(folder, "calibrate", "part.json", "judge-labels.csv", "--json"))
    commonest = Counter((row["last_success_state"], row["first_failure_state"]) for row in truth).most_common(1)
    cells = [title, f"{report['n']} of {len(truth)}"]
    for scores in (report["pair"], report["first_failure"]):
        cells.append("{:.0%} ({:.0%} to {:.0%})".format(scores["agreement"], *scores["agreement_interval"]))
        kappa = scores["kappa"]
        cells.append("none" if kappa is None else "{:.2f} ({:.2f} to {:.2f})".format(kappa, *scores["kappa_interval"]))
    right = report["pair"]["agreement"] * report["n"]
    print("|", " | ".join([*cells, *(f"{count / len(truth):.0%}" for count in (right, commonest[0][1]))]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endpoint", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=60, help="how many runs to judge")
    parser.add_argument("--demo-runs", default="400", help="at 400, 30 failures wait for a label")
    parser.add_argument("--report", action="store_true")
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)

    if not (folder / "truth.csv").exists():
        traffic = ["--runs", options.demo_runs, "--fault-rate", "0.7", "--seed", "1"]
        run(folder, "demo", *traffic, "--content", "--truth", "truth.csv")
    answers = folder / "judge-labels.csv"
    left = options.runs - (len(rows(answers)) if answers.exists() else 0)
    if left > 0 and not options.report:
        # The judge takes the runs that wait for a label first, then other failures at random.
        model = ["--endpoint", options.endpoint, "--model", options.model]
        pace = ["--concurrency", "1", "--timeout", "900", "--max-tokens", "300"]
        print(run(folder, "judge", *model, *pace, "--select", "failed", "--limit", str(left), "--yes"))

    failed = json.loads(run(folder, "search", "--result", "failed", "--limit", "100000", "--json"))["runs"]
    asked = {row["trace"] for row in rows(answers)}
    waiting = {found["trace_id"]: found["first_failure"] == "(unknown)" for found in failed if found["run_id"] in asked}
    truth = [row for row in rows(folder / "truth.csv") if row["trace"] in waiting]
    print("| failed runs | answered | pair | its kappa | first failure | its kappa | right, of all | commonest pair |")
    print("|---" * 8 + "|")
    for title, kinds in (("that no span places", {True}), ("that the spans place", {False}), ("both", {True, False})):
        if part := [row for row in truth if waiting[row["trace"]] in kinds]:
            score(folder, title, part)


if __name__ == "__main__":
    main()
