"""`otel-handoff search`"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_args

import click

from otel_handoff._analysis.spool import Spool
from otel_handoff._cli.arguments import (
    choices,
    cut_notice,
    json_option,
    limit_option,
    newest,
    reading,
    suggestion,
    typed_pair,
)
from otel_handoff._cli.output import note, print_json, stdout, warn
from otel_handoff._cli.source import Input
from otel_handoff._engine.records import OutcomeResult
from otel_handoff._engine.runs import CAUSES, RESULTS, Origin, Run
from otel_handoff._reports import run_text
from otel_handoff._reports.plain import counted
from otel_handoff._reports.run_filters import named
from otel_handoff._rules import RULES

MAX_NAMES_FOR_HINTS = 1000


def _is_state(state: str | None, wanted: Iterable[str]) -> bool:
    """A name stands for its state and for all those below it: `a` finds `a/b`."""
    return state is not None and any(named(state, [name]) or state.startswith(f"{name}/") for name in wanted)


def _is_error_type(error_type: str | None, wanted: Iterable[str]) -> bool:
    """In any case, and with or without its module."""
    names = [error_type.lower(), error_type.lower().rpartition(".")[2]] if error_type else []
    return any(named(name, map(str.lower, wanted)) for name in names)


def _rules(run: Run) -> set[str]:
    rules = {found.rule for found in run.findings} | {fault.rule for fault in run.faults if fault.rule}
    return rules and rules | {"any"}


def _states(run: Run) -> set[str]:
    return {step.state for step in run.steps} | {state for state in (run.last_success, run.first_failure) if state}


@dataclass(frozen=True)
class RunSearch:
    """A run must fit every filter that is given, and any one value of each."""

    sources: tuple[str, ...]
    targets: tuple[str, ...]
    pairs: tuple[tuple[str, str], ...]
    states: tuple[str, ...]
    sessions: tuple[str, ...]
    failure_modes: tuple[str, ...]
    error_types: tuple[str, ...]
    origins: frozenset[str]
    results: frozenset[str]
    causes: frozenset[str]
    rules: frozenset[str]
    behaviors: frozenset[str]
    executions: frozenset[str]

    def fits(self, run: Run) -> bool:
        return (
            (not self.results or run.result in self.results)
            and (not self.causes or run.cause in self.causes)
            and (not self.behaviors or (run.behavior or "none") in self.behaviors)
            and (not self.executions or run.execution in self.executions)
            and (not self.origins or run.origin in self.origins)
            and (not self.error_types or _is_error_type(run.error_type, self.error_types))
            and (not self.rules or not self.rules.isdisjoint(_rules(run)))
            and (not self.sessions or named(run.session, self.sessions))
            and (not self.failure_modes or named(run.failure_mode, self.failure_modes))
            and (not self.sources or _is_state(run.last_success, self.sources))
            and (not self.targets or _is_state(run.first_failure, self.targets))
            and (not self.states or any(_is_state(state, self.states) for state in _states(run)))
            and (
                not self.pairs
                or any(named(run.last_success, [a]) and named(run.first_failure, [b]) for a, b in self.pairs)
            )
        )

    def state_names(self) -> list[str]:
        return [*self.sources, *self.targets, *self.states, *(state for pair in self.pairs for state in pair)]


@click.command("search")
@click.option("--from", "sources", metavar="STATE", multiple=True, help="Its last success is this state.")
@click.option("--to", "targets", metavar="STATE", multiple=True, help="Its first failure is this state.")
@click.option("--pair", "pairs", metavar="'FROM -> TO'", multiple=True, help="Both at once, as the matrix prints them.")
@click.option("--state", "states", metavar="STATE", multiple=True, help="It went through this state.")
@choices("--result", "results", of=RESULTS, metavar="RESULT", help="Its result: {}.")
@choices("--cause", "causes", of=CAUSES, metavar="CAUSE", help="Its pair's cause: {}.")
@click.option(
    "--error-type",
    "--error",
    "error_types",
    metavar="TYPE",
    multiple=True,
    help="Its exception, status or rule.",
)
@choices("--origin", "origins", of=get_args(Origin), metavar="ORIGIN", help="Where that came from: {}.")
@click.option("--session", "sessions", metavar="ID", multiple=True, help="It belongs to this session.")
@choices("--rule", "--finding", "rules", of=(*RULES, "any"), metavar="RULE", help="It has a finding or a fault of: {}.")
@choices(
    "--behavior",
    "--behaviour",
    "behaviors",
    of=(*get_args(OutcomeResult), "none"),
    metavar="STATUS",
    help="Its worst outcome: {}.",
)
@choices("--execution", "executions", of=("ok", "error"), metavar="STATUS", help="Whether an error is left: {}.")
@click.option("--failure-mode", "failure_modes", metavar="MODE", multiple=True, help="It has this failure mode.")
@limit_option
@json_option
@reading
def command(source: Input, pairs: tuple[str, ...], limit: int | None, as_json: bool, **filters: Any) -> None:
    """List the runs in PATHS that fit all the filters, newest last.

    A filter that is repeated takes any of its values. States and sessions may be globs, and the state `a` also finds
    `a/b`. Finding nothing is no error.

    \b
    otel-handoff search --result failed --from research --to writer
    otel-handoff search traces/ --rule duplicate_effect --since 2h --json
    """
    query = RunSearch(pairs=tuple(map(typed_pair, pairs)), **filters)
    limit = newest(limit, as_json)
    total = 0
    results: Counter[str] = Counter()
    states: set[str] = set()
    error_types: set[str] = set()
    runs: Spool[Run] = Spool()
    for run in source.runs():
        total += 1
        if query.fits(run):
            results[run.result] += 1
            run.steps, run.transitions, run.faults = [], [], []  # Most of a run's size, and not listed.
            runs.add(run.start, f"{len(run.run_id):09}{run.run_id}", run)  # Run 9 of a label file goes before run 10.
        elif not results:
            if len(states) < MAX_NAMES_FOR_HINTS:
                states.update(_states(run))
            if run.error_type and len(error_types) < MAX_NAMES_FOR_HINTS:
                error_types.add(run.error_type)
    if total and not runs:
        for name in query.state_names():
            if not any(_is_state(state, [name]) for state in states):
                warn(f"No run has the state {name!r}.{suggestion(name, states)}")
        for name in query.error_types:
            if not any(_is_error_type(known, [name]) for known in error_types):
                warn(f"No run has the error type {name!r}.{suggestion(name, error_types)}")
    if as_json:
        print_json({"runs": (run.to_dict() for run in runs.last(limit)), "matched": results.total(), "searched": total})
        return
    console = stdout()
    for run in runs.last(limit):
        console.print(run_text.summary(run), soft_wrap=True)
    if not runs:
        note(f"No match in {counted(total, 'run')}.")
        return
    shares = ", ".join(f"{results[result]:,} {result}" for result in RESULTS if results[result])
    cut = cut_notice(limit, len(runs))
    note(f"{results.total():,} of {counted(total, 'run')}: {shares}.{cut}")
