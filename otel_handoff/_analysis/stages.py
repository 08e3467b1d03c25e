"""The work on each piece of the input. It is the same in this process and in a worker."""

import os
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple, TypeVar

from otel_handoff._analysis.buckets import Packer, bucket_of
from otel_handoff._analysis.run_attributes import EVERY, AttributePicker
from otel_handoff._checks.across_runs import link_session, needs_session
from otel_handoff._config import Config
from otel_handoff._conversation import words_of
from otel_handoff._dialects.endings import MAX_ERROR_TEXT
from otel_handoff._engine.late_outcomes import is_late, strays
from otel_handoff._engine.records import FAILED, Outcome, Record
from otel_handoff._engine.runs import Run
from otel_handoff._pipeline import Pipeline
from otel_handoff._pipeline.left_out import NOTHING, LeftOut, left_out
from otel_handoff._readers.documents import Account, decode
from otel_handoff._readers.file_blocks import Block
from otel_handoff._span import Span

_T = TypeVar("_T")

BUG = "skipped for a bug in otel-handoff"

RECORDS = Packer(Record)
RUNS = Packer(Run)


class Settings(NamedTuple):
    """All that a worker needs to build its `Stages`."""

    config: Config
    keep_content: bool
    follow_sessions: bool
    digest_key: bytes
    attributes: tuple[str, ...] = ()
    """The keys of those that each run is to have."""


class Reduced(NamedTuple):
    """What some blocks of the input gave."""

    accounts: list[Account]
    records: dict[int, bytes]
    """Packed, by the bucket of their trace."""
    joins: set[tuple[str, str]]
    late: list[Outcome]
    sessions: set[str]
    """Those whose turns an outcome may be about."""
    problems: list[str]


class Ties(NamedTuple):
    """What the rest of the input says about the traces in one bucket."""

    groups: dict[str, str]
    """For each trace that is one run with others, the trace that stands for them all."""
    late: dict[str, list[Outcome]]
    """By run id."""
    only_sessions: frozenset[str] | None = None
    """If it is set, other traces are passed over."""


class Verdicts(NamedTuple):
    """What judging one bucket gave."""

    runs: bytes
    held: dict[int, bytes]
    """Runs that wait for the rest of their session, by its bucket."""
    moved: dict[int, bytes]
    """Records that wait for the rest of their group, by its bucket."""
    traces: int
    left_out: LeftOut
    strays: list[Outcome]
    """Those of traces that hold no run."""
    problems: list[str]


class Stages:
    """Each method is one task: plain data in and plain data out, so that it can cross a pipe."""

    def __init__(self, settings: Settings) -> None:
        self._keeps_payloads = settings.keep_content
        self._keeps_messages = settings.keep_content or EVERY in settings.attributes
        self._picker = AttributePicker(settings.attributes, settings.config) if settings.attributes else None
        self._pipeline = Pipeline(settings.config, keep_content=self._keeps_messages, digest_key=settings.digest_key)
        self._follow = settings.follow_sessions

    def read(self, blocks: list[Block]) -> Reduced:
        """Decodes the blocks, and reduces their spans to records."""
        decoded = [decode(block) for block in blocks]
        reduced = self.reduce(span for spans, _ in decoded for span in spans)
        reduced.accounts.extend(account for _, account in decoded)
        return reduced

    def reduce(self, spans: Iterable[Span]) -> Reduced:
        joins: set[tuple[str, str]] = set()
        late: list[Outcome] = []
        sessions: set[str] = set()
        traces: dict[str, list[Record]] = {}
        problems = []
        for span in spans:
            try:
                record = self._pipeline.reduce(span)
                if self._picker is not None:
                    record.attributes = self._picker.pick(span, record)
                if self._keeps_messages:
                    record.message = _message_of(record) if record.ending in FAILED else ""
                    if not self._keeps_payloads:
                        record.input = record.output = None
                if self._keeps_payloads:
                    record.words = words_of(span, record, self._pipeline.config.limits.max_payload_bytes)
            except Exception as error:  # One odd span must not cost the whole day's matrix.
                problems.append(f"span {span.span_id} of trace {span.trace_id}: {BUG} ({place_of(error)})")
                continue
            traces.setdefault(record.trace_id, []).append(record)
            if record.joins:
                joins.update((record.trace_id, other) for other in record.joins)
            if record.outcomes:
                late += filter(is_late, record.outcomes)
                sessions.update(outcome.session or record.session for outcome in record.outcomes if not outcome.run_id)
        return Reduced([], _by_bucket(RECORDS, traces), joins, late, sessions - {""}, problems)

    def judge_traces(self, packed: bytes, ties: Ties) -> Verdicts:
        """Judges the traces that stand alone, and passes on those that are part of a group."""
        traces = _grouped(RECORDS.unpack(packed), attrgetter("trace_id"))
        count = len(traces)
        moved: dict[str, list[Record]] = {}
        for trace_id, group in ties.groups.items():
            if trace_id in traces:
                moved.setdefault(group, []).extend(traces.pop(trace_id))
        return self._judge(traces, ties)._replace(moved=_by_bucket(RECORDS, moved), traces=count)

    def judge_groups(self, packed: bytes, ties: Ties) -> Verdicts:
        """Judges each group of joined traces as one."""
        return self._judge(_grouped(RECORDS.unpack(packed), lambda record: ties.groups[record.trace_id]), ties)

    def _judge(self, groups: dict[str, list[Record]], ties: Ties) -> Verdicts:
        runs = []
        held: dict[str, list[Run]] = {}
        left = NOTHING
        problems = []
        lone: list[Outcome] = []
        for trace_id, records in groups.items():
            if ties.only_sessions is not None and ties.only_sessions.isdisjoint(r.session for r in records):
                continue
            unaddressed = strays(records)  # Judging may move them to other records.
            try:
                judged = self._pipeline.judge(records, late=ties.late or None)
            except Exception as error:
                problems.append(f"trace {trace_id}: {BUG} ({place_of(error)})")
                continue
            if not judged.runs and _has_no_top(records):
                problems.append(f"trace {trace_id}: its spans are each other's parents, so it has no root")
            if (more := left_out(records, judged)) is not NOTHING:
                left += more
            lone += () if judged.runs else unaddressed
            for run in judged.runs:
                if run.session and needs_session(run, self._pipeline.rules, self._follow):
                    held.setdefault(run.session, []).append(run)
                else:
                    runs.append(run)
        return Verdicts(RUNS.pack(runs), _by_bucket(RUNS, held), {}, 0, left, lone, problems)

    def link_sessions(self, packed: bytes) -> bytes:
        """Applies the rules that reach across the turns of a session."""
        sessions = _grouped(RUNS.unpack(packed), attrgetter("session"))
        for runs in sessions.values():
            runs.sort(key=lambda run: (run.start, run.run_id))
            link_session(runs, self._pipeline.rules, follow=self._follow)
        return RUNS.pack([run for runs in sessions.values() for run in runs])


def _message_of(record: Record) -> str:
    """An error that only a result shows has that result for its message. A bare type is none."""
    if record.error_text and record.error_text != record.error_type:
        return record.error_text
    return "" if record.output is None else str(record.output)[:MAX_ERROR_TEXT]


def _has_no_top(records: list[Record]) -> bool:
    ids = {record.span_id for record in records}
    return all(record.parent_id in ids and record.parent_id != record.span_id for record in records)


def place_of(error: Exception) -> str:
    """Its class and where it was raised. Its message is left out: it may quote a payload."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}"


def _grouped(values: Iterable[_T], key: Callable[[_T], str]) -> dict[str, list[_T]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return groups


def _by_bucket(packer: Packer[_T], groups: dict[str, list[_T]]) -> dict[int, bytes]:
    buckets: dict[int, list[_T]] = {}
    for key, values in groups.items():
        buckets.setdefault(bucket_of(key), []).extend(values)
    return {bucket: packer.pack(values) for bucket, values in buckets.items()}
