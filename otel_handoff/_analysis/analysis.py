"""The passes over the input: read it, judge each trace, then each group of traces, then each session."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

from otel_handoff._analysis.buckets import Buckets
from otel_handoff._analysis.stages import RUNS, Reduced, Settings, Stages, Ties, Verdicts
from otel_handoff._analysis.ties import TieBook
from otel_handoff._analysis.workers import Workers, can_fork
from otel_handoff._config import Config, environment, load_config
from otel_handoff._engine.late_outcomes import KnownRuns, target_in_words
from otel_handoff._engine.runs import Run
from otel_handoff._readers.file_blocks import BLOCK_BYTES, Block
from otel_handoff._readers.reading import Progress, Read, Reading

PARALLEL_BYTES = 16 * 2**20
"""Less input than this is read before workers would have started."""

FORKING_BYTES = 2 * 2**20
"""The same for workers that are forked."""

_READING_SHARE = 0.7
"""Of the whole time. Judging takes the rest, and a bar that stood at 100% through it would look hung."""

_TASK_BYTES = 2**16
"""Of packed records. Less is judged sooner than it is handed to a worker."""

_PROCESS_KEY = os.urandom(32)

StrPath = str | os.PathLike[str]


class Analysis:
    """The runs in some trace files, as an iterable. They come in no set order.

    Each iteration reads the files anew, and may raise UnreadableInput or UnknownFormat.
    """

    def __init__(
        self,
        paths: StrPath | Iterable[StrPath],
        config: Config,
        keep_content: bool = False,
        follow_sessions: bool = False,
        progress: Progress | None = None,
        own_process: bool = False,
        attributes: tuple[str, ...] = (),
    ) -> None:
        """`own_process` says that no app shares this process, so it may be forked."""
        self._own_process = own_process
        self._paths = [os.fsdecode(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        key = environment.digest_key() or _PROCESS_KEY
        self._settings = Settings(config, keep_content, follow_sessions, key, attributes)
        self._progress = progress
        self.read = Read()
        """Complete once the runs have all been taken."""

    def __iter__(self) -> Iterator[Run]:
        reading = Reading(self._paths, lambda done, size: self._report(_READING_SHARE * done, size))
        self.read = reading.read
        with closing(Workers(self._settings)) as workers, closing(Buckets()) as traces, closing(Buckets()) as sessions:
            book, wanted = TieBook(), set[str]()
            for reduced in _reduced(reading, workers, self._own_process):
                _sort_into(traces, reduced.records)
                book.add(reduced.joins, reduced.late)
                reading.skip(reduced.problems)
                wanted |= reduced.sessions
            if wanted:
                _find_turns(workers, traces, book, frozenset(wanted))

            for verdicts in _judged(workers, traces, book):
                self.read.traces += verdicts.traces
                self.read.left_out += verdicts.left_out
                reading.skip(verdicts.problems)
                _sort_into(sessions, verdicts.held)
                self._report((1 - (1 - _READING_SHARE) * traces.share_left()) * reading.size, reading.size)
                book.add((), (outcome for outcome in verdicts.strays if not outcome.session))
                yield from _met(verdicts.runs, book)

            for packed in workers.map(Stages.link_sessions, ((packed,) for _, packed in sessions.drain())):
                yield from _met(packed, book)
            if unmatched := book.unmatched():
                self.read.unmatched, self.read.first_unmatched = len(unmatched), target_in_words(unmatched[0])

    def _report(self, done: float, size: int) -> None:
        if self._progress:
            self._progress(int(done), size)


def _reduced(reading: Reading, workers: Workers, may_fork: bool) -> Iterator[Reduced]:
    for reduced in workers.map(Stages.read, _tasks(reading, workers, may_fork)):
        for account in reduced.accounts:
            reading.account(account)
        yield reduced
    yield workers.stages.reduce(reading.finish())


def _tasks(reading: Reading, workers: Workers, may_fork: bool) -> Iterator[tuple[list[Block]]]:
    """The blocks, those of small files several at a time."""
    batch: list[Block] = []
    size = total = 0
    for block in reading.blocks():
        batch.append(block)
        size += len(block.data)
        total += len(block.data)
        fork = may_fork and can_fork()
        if max(total, reading.size) >= (FORKING_BYTES if fork else PARALLEL_BYTES):
            workers.start(fork=fork)
        if size >= BLOCK_BYTES // 2:
            yield (batch,)
            batch, size = [], 0
    if batch:
        yield (batch,)


def _judged(workers: Workers, traces: Buckets, book: TieBook, only: frozenset[str] | None = None) -> Iterator[Verdicts]:
    """Judges the traces that stand alone, and then the groups; with `only`, those of these sessions."""
    with closing(Buckets()) as groups:
        for stage, buckets in ((Stages.judge_traces, traces), (Stages.judge_groups, groups)):
            for verdicts in workers.map(stage, _with_ties(buckets, book.by_bucket(of_group=buckets is groups), only)):
                _sort_into(groups, verdicts.moved)
                yield verdicts


def _find_turns(workers: Workers, traces: Buckets, book: TieBook, sessions: frozenset[str]) -> None:
    """Judges these sessions' traces ahead of the rest, to learn which turn each of their outcomes is about."""
    turns = KnownRuns()
    for verdicts in _judged(workers, traces, book, sessions):
        book.add((), verdicts.strays)
        for run in RUNS.unpack(b"".join([verdicts.runs, *verdicts.held.values()])):
            turns.add(run)
    book.join_sessions(turns)


def _met(packed: bytes, book: TieBook) -> Iterator[Run]:
    for run in RUNS.unpack(packed):
        book.meet(run.run_id)
        yield run


def _with_ties(buckets: Buckets, ties: dict[int, Ties], only: frozenset[str] | None) -> Iterator[tuple[bytes, Ties]]:
    """The buckets, small ones several at a time."""
    batch, known = b"", Ties({}, {}, only)
    for bucket, packed in buckets.drain(keep=only is not None):
        batch += packed
        if bucket in ties:
            known.groups.update(ties[bucket].groups)
            known.late.update(ties[bucket].late)
        if len(batch) >= _TASK_BYTES:
            yield batch, known
            batch, known = b"", Ties({}, {}, only)
    if batch:
        yield batch, known


def _sort_into(buckets: Buckets, packed: dict[int, bytes]) -> None:
    for bucket, data in packed.items():
        buckets.add(bucket, data)


def analyze(
    paths: StrPath | Iterable[StrPath],
    *,
    config: StrPath | Mapping[str, Any] | Config | None = None,
    follow_sessions: bool = False,
) -> list[Run]:
    """The runs in trace files or folders, in order of their start.

    Input that is missing, empty or in no known format raises ValueError, as does a bad config. Damaged lines are
    skipped, with a warning.
    """
    analysis = Analysis(paths, load_config(config), follow_sessions=follow_sessions)
    runs = sorted(analysis, key=lambda run: (run.start, run.run_id))
    if analysis.read.skipped:
        first = analysis.read.problems[0]
        warnings.warn(f"{analysis.read.skipped} damaged part(s) of the input skipped, first {first}", stacklevel=2)
    elif analysis.read.problems:
        warnings.warn(analysis.read.problems[0], stacklevel=2)
    if analysis.read.unmatched:
        read = analysis.read
        warnings.warn(f"{read.unmatched} outcome(s) match no run, first {read.first_unmatched}", stacklevel=2)
    return runs
