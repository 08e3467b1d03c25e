"""What a reading command reads: traces and labels, filtered, with a warning for all that was left out."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from otel_handoff._cli.output import logged_warnings, note, progress_bar, warn
from otel_handoff._config import Config, load_config
from otel_handoff._demo import files as demo_files
from otel_handoff._engine.runs import Run
from otel_handoff._errors import UnknownFormat, UnreadableInput, UserError
from otel_handoff._reports.plain import counted
from otel_handoff._reports.run_filters import Filters, values_of
from otel_handoff._reports.second_service import Echoes

if TYPE_CHECKING:
    from otel_handoff._analysis import Read
    from otel_handoff._labels.label import Label

DEFAULT_DIRECTORY = Path(".otel-handoff")
MAX_PROBLEMS_SHOWN = 5
MAX_NAMES_SHOWN = 10


class Input:
    """The input that the command line names. Nothing is read until it is asked for."""

    def __init__(
        self,
        paths: Sequence[str] = (),
        *,
        config: str | Config | None = None,
        labels: Sequence[str] = (),
        follow_sessions: bool = False,
        filters: Filters = Filters(),  # noqa: B008 (frozen)
    ) -> None:
        from otel_handoff._analysis import Read

        self.given_paths = list(paths)
        self.label_paths = list(labels)
        self.follow_sessions = follow_sessions
        self.filters = filters
        self.read: Read = Read()
        """What the latest call of `runs` has read, once it is exhausted."""
        self.notices: list[str] = []
        """Those of its warnings that a report must pass on to its readers."""
        self._config = config

    @cached_property
    def config(self) -> Config:
        """The user's config. Without one, the demo's traces are read with the demo's."""
        if self._config is None and self._own_config == Config() and demo_files.holds_only_demo(self.paths):
            return load_config(demo_files.CONFIG)
        return self._own_config

    @cached_property
    def _own_config(self) -> Config:
        with logged_warnings():
            return load_config(self._config)

    @cached_property
    def labels(self) -> "list[Label]":
        return self._read_labels(self.config)

    @cached_property
    def paths(self) -> list[str]:
        """The traces to read; none where labels stand alone."""
        if self.given_paths:
            return self.given_paths
        if self.label_paths and not self._labels_fit_default_directory():
            return []
        return [str(DEFAULT_DIRECTORY)]

    @property
    def has_traces(self) -> bool:
        return bool(self.paths)

    def runs(
        self,
        keep_content: bool = False,
        paths: Sequence[str | Path] | None = None,
        attributes: tuple[str, ...] = (),
        each: Callable[[Run], object] | None = None,
    ) -> Iterator[Run]:
        """Streams the runs, in no set order, with labels and filters applied. Each has the `attributes` asked for.

        `each` is called with every run of the traces, also with those that the filters leave out.
        """
        if paths is None and not self.has_traces:
            return self._runs_from_labels()
        if paths is None and not self.given_paths and not DEFAULT_DIRECTORY.exists():
            raise UnreadableInput(
                f"{DEFAULT_DIRECTORY}/ does not exist here. Name a trace file or folder, "
                "or record some traces with 'otel-handoff demo' or 'otel-handoff run'."
            )
        files = self.paths if paths is None else [str(path) for path in paths]
        runs = self._runs_from_traces(files, keep_content, (*attributes, *self.filters.keys))
        if self.labels:
            from otel_handoff._labels.apply import apply_labels

            # A command that reads its input in parts would hear of each part's labels as missing from the others.
            runs = apply_labels(runs, self.labels, warn if paths is None else None)
        if each:
            runs = _shown_to(each, runs)
        return self._filtered(runs) if self.filters.given() else runs

    def _read_labels(self, config: Config) -> "list[Label]":
        if not self.label_paths:
            return []
        from otel_handoff._labels.label_reader import read_labels

        return read_labels(self.label_paths, config)

    def _labels_fit_default_directory(self) -> bool:
        """Traces that nobody asked for join the labels only if the labels are about them."""
        from otel_handoff._analysis import Analysis
        from otel_handoff._labels.apply import match_labels

        if not DEFAULT_DIRECTORY.exists():
            return False
        labels = self._read_labels(self._own_config)
        if not labels:
            return True
        with contextlib.suppress(UnreadableInput, UnknownFormat), progress_bar("Matching labels") as progress:
            runs = Analysis([DEFAULT_DIRECTORY], self._own_config, progress=progress)
            if any(own for _, own in match_labels(runs, labels)):
                return True
        note(f"The labels name no run in {DEFAULT_DIRECTORY}/, so they are read alone, without its traces.")
        return False

    def _runs_from_labels(self) -> Iterator[Run]:
        from otel_handoff._labels.apply import runs_from_labels

        if options := self.filters.given():
            raise UserError(f"{options[0]} needs traces: labels alone have no workflow, service or time.")
        return iter(runs_from_labels(self.labels, warn))

    def _runs_from_traces(self, paths: list[str], keep_content: bool, attributes: tuple[str, ...]) -> Iterator[Run]:
        from otel_handoff._analysis import Analysis

        total = demos = 0
        echoes = Echoes()
        with progress_bar("Reading") as progress:
            analysis = Analysis(
                paths,
                self.config,
                keep_content=keep_content,
                follow_sessions=self.follow_sessions,
                progress=progress,
                own_process=True,
                attributes=attributes,
            )
            for run in analysis:
                total += 1
                echoes.add(run)
                demos += run.workflow == demo_files.WORKFLOW
                yield run
        self.read = analysis.read
        _report_losses(self.read, total)
        self.notices = echoes.notices()
        for notice in self.notices:
            warn(notice)
        leftover = DEFAULT_DIRECTORY / demo_files.TRACES
        if 0 < demos < total and not (self.given_paths or self.filters.given()) and leftover.exists():
            warn(f"{demos:,} of these {total:,} runs are the demo's. Delete {leftover} to see yours alone.")

    def _filtered(self, runs: Iterable[Run]) -> Iterator[Run]:
        total = kept = 0
        workflows: set[str] = set()
        services: set[str] = set()
        values: dict[str, set[str]] = {key: set() for key in self.filters.keys}
        for run in runs:
            total += 1
            if self.filters.keep(run):
                kept += 1
                yield run
            elif not kept:
                for key, seen in values.items():
                    seen.update(values_of(run, key)[: max(MAX_NAMES_SHOWN - len(seen), 0)])
                for names, name in ((workflows, run.workflow), (services, run.service)):
                    if name and len(names) < MAX_NAMES_SHOWN:
                        names.add(name)
        if total and not kept:
            message = f"{' and '.join(self.filters.given())} left none of {counted(total, 'run')}."
            if self.filters.workflows and workflows:
                message += f" Workflows include: {', '.join(sorted(workflows))}."
            if self.filters.services and services:
                message += f" Services include: {', '.join(sorted(services))}."
            for key, seen in values.items():
                absent = f" No run has {key}; if it is stripped, name it in keep_attributes."
                message += f" Values of {key} include: {', '.join(sorted(seen))}." if seen else absent
            warn(message)


def _shown_to(each: Callable[[Run], object], runs: Iterable[Run]) -> Iterator[Run]:
    for run in runs:
        each(run)
        yield run


def _report_losses(read: "Read", runs: int) -> None:
    from otel_handoff._reports.phrases import JOIN_THE_CALLS, not_judged

    for problem in read.problems[:MAX_PROBLEMS_SHOWN]:
        warn(problem)
    if read.skipped:
        warn(f"Skipped {counted(read.skipped, 'piece')} of input that could not be read, so runs may be missing.")
    if read.unmatched:
        warn(f"Found no run for {counted(read.unmatched, 'outcome')}, such as {read.first_unmatched}.")
    left = read.left_out
    if left.unjudged_with_errors:
        warn(f"Left {not_judged(left.unjudged_traces, left.unjudged_with_errors)}: they show no agent or workflow.")
    if left.loose_model_calls:
        calls = counted(left.loose_model_calls, "model call")
        warn(f"Found {calls} of a tool loop with no parent span, each a trace of its own. {JOIN_THE_CALLS}")
    if left.orphans:
        warn(f"Left out {counted(left.orphans, 'tool span')} with no agent or run around: a lone tool call is no run.")
    elif read.spans and not runs and not left.loose_model_calls:
        warn(f"Found no agent, tool or workflow in {counted(read.spans, 'span')}. Is the framework's tracing on?")
