"""The words, colours and signs that views of single runs share."""

from datetime import UTC, datetime

from rich.text import Text

from otel_handoff._engine.records import Finding, Outcome
from otel_handoff._engine.runs import Run, Step
from otel_handoff._names import UNKNOWN
from otel_handoff._reports.plain import plain

_STYLES = {
    "ok": "green",
    "passed": "green",
    "failed": "bold red",
    "error": "bold red",
    "recovered": "yellow",
    "unknown": "yellow",
    "incomplete": "magenta",
    "paused": "cyan",
}


def status(word: str, width: int = 0) -> Text:
    """A result, an execution or an outcome, in its colour."""
    return Text.assemble((word, _STYLES.get(word, "")), " " * (width - len(word)))


def local_time(nanoseconds: int) -> str:
    moment = _moment(nanoseconds)
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else "-"


def iso_time(nanoseconds: int) -> str | None:
    moment = _moment(nanoseconds)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z") if moment else None


def _moment(nanoseconds: int) -> datetime | None:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC) if 0 < nanoseconds < 2**64 else None


def pair(run: Run) -> str:
    """`from -> to`, and how far to trust it; empty for a run with no pair."""
    if run.first_failure is None:
        return ""
    notes = [
        run.cause or "",
        "ambiguous predecessor" if run.basis == "ambiguous" else "",
        "" if run.source == "derived" else f"{run.source} label",
        run.failure_mode or "",
    ]
    text = ", ".join(filter(None, notes))
    return plain(f"{run.last_success} -> {run.first_failure}" + (f" ({text})" if text else ""))


def attempt(step: Step) -> str:
    """Which attempt a step is; empty for an ordinary one."""
    identity = step.attempt
    if identity is None:
        return f"{step.attempt_kind} (inferred)" if step.attempt_kind else ""
    words: list[str] = [step.attempt_kind] if step.attempt_kind and not identity.fallback_of else []
    if identity.operation_id:
        words.append(f"attempt {identity.number or identity.attempt_id or '?'} of {identity.operation_id}")
    if identity.fallback_of:
        words.append(f"fallback for {identity.fallback_of}")
    if identity.idempotency_key:
        words.append(f"key {identity.idempotency_key}")
    return plain(", ".join(words))


def place(found: Finding) -> str:
    return f"{found.state}, {found.path}" if found.path else found.state


def finding(found: Finding) -> str:
    return plain(f"{found.rule} at {place(found)}" + (f": {found.detail}" if found.detail else ""))


def outcome(observed: Outcome) -> Text:
    where = "" if observed.state == UNKNOWN else f" at {observed.state}"
    mode = f": {observed.failure_mode}" if observed.failure_mode else ""
    late = " (recorded later)" if observed.run_id else ""
    return Text.assemble(plain(observed.name), " ", status(observed.result), plain(f"{where}{mode}{late}"))


def summary(run: Run) -> Text:
    """A run in a list: one line, and one more each for its pair and its findings."""
    text = Text.assemble(plain(run.run_id), "  ", (local_time(run.start), "dim"), "  ", status(run.result, 10))
    text.append(f" {plain(run.workflow)}")
    if run.first_failure is not None:
        text.append(f"\n    {pair(run)}")
    if run.findings:
        places = dict.fromkeys(f"{found.rule} at {place(found)}" for found in run.findings)
        text.append(f"\n    {plain('; '.join(places))}", "yellow")
    return text
