"""How far two sets of labels agree."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple

from otel_handoff._labels.apply import standing, unify_spelling
from otel_handoff._labels.label import Label, group_by_run
from otel_handoff._reports.plain import counted
from otel_handoff._reports.stats import wilson

MIN_CALIBRATION_RUNS = 30
"""Even at 30 runs, an agreement of 80% is only known to lie between 63% and 90%."""
MIN_TRUSTED_KAPPA = 0.6


class Case(NamedTuple):
    """One run, and each side's labels for it."""

    run_id: str
    reference: list[Label]
    other: list[Label]


class _Compared(NamedTuple):
    run_id: str
    reference: Label
    other: Label


class _Swayed:
    """Tells whether a person labelled a run with the other side's answer in view, or both with the same suggestion.

    Such a label is no evidence. One that corrects the suggestion goes too: alone, those would show only disagreement.
    """

    def __init__(self, pairs: Iterable[tuple[Label | None, Label]]) -> None:
        # The first release's labels do not say whose suggestion was shown. But its page filled in the failure mode as
        # well, so one label that repeats an earlier answer to the letter shows it.
        self._copied = {
            other.source
            for one, two in pairs
            if one and one.pair
            for label, other in ((one, two), (two, one))
            if _may_follow(label, other) and (label.pair, label.failure_mode) == (other.pair, other.failure_mode)
        }

    def __call__(self, one: Label, two: Label) -> bool:
        return any(
            (label.saw_suggestion and label.suggested_by in (other.source, other.suggested_by or None))
            or (other.source in self._copied and _may_follow(label, other))
            for label, other in ((one, two), (two, one))
        )


def _may_follow(label: Label, other: Label) -> bool:
    return label.saw_suggestion and not label.suggested_by and other.source != "human" and other.time <= label.time


def agreement(table: Counter[tuple[Hashable, Hashable]]) -> dict[str, Any]:
    """Agreement and Cohen's kappa, with 95% intervals, from the counts of (one side's answer, the other's).

    Kappa's interval is Wilson's for the agreement, rescaled by the chance agreement. Unlike the bootstrap or the
    usual standard error, it does not shrink to nothing when a few labels all agree.
    """
    left: Counter[Hashable] = Counter()
    right: Counter[Hashable] = Counter()
    for (a, b), number in table.items():
        left[a] += number
        right[b] += number
    n = table.total()
    hits = sum(number for (a, b), number in table.items() if a == b)
    chance = sum(number * right[answer] for answer, number in left.items()) / n**2
    interval = wilson(hits, n)
    defined = chance < 1
    return {
        "agreement": hits / n,
        "agreement_interval": list(interval),
        "kappa": (hits / n - chance) / (1 - chance) if defined else None,
        "kappa_interval": [max(-1.0, (end - chance) / (1 - chance)) for end in interval] if defined else None,
    }


def cases_from_labels(reference: Sequence[Label], other: Sequence[Label]) -> list[Case]:
    labels = unify_spelling([*reference, *map(copy, other)])  # Copied, so that identity tells the sides apart.
    in_reference = set(map(id, labels[: len(reference)]))
    return [
        Case(
            max((label.trace for label in group), key=len),
            [label for label in group if id(label) in in_reference],
            [label for label in group if id(label) not in in_reference],
        )
        for group in group_by_run(labels).values()
    ]


def calibrate(cases: Iterable[Case]) -> dict[str, Any]:
    """What `calibrate --json` prints. With no run answered by both sides, it holds only the counts."""
    compared = []
    by_prompt = defaultdict(list)
    left_out = dict.fromkeys(("only_reference", "only_other", "unlabelled"), 0)
    cases = list(cases)
    swayed = _Swayed((standing(case.reference), label) for case in cases for label in case.other)
    for case in cases:
        reference, other = standing(case.reference), standing(case.other)
        if reference and other and swayed(reference, other):
            left_out["suggested"] = left_out.get("suggested", 0) + 1
        elif reference and other:
            compared.append(_Compared(case.run_id, reference, other))
        elif case.reference and case.other:
            left_out["unlabelled"] += 1
        else:
            left_out["only_reference" if case.reference else "only_other"] += 1
        for label in case.other:
            if reference and (label.source == "judge" or label.prompt_version) and not swayed(reference, label):
                by_prompt[label.model, label.prompt_version, label.prompt_hash].append(
                    _Compared(case.run_id, reference, label)
                )
    if not compared:
        return {"n": 0, "left_out": left_out}
    differing = [row for row in compared if row.reference.pair != row.other.pair]
    confusions = Counter((row.reference.pair, row.other.pair) for row in differing)
    differing.sort(key=lambda row: (-confusions[row.reference.pair, row.other.pair], row.run_id))
    return {
        "n": len(compared),
        "pair": _pair_agreement(compared),
        "last_success": agreement(Counter((r.reference.last_success, r.other.last_success) for r in compared)),
        "first_failure": agreement(Counter((r.reference.first_failure, r.other.first_failure) for r in compared)),
        "states": _states(compared),
        "confusions": [
            {"reference": _cell(reference), "other": _cell(other), "runs": number}
            for (reference, other), number in confusions.most_common()
        ],
        "disagreements": [
            {
                "run_id": row.run_id,
                "reference": _cell(row.reference.pair),
                "other": _cell(row.other.pair),
                "reference_reason": row.reference.reason,
                "other_reason": row.other.reason,
            }
            for row in differing
        ],
        "prompts": [_prompt(*prompt, rows) for prompt, rows in by_prompt.items()],
        "blind": sum(row.reference.blind for row in compared),
        "left_out": left_out,
    }


def uncalibrated(labels: Sequence[Label]) -> str | None:
    """A warning if a judge's labels stand although people have not checked that judge, or have found it poor."""
    if not any(label.source == "judge" for label in labels):
        return None
    stands: Counter[tuple[str, str, str, str]] = Counter()
    checked = defaultdict(list)
    groups = group_by_run(unify_spelling(labels))
    swayed = _Swayed((standing(group), label) for group in groups.values() for label in group)
    for run_id, group in groups.items():
        best = standing(group)
        if best and best.source == "judge":
            stands[best.author] += 1
        elif best:
            for label in group:
                if label.source == "judge" and label.result != "unlabelled" and not swayed(best, label):
                    checked[label.author].append(_Compared(run_id, best, label))
    for author, number in stands.most_common():
        rows = checked[author]
        lead = f"The judge {author[1]}".strip() + f" labelled {counted(number, 'run')} here"
        if len(rows) < MIN_CALIBRATION_RUNS:
            return (
                f"{lead} and is not calibrated: people have labelled {len(rows)} of its runs without seeing its "
                f"answer, and it takes {MIN_CALIBRATION_RUNS}. Use 'otel-handoff label --blind', then "
                "'otel-handoff calibrate'."
            )
        kappa = _pair_agreement(rows)["kappa"]
        if kappa is not None and kappa < MIN_TRUSTED_KAPPA:
            return f"{lead} and agrees poorly with people: kappa is {kappa:.2f} on {len(rows)} runs."
    return None


def _pair_agreement(rows: Sequence[_Compared]) -> dict[str, Any]:
    return agreement(Counter((row.reference.pair, row.other.pair) for row in rows))


def _cell(pair: tuple[str, str] | None) -> dict[str, str] | None:
    return {"from": pair[0], "to": pair[1]} if pair else None


def _states(rows: Sequence[_Compared]) -> list[dict[str, Any]]:
    """For each state, the agreement on the question "did this one fail first?"."""
    reference = Counter(row.reference.first_failure for row in rows)
    other = Counter(row.other.first_failure for row in rows)
    both = Counter(row.other.first_failure for row in rows if row.other.first_failure == row.reference.first_failure)
    found = []
    for state in sorted((reference.keys() | other.keys()) - {""}, key=lambda state: (-reference[state], state)):
        a, b, same = reference[state], other[state], both[state]
        table: Counter[tuple[Hashable, Hashable]] = Counter(
            {(1, 1): same, (1, 0): a - same, (0, 1): b - same, (0, 0): len(rows) - a - b + same}
        )
        found.append({"state": state, "reference": a, "other": b, "both": same, **agreement(table)})
    return found


def _prompt(model: str, version: str, digest: str, rows: list[_Compared]) -> dict[str, Any]:
    answered = [row for row in rows if row.other.result != "unlabelled"]
    return {
        "model": model,
        "version": version,
        "hash": digest,
        "n": len(answered),
        "unlabelled": len(rows) - len(answered),
        "pair": _pair_agreement(answered) if answered else None,
    }
