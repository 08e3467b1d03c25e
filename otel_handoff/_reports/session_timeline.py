"""Sessions: a list of them, and one as a timeline of its runs, handoffs, retries and side effects."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rich.console import Console
from rich.text import Text

from otel_handoff._engine.runs import NO_STEP, RESULTS, Run, Step
from otel_handoff._reports import run_text
from otel_handoff._reports.phrases import duration
from otel_handoff._reports.plain import counted, plain

_STYLES = {"retry": "yellow", "fallback": "yellow", "side_effect": "cyan", "fault": "red", "finding": "yellow"}
_ENDINGS = {"well": "done", "timeout": "timed out", "error": "failed", "open": "never ended"}


@dataclass(slots=True)
class Session:
    """A session's totals."""

    id: str
    start: int
    end: int
    results: Counter[str]
    findings: int
    retries: int
    side_effects: int

    @classmethod
    def of(cls, run: Run) -> "Session":
        """Those of one run."""
        retries, effects = sum(bool(step.attempt_kind) for step in run.steps), sum(s.side_effect for s in run.steps)
        return cls(run.session or "", run.start, run.end, Counter([run.result]), len(run.findings), retries, effects)

    def joined(self, other: "Session") -> "Session":
        return Session(
            self.id,
            min(self.start or other.start, other.start),
            max(self.end, other.end),
            self.results + other.results,
            self.findings + other.findings,
            self.retries + other.retries,
            self.side_effects + other.side_effects,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "session": self.id,
            "started": run_text.iso_time(self.start),
            "ended": run_text.iso_time(self.end),
            "runs": {"total": self.results.total(), **{result: self.results[result] for result in RESULTS}},
            "findings": self.findings,
            "retries": self.retries,
            "side_effects": self.side_effects,
        }


def print_sessions(console: Console, sessions: Iterable[Session]) -> None:
    """The id comes last and is never folded, so that it can be pasted however long it is."""
    console.print(Text(f"{'started':<19}  runs  failed  findings  retries  effects  session", "bold"), soft_wrap=True)
    for session in sessions:
        line = Text.assemble(
            (f"{run_text.local_time(session.start):<19}", "dim"),
            f" {session.results.total():>5}",
            (f" {session.results['failed']:>7}", "bold red" if session.results["failed"] else "dim"),
            (f" {session.findings:>9}", "yellow" if session.findings else "dim"),
            f" {session.retries:>8} {session.side_effects:>8}  {plain(session.id)}",
        )
        console.print(line, soft_wrap=True)


class TimelineEvent(NamedTuple):
    time: int
    kind: str
    state: str
    text: str
    source: str | None = None


def events(run: Run) -> list[TimelineEvent]:
    """What happened in a run, in order of time."""
    found = [event for step in run.steps for event in _step_events(step)]
    for fault in run.faults:
        step = run.steps[fault.target_step] if fault.target_step != NO_STEP else None
        kind = f" ({step.error_type})" if step and step.error_type and fault.cause in ("error", "timeout") else ""
        text = f"{fault.cause}{kind} at {fault.target}, {fault.resolution}"
        found.append(TimelineEvent(fault.time, "fault", fault.target, text, fault.source))
    starts = {step.span_id: step.start for step in run.steps}
    for finding in run.findings:
        time = max((starts[span_id] for span_id in finding.span_ids if span_id in starts), default=run.end)
        found.append(TimelineEvent(time, "finding", finding.state, run_text.finding(finding)))
    found += [TimelineEvent(seen.time, "outcome", seen.state, run_text.outcome(seen).plain) for seen in run.outcomes]
    return sorted(found, key=lambda event: event.time)


def _step_events(step: Step) -> Iterator[TimelineEvent]:
    attempt = run_text.attempt(step)
    if step.attempt_kind:
        text = f"{step.state}: {attempt.removeprefix('retry, ')}"
        yield TimelineEvent(step.start, step.attempt_kind, step.state, text, step.predecessor)
    else:
        text = f"{step.predecessor} -> {step.state}" + (" (ambiguous)" if step.basis == "ambiguous" else "")
        yield TimelineEvent(
            step.start, "call" if step.kind == "tool" else "handoff", step.state, text, step.predecessor
        )
    if step.side_effect:
        text = f"{step.state}: {_ENDINGS.get(step.ending, step.ending)}"
        text += f"; {attempt}" if attempt and not step.attempt_kind else ""
        yield TimelineEvent(step.start, "side_effect", step.state, text, step.predecessor)


def timeline_json(session: Session, runs: Sequence[Run]) -> dict[str, Any]:
    timeline = [
        {
            **run.to_dict(),
            "started": run_text.iso_time(run.start),
            "resumed": run.resumed,
            "events": [
                {"time": run_text.iso_time(e.time), "kind": e.kind, "from": e.source, "state": e.state, "text": e.text}
                for e in events(run)
            ],
        }
        for run in runs
    ]
    return {**session.to_json(), "timeline": timeline}


def print_timeline(console: Console, session: Session, runs: Sequence[Run]) -> None:
    totals = [counted(len(runs), "run"), f"{session.results['failed']:,} failed", counted(session.findings, "finding")]
    console.print(Text.assemble((f"Session {plain(session.id)}", "bold"), ": ", ", ".join(totals)), soft_wrap=True)
    for run in runs:
        resumed = " (resumed)" if run.resumed else ""
        lines = [
            Text.assemble(
                f"\n{run_text.local_time(run.start)}  ",
                (f"run {plain(run.run_id)}", "bold"),
                f"  {plain(run.workflow)}{resumed}",
            )
        ]
        for event in events(run):
            kind = Text(event.kind.replace("_", " "), _STYLES.get(event.kind, ""))
            lines.append(_line(event.time - run.start, kind, plain(event.text)))
        lines.append(_line(run.end - run.start, run_text.status(run.result), run_text.pair(run)))
        console.print(Text("\n").join(lines), soft_wrap=True)


def _line(offset: int, kind: Text, text: str) -> Text:
    line = Text.assemble(
        (f"{'+' + duration(round(max(offset, 0), -6)):>10}  ", "dim"), kind, " " * (13 - len(kind)), text
    )
    line.rstrip()
    return line
