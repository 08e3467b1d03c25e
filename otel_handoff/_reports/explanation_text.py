"""An explanation in sentences, for the terminal and the page."""

from typing import NamedTuple

from otel_handoff._reports import cell_samples
from otel_handoff._reports.cell_samples import ErrorGroup
from otel_handoff._reports.explanation import Common, Explanation, Onset, Suspect
from otel_handoff._reports.phrases import moment, percent
from otel_handoff._reports.plain import counted

LINES_SHOWN = 4
"""Of each list, so that all fits on one screen."""

_ORIGINS = {"model": "a model call", "tool": "a tool", "agent": "an agent", "workflow": "the workflow"}
_TRAITS = {
    cell_samples.EARLIER_STEP: "{} ran earlier",
    cell_samples.FINDING: "the finding {}",
    cell_samples.EMPTY_RESULT: "{} gave an empty result",
    cell_samples.LARGE_INPUT: "input {}",
    cell_samples.LARGE_OUTPUT: "output {}",
}
_NO_ERROR = {"outcome": "a failed outcome", cell_samples.LABELLED: "a label"}


class Sentence(NamedTuple):
    text: str
    """It holds users' text."""
    example: str = ""
    """The id of a run that shows it."""

    def __str__(self) -> str:
        return f"{self.text} (such as {self.example})" if self.example else self.text


NOTHING = Sentence("Nothing stands out.")

Section = tuple[str, list[Sentence]]


def headline(found: Explanation) -> str:
    total = found.failures + found.passed
    rate = f" ({percent(found.failures / total)})" if total else ""
    verb = "had a caught fault" if found.of_caught else "failed"
    return f"{' -> '.join(found.pair)}: {found.failures:,} of {counted(total, 'run')} {verb} here{rate}"


def sections(found: Explanation) -> list[Section]:
    """Headings, each with its lines."""
    parts: list[Section] = []
    these, those = ("faulty", "faultless") if found.of_caught else ("failing", "passing")
    if found.failures:
        errors = [
            Sentence(f"{counted(runs, 'run')}: {_error(group)}", example) for group, runs, example in found.errors
        ]
        parts.append(("What was caught" if found.of_caught else "What failed", _first(errors)))
    if found.failures and found.passed:
        parts.append(
            ("Since when", _since(found.onset) if found.onset else [Sentence("No rise in its rate stands out.")])
        )
        shared = _first([_shared(common, these, those) for common in found.common]) or [NOTHING]
        parts.append((f"What the {these} runs share (association, not proof)", shared))
    elif found.failures:
        alone = Sentence(f"There is no {those} run here to hold them against.")
        parts.append((f"What the {these} runs share", [alone]))
    if found.unplaced:
        base = f"against {percent(found.unplaced / found.runs)} of all"
        suspects = _first([Sentence(f"{_suspect(suspect)}, {base}") for suspect in found.suspects]) or [NOTHING]
        parts.append(("Suspects for failed outcomes that name no step (association, not proof)", suspects))
    if found.sampled:
        sample = Sentence(f"Shares and times are from {cell_samples.SAMPLE:,} runs of each kind at most.")
        parts.append(("Sample", [sample]))
    return parts


def _error(group: ErrorGroup) -> str:
    where = f" in {_ORIGINS[group.origin]}" if group.origin in _ORIGINS else ""
    return _NO_ERROR.get(group.error_type, group.error_type + where) + (f": {group.message}" if group.message else "")


def _first(lines: list[Sentence]) -> list[Sentence]:
    rest = len(lines) - LINES_SHOWN
    return [*lines[:LINES_SHOWN], Sentence(f"and {rest:,} more")] if rest > 1 else lines


def _since(onset: Onset) -> list[Sentence]:
    rise = f"from {percent(onset.rate_before)} to {percent(onset.rate_after)}"
    changes = [
        Sentence(
            f"{change.attribute} changed then{f' from {change.before}' if change.before else ''} to {change.after}."
        )
        for change in onset.changes
    ]
    rest = _first(changes) or [Sentence("No version, model or prompt is seen to have changed then.")]
    return [Sentence(f"At {moment(onset.time)} UTC the rate rose {rise}."), *rest]


def _shared(common: Common, these: str, those: str) -> Sentence:
    template = _TRAITS.get(common.attribute)
    what = template.format(common.value) if template else f"{common.attribute} = {common.value}"
    shares = f"{percent(common.share_of_failing)} of {these} runs, {percent(common.share_of_passing)} of {those}"
    return Sentence(f"{what}: {shares}")


def _suspect(suspect: Suspect) -> str:
    place = f"reach {suspect.target}" if suspect.source is None else f"take {suspect.source} -> {suspect.target}"
    return (
        f"{suspect.failed:,} of the {suspect.runs:,} runs that {place} fail ({percent(suspect.failed / suspect.runs)})"
    )
