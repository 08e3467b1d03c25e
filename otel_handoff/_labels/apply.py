"""Labels onto runs: a person's overrides a judge's, and a judge's overrides the derived pair."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import combinations

from msgspec.structs import replace

from otel_handoff._engine.runs import Run
from otel_handoff._errors import UserError
from otel_handoff._labels.label import RANK, Label, describe, group_by_run, id_key
from otel_handoff._labels.label_reader import refuse_conflict
from otel_handoff._labels.step_order import find_spot, is_backwards, state_extents
from otel_handoff._labels.vocabulary import Vocabulary, fold, usual_spellings
from otel_handoff._reports.plain import counted

Warn = Callable[[str], object]

MIN_PREFIX_CHARS = 8
_MAX_NAMED = 3


def apply_labels(runs: Iterable[Run], labels: Sequence[Label], warn: Warn | None = None) -> Iterator[Run]:
    """The runs, each with the label that stands. Once they end, `warn` hears of every label that had no effect."""
    stale, backwards = [], []
    modes = {fold(label.failure_mode): label.failure_mode for label in labels}
    for run, own in match_labels(runs, labels, warn):
        label = standing(own)
        if label and label.source != "derived":
            if label.pair and is_backwards(*map(state_extents(run).get, label.pair)):
                backwards.append(label)
            run = _override(run, label)
        elif label and label.pair != failed_pair(run):
            stale.append(label)
        if run.failure_mode and (mode := modes.get(fold(run.failure_mode), run.failure_mode)) != run.failure_mode:
            run = replace(run, failure_mode=mode)
        yield run
    _report(warn, stale, "marked as derived, unlike the traces' pair, and ignored; set source to human to override")
    _report(warn, backwards, "whose last success ran after its first failure; are the two swapped?")


def runs_from_labels(labels: Sequence[Label], warn: Warn | None = None) -> list[Run]:
    """With no traces: one run for each labelled id, with no steps or transitions."""
    refuse_undeclared(labels)
    _report(warn, _unanswered(labels), "without a pair")
    by_run = group_by_run(unify_spelling(labels))
    return [
        _override(Run(run_id=label.trace or label.place, trace_id=label.trace, workflow="", result="ok"), label)
        for label in map(standing, by_run.values())
        if label
    ]


def standing(labels: Sequence[Label]) -> Label | None:
    """Of one run's labels, the one that counts. Among judges that is the last, so a new prompt replaces the old."""
    answers = [label for label in reversed(labels) if label.result != "unlabelled"]
    return max(answers, key=lambda label: (RANK[label.source], label.blind), default=None)


def failed_pair(run: Run) -> tuple[str, str] | None:
    if run.result == "failed" and run.last_success and run.first_failure:
        return run.last_success, run.first_failure
    return None


def match_labels(
    runs: Iterable[Run], labels: Sequence[Label], warn: Warn | None = None, *, strict: bool = True
) -> Iterator[tuple[Run, list[Label]]]:
    """Each run with the labels that name it, in the files' order.

    A run id names one run. A trace id, or the start of one, may fit several, so those runs wait until all are seen.
    If it is `strict`, two answers about one run by one author raise UserError.
    """
    by_id = defaultdict(list)
    for index, label in enumerate(labels):
        by_id[id_key(label.trace)].append(index)
    prefixes = {len(key) for key in by_id if re.fullmatch(f"[0-9a-f]{{{MIN_PREFIX_CHARS},31}}", key)}
    check_states = not all(label.declared for label in labels)
    states: set[str] = set()
    matched: set[str] = set()
    candidates: dict[str, list[Run]] = defaultdict(list)
    waiting: list[tuple[Run, list[int]]] = []

    for run in runs:
        if check_states:
            states.update(states_of(run))
        exact, trace = id_key(run.run_id), id_key(run.trace_id)
        own = list(by_id.get(exact, ()))
        if own:
            matched.add(exact)
        loose = {trace, trace.lstrip("0"), *(trace[:length] for length in prefixes)} - {exact, ""}
        if loose := {key for key in loose if key in by_id}:
            for key in loose:
                candidates[key].append(run)
            waiting.append((run, own))
        else:
            yield run, _fit(run, [labels[index] for index in own], strict)

    refuse_undeclared(labels, states)
    indexes = {id(run): own for run, own in waiting}
    lost: list[int] = []
    unclear: list[int] = []
    for key in by_id.keys() - matched:
        for index in by_id[key]:
            fitting = _narrow(candidates.get(key, []), labels[index])
            if len(fitting) == 1:
                indexes[id(fitting[0])].append(index)
            elif labels[index].result != "unlabelled":
                (unclear if fitting else lost).append(index)
    for run, own in waiting:
        yield run, _fit(run, [labels[index] for index in sorted(own)], strict)
    if warn:
        left_out = {*lost, *unclear}
        _report_strays(warn, [label for index, label in enumerate(labels) if index not in left_out], states)
    _report(warn, [labels[index] for index in sorted(lost)], "for no run in these traces")
    _report(warn, [labels[index] for index in sorted(unclear)], "with an id that fits several runs; give the run id")
    _report(warn, _unanswered(labels), "without a pair")


def states_of(run: Run) -> list[str]:
    """In order of first appearance. A handoff's target that never began has a transition but no step."""
    ends = (state for edge in run.transitions for state in (edge.source, edge.target))
    return list(dict.fromkeys((*(step.state for step in run.steps), *ends)))


def refuse_undeclared(labels: Iterable[Label], in_traces: Collection[str] = ()) -> None:
    traces = Vocabulary(in_traces)
    for label in labels:
        for state in (label.last_success, label.first_failure):
            if label.outside and not (label.outside.find(state) or traces.find(state)):
                raise UserError(
                    f"{label.place}: the config has no state {state!r}; the nearest is {label.outside.nearest(state)!r}"
                )


def unify_spelling(labels: Sequence[Label]) -> list[Label]:
    """With no config or run to go by, names that differ only in case or spacing take their commonest spelling."""
    counts = Counter(state for label in labels if not label.declared for state in label.pair or ())
    usual = usual_spellings(counts)
    spelling = {state: usual[fold(state)] for state in counts}
    return [label if label.declared else _respell(label, spelling.get) for label in labels]


def _respell(label: Label, find: Callable[[str], str | None]) -> Label:
    last, first = label.last_success, label.first_failure
    return replace(label, last_success=find(last) or last, first_failure=find(first) or first)


def _fit(run: Run, own: list[Label], strict: bool) -> list[Label]:
    if own:
        vocabulary = Vocabulary(states_of(run))
        own = [label if label.declared else _respell(label, vocabulary.find) for label in own]
        if strict and len({id_key(label.trace) for label in own}) > 1:
            for earlier, later in combinations(own, 2):
                refuse_conflict(earlier, later)
    return own


def _narrow(runs: list[Run], label: Label) -> list[Run]:
    """Of one trace's runs, only those that reached the failed state can be meant."""
    if len(runs) > 1 and len({run.trace_id for run in runs}) == 1:
        return [run for run in runs if fold(label.first_failure) in map(fold, states_of(run))] or runs
    return runs


def _unanswered(labels: Sequence[Label]) -> list[Label]:
    answered = {id_key(label.trace) for label in labels if label.trace and label.result != "unlabelled"}
    return [label for label in labels if label.result == "unlabelled" and id_key(label.trace) not in answered]


def _report_strays(warn: Warn, labels: list[Label], in_traces: Collection[str]) -> None:
    """With no config to refuse it, a mistyped state would quietly become a state of its own."""
    vocabulary = Vocabulary(in_traces)
    places = {state: label.place for label in reversed(labels) if not label.declared for state in label.pair or ()}
    strays = [state for state in reversed(places) if not vocabulary.find(state)]
    for state in strays[:_MAX_NAMED]:
        warn(f"{places[state]}: no run has the state {state!r}; the nearest is {vocabulary.nearest(state)!r}")
    if len(strays) > _MAX_NAMED:
        warn(f"The labels name {len(strays) - _MAX_NAMED:,} more states that no run has")


def _report(warn: Warn | None, labels: list[Label], what: str) -> None:
    if warn and labels:
        shown = "; ".join(f"{label.place} ({label.trace or 'no id'})" for label in labels[:_MAX_NAMED])
        more = f"; and {len(labels) - _MAX_NAMED:,} more" if len(labels) > _MAX_NAMED else ""
        warn(f"{counted(len(labels), 'label')} {what}: {shown}{more}")


def _override(run: Run, label: Label) -> Run:
    who = {"human": "a person", "judge": f"the judge {label.model}".strip(), "derived": "an export"}[label.source]
    why = label.reason or f"Labelled {describe(label.pair)} by {who}."
    run = replace(run, source=label.source, why=why)
    if label.pair is None:
        if run.result != "failed":
            return run
        return replace(
            run,
            result="ok",
            last_success=None,
            first_failure=None,
            cause=None,
            error_type=None,
            origin=None,
            basis=None,
            failure_mode=None,
            fault=None,
        )
    keeps_mode = run.result == "failed" and not (label.source == "human" and label.states_mode)
    last, first = (
        find_spot(run, label.last_span, label.last_success),
        find_spot(run, label.first_span, label.first_failure),
    )
    mode = label.failure_mode or (run.failure_mode if keeps_mode else None)
    run = replace(run, failure_mode=mode, labelled_steps=(last.step, first.step))
    if label.pair == failed_pair(run):
        return run
    same_fault = run.result == "failed" and run.first_failure == label.first_failure
    return replace(
        run,
        result="failed",
        last_success=label.last_success,
        first_failure=label.first_failure,
        cause=run.cause if same_fault else "outcome",
        error_type=run.error_type if same_fault else None,
        origin=run.origin if same_fault else None,
        basis=None,
        fault=None,
    )
