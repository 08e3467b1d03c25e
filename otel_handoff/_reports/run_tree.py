"""One run in full: its steps as a tree, its findings and outcomes, and why it got its pair."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import structs
from rich.console import Console
from rich.text import Text

from otel_handoff._engine.runs import NO_STEP, Fault, Run, Step
from otel_handoff._reports import run_text
from otel_handoff._reports.phrases import duration
from otel_handoff._reports.plain import plain

MAX_INDENT_LEVELS = 30
MAX_CONTENT_CHARACTERS = 2000

_BRANCHES = {False: ("├─ ", "└─ ", "│  "), True: ("|- ", "`- ", "|  ")}
_SIGNS = {False: ("✓", "✗", "!", "…"), True: ("+", "x", "!", "~")}


def run_json(run: Run, content: bool = False) -> dict[str, Any]:
    """What `search --json` gives of a run, and all that its verdict rests on."""
    return {
        **run.to_dict(),
        "service": run.service,
        "started": run_text.iso_time(run.start),
        "ended": run_text.iso_time(run.end),
        "steps": [_step_json(step, content) for step in run.steps],
        "faults": [
            {
                "from": fault.source,
                "to": fault.target,
                "cause": fault.cause,
                "resolution": fault.resolution,
                "error_type": fault.error_type or None,
                "origin": fault.origin,
                "rule": fault.rule or None,
                "step": _index(fault.target_step),
                "first": fault == run.fault,
            }
            for fault in run.faults
        ],
        "outcomes": [
            {"name": o.name, "result": o.result, "state": o.state, "failure_mode": o.failure_mode or None}
            for o in run.outcomes
        ],
    }


def _step_json(step: Step, content: bool) -> dict[str, Any]:
    return {
        "state": step.state,
        "kind": step.kind,
        "derived": step.derived,
        "span_id": step.span_id,
        "scope": _index(step.scope),
        "started": run_text.iso_time(step.start),
        "ended": None if step.ending == "open" else run_text.iso_time(step.end),
        "ending": step.ending,
        "error_type": step.error_type or None,
        "from": step.predecessor,
        "basis": step.basis,
        "payload": step.payload,
        "side_effect": step.side_effect,
        "attempt_kind": step.attempt_kind or None,
        "attempt": step.attempt and {key: value or None for key, value in structs.asdict(step.attempt).items()},
        **({"input": step.input, "output": step.output} if content else {}),
    }


def _index(step: int) -> int | None:
    return None if step == NO_STEP else step


def print_run(console: Console, run: Run) -> None:
    for line in _heading(run):
        console.print(line, soft_wrap=True)
    if run.steps or run.faults:
        console.print()
        console.print(Text("\n").join(_tree(run, console.options.ascii_only)), soft_wrap=True)
    sections = {
        "Findings": [Text(run_text.finding(found)) for found in run.findings],
        "Outcomes": [run_text.outcome(observed) for observed in run.outcomes],
    }
    for title, lines in sections.items():
        if lines:
            console.print(Text("\n  ").join([Text(f"\n{title}", "bold"), *lines]), soft_wrap=True)
    if run.first_failure is not None or run.why:
        console.print()
    if run.first_failure is not None:
        title = "Failed at " if run.result == "failed" else "First fault at "
        console.print(Text.assemble((title, "bold"), run_text.pair(run, with_error=True)), soft_wrap=True)
    if run.why:
        console.print(Text.assemble(("Why: ", "bold"), plain(run.why)), soft_wrap=True)


def _heading(run: Run) -> Iterator[Text]:
    yield Text.assemble(("Run ", "bold"), (plain(run.run_id), "bold"), "  ", run_text.status(run.result))
    facts = {
        "workflow": plain(run.workflow),
        "service": plain(f"{run.service} {run.version}".strip()),
        "session": plain(run.session or "") + (" (resumed)" if run.session and run.resumed else ""),
        "started": f"{run_text.local_time(run.start)}, took {duration(run.end - run.start)}" * bool(run.start),
        "execution": run_text.status(run.execution) if run.start else "",
        "behavior": run_text.status(run.behavior or "no outcome recorded") if run.start else "",
    }
    for name, value in facts.items():
        if value:
            yield Text.assemble((f"  {name:<11}", "dim"), value)


def _tree(run: Run, ascii_only: bool) -> Iterator[Text]:
    inner: dict[int, list[int]] = defaultdict(list)
    faults: dict[int, list[Fault]] = defaultdict(list)
    rules: dict[str, list[str]] = defaultdict(list)
    for index, step in enumerate(run.steps):
        inner[step.scope].append(index)
    for fault in run.faults:
        faults[fault.target_step].append(fault)
    for found in run.findings:
        for span_id in found.span_ids:
            rules[span_id].append(found.rule)

    middle, last, through = _BRANCHES[ascii_only]
    yield Text(plain(run.workflow), "bold")
    # A stack, not recursion: agents that call themselves nest deeper than Python does.
    pending = [(index, "") for index in reversed(inner[NO_STEP])]
    while pending:
        index, indent = pending.pop()
        step = run.steps[index]
        is_last = index == inner[step.scope][-1] and not (step.scope == NO_STEP and faults[NO_STEP])
        below = indent
        if len(indent) < MAX_INDENT_LEVELS * len(through):
            below += " " * len(through) if is_last else through
        line = _step_line(run, index, faults[index], rules[step.span_id], ascii_only)
        yield Text.assemble((indent + (last if is_last else middle), "dim"), line)
        for side, value in (("in ", step.input), ("out", step.output)):
            if value is not None:
                yield Text.assemble((f"{below}{through if inner[index] else '   '}{side} ", "dim"), _content(value))
        pending += [(child, below) for child in reversed(inner[index])]
    for fault in faults[NO_STEP]:
        line = Text.assemble(_sign([fault], "well", ascii_only), " ", plain(fault.target))
        line.append_text(_fault_note(run, fault))
        yield Text.assemble((last if fault is faults[NO_STEP][-1] else middle, "dim"), line)


def _step_line(run: Run, index: int, faults: list[Fault], rules: list[str], ascii_only: bool) -> Text:
    step = run.steps[index]
    line = Text.assemble(_sign(faults, step.ending, ascii_only), " ", plain(step.state))
    line.append("  " + run_text.step_facts(run, index, bool(faults)), "dim")
    if rules:
        line.append(plain(f"  [{', '.join(dict.fromkeys(rules))}]"), "yellow")
    for fault in faults:
        line.append_text(_fault_note(run, fault))
    if run.fault and run.fault.source_step == index and _pair_is_derived_failure(run):
        line.append("  <- last success", "bold green")
    return line


def _pair_is_derived_failure(run: Run) -> bool:
    return run.result == "failed" and run.source == "derived"


def _fault_note(run: Run, fault: Fault) -> Text:
    if fault.resolution != "unresolved":
        return Text(f"  <- {fault.cause}, {fault.resolution}", "yellow")
    if fault == run.fault and _pair_is_derived_failure(run):
        return Text(f"  <- FIRST FAILURE: {fault.cause}", "bold red")
    return Text(f"  <- {fault.cause}", "red")


def _sign(faults: list[Fault], ending: str, ascii_only: bool) -> Text:
    well, broken, mended, unfinished = _SIGNS[ascii_only]
    if any(fault.resolution == "unresolved" for fault in faults):
        return Text(broken, "bold red")
    if faults or ending in ("error", "timeout"):
        return Text(mended, "yellow")
    return Text(well, "green") if ending == "well" else Text(unfinished, "cyan")


def _content(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    cut = len(text) - MAX_CONTENT_CHARACTERS
    return plain(text[:MAX_CONTENT_CHARACTERS]) + (f"... ({cut:,} more characters)" if cut > 0 else "")
