"""The words, colours and signs that views of single runs share."""

from datetime import UTC, datetime

from rich.text import Text

from otel_handoff._engine.records import Finding, Outcome
from otel_handoff._engine.runs import Fault, Run, Step
from otel_handoff._names import UNKNOWN
from otel_handoff._reports.cells import known_cause
from otel_handoff._reports.phrases import duration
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
_ENDINGS = {"open": "never ended", "paused": "paused", "cancelled": "cancelled"}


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


def in_brief(text: str, most: int) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: most * 10].split())
    return line if len(line) <= most and len(text) <= most * 10 else line[: most - 3] + "..."


def pair(run: Run, *, with_error: bool = False) -> str:
    """`from -> to`, and how far to trust it; empty for a run with no pair."""
    if run.first_failure is None:
        return ""
    notes = [
        known_cause(run) or "",
        what_failed(run) if with_error else "",
        "ambiguous predecessor" if run.basis == "ambiguous" else "",
        "" if run.source == "derived" else f"{run.source} label",
        run.failure_mode or "",
    ]
    text = ", ".join(filter(None, notes))
    return plain(f"{run.last_success} -> {run.first_failure}" + (f" ({text})" if text else ""))


def what_failed(what: Run | Fault) -> str:
    """`KeyError from the tool`; empty where the cause says as much. A bad input does not come from its step."""
    if not what.error_type or (what.error_type == what.cause and what.origin != "model"):
        return ""
    return what.error_type if what.cause == "bad_input" else f"{what.error_type} from the {what.origin}"


def step_facts(run: Run, index: int, has_fault: bool, *, timed: bool = True) -> str:
    """What there is to say of a step, besides its faults."""
    step = run.steps[index]
    passed_up = "" if has_fault else " from inside"
    facts = [
        "tool, derived from messages" if step.derived else step.kind if step.kind == "tool" else "",
        "side effect" if step.side_effect else "",
        duration(step.end - step.start) if timed and step.ending != "open" else "",
        _ENDINGS.get(step.ending, ""),
        plain(step.error_type or step.ending) + passed_up if step.ending in ("error", "timeout") else "",
        plain(f"after {step.predecessor} ({step.basis})") if _predecessor_is_news(run, index) else "",
        attempt(step),
    ]
    return ", ".join(filter(None, facts))


def _predecessor_is_news(run: Run, index: int) -> bool:
    """Whether the tree alone would suggest another predecessor, or too much trust in this one."""
    step = run.steps[index]
    if step.basis == "declared":
        return index == 0 or step.predecessor != run.steps[index - 1].state
    return step.basis == "ambiguous"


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
        text.append(f"\n    {pair(run, with_error=True)}")
    if run.findings:
        places = dict.fromkeys(f"{found.rule} at {place(found)}" for found in run.findings)
        text.append(f"\n    {plain('; '.join(places))}", "yellow")
    return text
