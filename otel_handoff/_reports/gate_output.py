"""The gate's answer as text, JSON and JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from msgspec.structs import asdict
from rich.console import Console
from rich.text import Text

from otel_handoff._engine.runs import RESULTS
from otel_handoff._readers.reading import Read
from otel_handoff._reports.gate_rules import Breach, Gate, Rate
from otel_handoff._reports.plain import counted, plain

MAX_PLACES_SHOWN = 50
MAX_DETAILS_SHOWN = 3
MAX_RUNS_SHOWN = 3
MAX_DETAILS_COUNTED = 1000

_NO_RUN = "The input holds no run, so nothing was checked."


@dataclass
class _Breaches:
    """The violations of one rule in one place, counted."""

    violations: int = 0
    details: Counter[str] = field(default_factory=Counter)
    runs: int = 0
    run_ids: list[str] = field(default_factory=list)
    """The first few."""
    latest_run: str = ""

    def add(self, violation: Breach) -> None:
        self.violations += 1
        if violation.detail in self.details or (violation.detail and len(self.details) < MAX_DETAILS_COUNTED):
            self.details[violation.detail] += 1
        if violation.run_id != self.latest_run:  # a run's violations come together
            self.runs, self.latest_run = self.runs + 1, violation.run_id
            self.run_ids = [*self.run_ids, violation.run_id][:MAX_RUNS_SHOWN]


def print_gate(console: Console, gate: Gate) -> None:
    lines = [_line(False, "input", problem) for problem in gate.damage]
    if not gate.results:
        lines.append(_line(False, "input", _NO_RUN))
    places: dict[tuple[str, str], _Breaches] = defaultdict(_Breaches)
    for violation in gate.violations:
        places[violation.rule, violation.where].add(violation)
    for (rule, where), place in sorted(places.items(), key=lambda item: -item[1].violations)[:MAX_PLACES_SHOWN]:
        lines.append(_line(False, rule, where))
        for detail, count in place.details.most_common(MAX_DETAILS_SHOWN):
            lines.append(Text(f"     {plain(detail)}" + (f" ({count:,}x)" if count < place.violations else "")))
        lines += [Text(f"     run {plain(run_id)}", "dim") for run_id in place.run_ids]
        if place.runs > MAX_RUNS_SHOWN:
            lines[-1].append(f" and {place.runs - MAX_RUNS_SHOWN:,} more")
    if len(places) > MAX_PLACES_SHOWN:
        lines.append(Text(f"... and {counted(len(places) - MAX_PLACES_SHOWN, 'more place')}; --json lists all."))
    lines += [_line(rate.passed, "failure_rate", _rate_text(rate)) for rate in gate.rates]
    if lines:
        lines.append(Text())
    verdict = Text("Passed", "bold green") if gate.passed else Text("Failed", "bold red")
    console.print(Text("\n").join([*lines, Text.assemble(verdict, f": {_summary(gate)}")]), soft_wrap=True)


def _line(passed: bool, rule: str, text: str) -> Text:
    mark = ("PASS", "bold green") if passed else ("FAIL", "bold red")
    return Text.assemble(mark, " ", (plain(rule), "bold"), f"  {plain(text)}")


def _summary(gate: Gate) -> str:
    shares = ", ".join(f"{gate.results[result]:,} {result}" for result in RESULTS if gate.results[result])
    parts = [f"checked {counted(gate.results.total(), 'run')}" + (f" ({shares})" if shares else "")]
    if gate.broken:
        parts.append(f"{gate.broken:,} broke a rule")
    if missed := sum(not rate.passed for rate in gate.rates):
        parts.append(f"{counted(missed, 'rate limit')} not met")
    if gate.damage:
        parts.append("the input is damaged")
    return "; ".join(parts) + "."


def _rate_name(rate: Rate) -> str:
    return " -> ".join(rate.pair) if rate.pair else "all runs"


def _rate_text(rate: Rate) -> str:
    if not rate.total:
        return f"{_rate_name(rate)}: never seen in the traces, so there is no rate to check"
    share = f"{100 * rate.failures / rate.total:.4g}%"
    return (
        f"{_rate_name(rate)}: {rate.failures:,} of {rate.total:,} failed ({share}), limit {float(100 * rate.limit):g}%"
    )


def gate_json(gate: Gate, read: Read) -> dict[str, Any]:
    return {
        "passed": gate.passed,
        "read": {name: getattr(read, name) for name in ("files", "spans", "traces", "skipped")} | asdict(read.left_out),
        "problems": gate.damage + ([] if gate.results else [_NO_RUN]),
        "runs": {"total": gate.results.total(), **{result: gate.results[result] for result in RESULTS}},
        "violations": (violation._asdict() for violation in gate.violations),
        "rates": [
            {
                "from": rate.pair and rate.pair[0],
                "to": rate.pair and rate.pair[1],
                "failures": rate.failures,
                "total": rate.total,
                "rate": rate.failures / rate.total if rate.total else None,
                "limit": float(rate.limit),
                "passed": rate.passed,
            }
            for rate in gate.rates
        ],
    }


def gate_junit(gate: Gate) -> Iterator[bytes]:
    """The report, in pieces: one test case for the input, one for each rate and one for each run.

    It is ASCII, so that any stream can take it.
    """
    has_no_run = not (gate.results or gate.damage)
    failures = has_no_run + sum(not rate.passed for rate in gate.rates) + gate.broken
    totals = f'tests="{1 + len(gate.rates) + len(gate.cases)}" failures="{failures}" errors="{bool(gate.damage):d}"'
    yield b'<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<testsuites name="otel-handoff" {totals}>\n'.encode()
    yield f'  <testsuite name="otel-handoff check" {totals} skipped="0">\n'.encode()
    if gate.damage:
        yield _test_case("gate", "input", "input", gate.damage, tag="error")
    else:
        yield _test_case("gate", "input", "input", [_NO_RUN] * has_no_run)
    for rate in gate.rates:
        lines = [] if rate.passed else [_rate_text(rate)]
        yield _test_case("gate", f"failure rate of {_rate_name(rate)}", "failure_rate", lines)
    for case in gate.cases:
        lines = [f"{v.rule}: {v.where}" + (f": {v.detail}" if v.detail else "") for v in case.violations]
        rule = case.violations[0].rule if case.violations else ""
        yield _test_case(case.workflow or "runs", case.run_id, rule, lines, seconds=max(case.end - case.start, 0) / 1e9)
    yield b"  </testsuite>\n</testsuites>\n"


def _test_case(group: str, name: str, rule: str, lines: list[str], tag: str = "failure", seconds: float = 0) -> bytes:
    # ElementTree escapes markup, but would write characters that XML forbids as they are.
    case = ElementTree.Element("testcase", classname=plain(group), name=plain(name), time=f"{seconds:.3f}")
    if lines:
        problem = ElementTree.SubElement(case, tag, type=plain(rule), message=plain(lines[0]))
        problem.text = "\n".join(map(plain, lines))
    ElementTree.indent(case, level=2)
    return b"    %b\n" % ElementTree.tostring(case, encoding="us-ascii")
