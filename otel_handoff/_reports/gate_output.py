"""The gate's answer as text, JSON and JUnit XML."""

from collections import Counter, defaultdict
from typing import Any
from xml.etree import ElementTree

from rich.console import Console
from rich.text import Text

from otel_handoff._engine.runs import RESULTS
from otel_handoff._reports.gate import Gate, Rate, Violation
from otel_handoff._reports.matrix import Reading
from otel_handoff._reports.plain import counted, plain

MAX_PLACES_SHOWN = 50
MAX_DETAILS_SHOWN = 3
MAX_RUNS_SHOWN = 3

_NO_RUN = "The input holds no run, so nothing was checked."


def print_gate(console: Console, gate: Gate) -> None:
    lines = [_line(False, "input", problem) for problem in gate.damage]
    if not gate.results:
        lines.append(_line(False, "input", _NO_RUN))
    places: dict[tuple[str, str], list[Violation]] = defaultdict(list)
    for violation in gate.violations:
        places[violation.rule, violation.where].append(violation)
    for (rule, where), violations in sorted(places.items(), key=lambda item: -len(item[1]))[:MAX_PLACES_SHOWN]:
        lines.append(_line(False, rule, where))
        details = Counter(violation.detail for violation in violations if violation.detail)
        for detail, count in details.most_common(MAX_DETAILS_SHOWN):
            lines.append(Text(f"     {plain(detail)}" + (f" ({count:,}x)" if count < len(violations) else "")))
        ids = list(dict.fromkeys(violation.run_id for violation in violations))
        lines += [Text(f"     run {plain(run_id)}", "dim") for run_id in ids[:MAX_RUNS_SHOWN]]
        if len(ids) > MAX_RUNS_SHOWN:
            lines[-1].append(f" and {len(ids) - MAX_RUNS_SHOWN:,} more")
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
    if broken := sum(bool(case.violations) for case in gate.cases):
        parts.append(f"{broken:,} broke a rule")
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


def gate_json(gate: Gate, read: Reading) -> dict[str, Any]:
    return {
        "passed": gate.passed,
        "read": {name: getattr(read, name) for name in ("files", "spans", "traces", "skipped", "orphans")},
        "problems": gate.damage + ([] if gate.results else [_NO_RUN]),
        "runs": {"total": gate.results.total(), **{result: gate.results[result] for result in RESULTS}},
        "violations": [violation._asdict() for violation in gate.violations],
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


def gate_junit(gate: Gate) -> bytes:
    """One test case for the input, one for each rate and one for each run. ASCII, so that any stream can take it."""
    root = ElementTree.Element("testsuites", name="otel-handoff")
    suite = ElementTree.SubElement(root, "testsuite", name="otel-handoff check")

    def add(group: str, name: str, rule: str, lines: list[str], tag: str = "failure", seconds: float = 0) -> None:
        # ElementTree escapes markup, but would write characters that XML forbids as they are.
        case = ElementTree.SubElement(
            suite, "testcase", classname=plain(group), name=plain(name), time=f"{seconds:.3f}"
        )
        if lines:
            problem = ElementTree.SubElement(case, tag, type=plain(rule), message=plain(lines[0]))
            problem.text = "\n".join(map(plain, lines))

    if gate.damage:
        add("gate", "input", "input", gate.damage, tag="error")
    else:
        add("gate", "input", "input", [] if gate.results else [_NO_RUN])
    for rate in gate.rates:
        add("gate", f"failure rate of {_rate_name(rate)}", "failure_rate", [] if rate.passed else [_rate_text(rate)])
    for case in gate.ordered_cases():
        lines = [f"{v.rule}: {v.where}" + (f": {v.detail}" if v.detail else "") for v in case.violations]
        rule = case.violations[0].rule if case.violations else ""
        add(case.workflow or "runs", case.run_id, rule, lines, seconds=max(case.end - case.start, 0) / 1e9)

    for element in (root, suite):
        element.set("tests", str(len(suite)))
        element.set("failures", str(len(suite.findall("testcase/failure"))))
        element.set("errors", str(len(suite.findall("testcase/error"))))
    suite.set("skipped", "0")
    ElementTree.indent(root)
    body: bytes = ElementTree.tostring(root, encoding="us-ascii")
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + body + b"\n"
