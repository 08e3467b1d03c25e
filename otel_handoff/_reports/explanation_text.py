"""An explanation in sentences, for the terminal and the page."""

from otel_handoff._reports import cell_samples
from otel_handoff._reports.explanation import Common, Explanation, Onset, Suspect
from otel_handoff._reports.phrases import moment, percent
from otel_handoff._reports.plain import counted

LINES_SHOWN = 4
"""Of each list, so that all fits on one screen."""
NOTHING = "Nothing stands out."

_ORIGINS = {"model": "a model call", "tool": "a tool", "agent": "an agent", "workflow": "the workflow"}
_TRAITS = {
    cell_samples.EARLIER_STEP: "{} ran earlier",
    cell_samples.FINDING: "the finding {}",
    cell_samples.EMPTY_RESULT: "{} gave an empty result",
    cell_samples.LARGE_INPUT: "input {}",
    cell_samples.LARGE_OUTPUT: "output {}",
}

Section = tuple[str, list[str]]


def headline(found: Explanation) -> str:
    total = found.failures + found.passed
    rate = f" ({percent(found.failures / total)})" if total else ""
    return f"{' -> '.join(found.pair)}: {found.failures:,} of {counted(total, 'run')} failed here{rate}"


def sections(found: Explanation, *, with_suspects: bool = True) -> list[Section]:
    """Headings, each with its lines. The lines hold users' text."""
    parts: list[Section] = []
    if found.failures:
        errors = []
        for kind, runs, example in found.errors:
            where = f" in {_ORIGINS[kind.origin]}" if kind.origin in _ORIGINS else ""
            message = f": {kind.message}" if kind.message else ""
            what = "a failed outcome" if kind.error_type == "outcome" else kind.error_type + where
            errors.append(f"{counted(runs, 'run')}: {what}{message} (such as {example})")
        parts.append(("What failed", _first(errors)))
    if found.failures and found.passed:
        parts.append(("Since when", _since(found.onset) if found.onset else ["No rise in its rate stands out."]))
        shared = _first(list(map(_shared, found.common))) or [NOTHING]
        parts.append(("What the failing runs share (association, not proof)", shared))
    elif found.failures:
        parts.append(("What the failing runs share", ["No run passed here, so there is nothing to hold them against."]))
    if found.unplaced and with_suspects:
        base = f"against {percent(found.unplaced / found.runs)} of all"
        suspects = _first([f"{_suspect(suspect)}, {base}" for suspect in found.suspects]) or [NOTHING]
        parts.append(("Suspects for failed outcomes that name no step (association, not proof)", suspects))
    if found.sampled:
        parts.append(("Sample", [f"Shares and times are from {cell_samples.SAMPLE:,} runs of each kind at most."]))
    return parts


def _first(lines: list[str]) -> list[str]:
    rest = len(lines) - LINES_SHOWN
    return [*lines[:LINES_SHOWN], f"and {rest:,} more"] if rest > 1 else lines


def _since(onset: Onset) -> list[str]:
    rise = f"from {percent(onset.rate_before)} to {percent(onset.rate_after)}"
    changes = [
        f"{change.attribute} changed then{f' from {change.before}' if change.before else ''} to {change.after}."
        for change in onset.changes
    ]
    rest = _first(changes) or ["No version, model or prompt is seen to have changed then."]
    return [f"At {moment(onset.time)} UTC the rate rose {rise}.", *rest]


def _shared(common: Common) -> str:
    template = _TRAITS.get(common.attribute)
    what = template.format(common.value) if template else f"{common.attribute} = {common.value}"
    return f"{what}: {percent(common.share_of_failing)} of failing runs, {percent(common.share_of_passing)} of passing"


def _suspect(suspect: Suspect) -> str:
    place = f"reach {suspect.target}" if suspect.source is None else f"take {suspect.source} -> {suspect.target}"
    return (
        f"{suspect.failed:,} of the {suspect.runs:,} runs that {place} fail ({percent(suspect.failed / suspect.runs)})"
    )
