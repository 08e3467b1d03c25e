"""Judges a group, and tells the page, the counters and the outgoing spans. A group may be closed more than once."""

from collections import OrderedDict
from collections.abc import Collection, Container

from otel_handoff._analysis import Read
from otel_handoff._engine.records import Outcome, Record
from otel_handoff._engine.runs import Run
from otel_handoff._pipeline import Judged, Pipeline
from otel_handoff._pipeline.left_out import left_out
from otel_handoff._server import limits
from otel_handoff._server.groups import Group, tops_of
from otel_handoff._server.live_page.board import Board
from otel_handoff._server.options import Options
from otel_handoff._server.outgoing import Outgoing
from otel_handoff._server.sessions import Sessions
from otel_handoff._server.tally import Tally

_RUN_BYTES = 400


class Closer:
    def __init__(self, options: Options, pipeline: Pipeline, board: Board, tally: Tally, outgoing: Outgoing) -> None:
        self.read = Read()
        self._pipeline = pipeline
        self._board = board
        self._tally = tally
        self._outgoing = outgoing
        self._whole = not options.split_sessions
        self._sessions = Sessions(pipeline.rules, options.follow_sessions)
        self._late: OrderedDict[str, dict[Outcome, None]] = OrderedDict()
        """Outcomes that name a run, by its trace."""
        self._late_count = 0

    def add_late(self, trace_id: str, outcome: Outcome) -> None:
        known = self._late.setdefault(trace_id, {})
        self._late_count += outcome not in known
        known[outcome] = None
        while self._late_count > limits.MAX_LATE_OUTCOMES:
            self._late_count -= len(self._late.popitem(last=False)[1])

    def close(self, group: Group, wait: Container[str] = ()) -> None:
        """Takes in the group's fresh spans, but for those that are to `wait`."""
        taken = [span_id for span_id in group.fresh if span_id not in wait] if wait else list(group.fresh)
        is_first = not group.fresh or len(group.fresh) == len(group.records)
        self._tally.enabled = bool(group.fresh)  # Else all of it has been counted, here or before a restart.
        try:
            self._close(group, taken, wait, is_first)
        finally:
            self._tally.enabled = True

    def _close(self, group: Group, taken: list[str], wait: Container[str], is_first: bool) -> None:
        before = self._judge(group.unpack(group.fresh)) if group.matters and not is_first else Judged([], 0)
        held = group.release(taken)
        runs: list[Run] = []
        announce: list[Run] = []
        if group.matters:
            records = group.unpack(wait)
            group.horizon = max(group.horizon, *(record.end for record in records))
            runs, announce = self._take_in(group, records, before, taken)
            self._show(group, runs, wait, before.runs)
        else:
            self._count_left_out(group, group.unpack(wait), Judged([], 0))
        if held:
            self._outgoing.emit(held, group.unpack(wait), runs, announce)

    def _count_left_out(self, group: Group, records: list[Record], judged: Judged) -> None:
        if (left := left_out(records, judged)) is not group.left_out:
            self.read.left_out += left - group.left_out
            group.left_out = left

    def _take_in(
        self, group: Group, records: list[Record], before: Judged, taken: Collection[str]
    ) -> tuple[list[Run], list[Run]]:
        """The runs, and those of them whose verdict is news. Late outcomes revise neither, as in an app."""
        judged = self._judge(records)
        self._count_left_out(group, records, judged)
        known = {name for run in before.runs for name in _names_of(run)}
        verdicts = {_verdict(run) for run in before.runs}
        runs, announce, revised = [], [], []
        for alone in judged.runs:
            run = self._link(group, alone)
            runs.append(run)
            if known and not known.isdisjoint(_names_of(alone)):
                revised.append(alone)
            else:
                self._tally.run(run, alone, group, records)
            if not verdicts or _verdict(alone) not in verdicts:
                announce.append(run)
        if before.runs:
            self._tally.revision(before.runs, revised, len(taken))
        if noted := [record for record in records if record.outcomes or record.findings]:
            fresh = set(taken)
            self._tally.notes((record for record in noted if record.span_id in fresh), runs)
        return runs, announce

    def preview(self, group: Group) -> None:
        """Shows runs whose caller may yet send its part. Nothing is counted."""
        self._replace(group, self._judge(group.unpack(), self._late_for(group)).runs)

    def end_preview(self, group: Group) -> None:
        if len(group.fresh) == len(group.records):
            self._replace(group, [])

    def look_for_loops(self, group: Group, records: list[Record]) -> None:
        # Each span that has not come is a scope of its own, or the steps of several would look like one sequence.
        missing = {top.parent_id: top for top in reversed(tops_of(records))}
        end = max(record.end for record in records)
        for span_id, top in missing.items():
            scope = Record(top.trace_id, span_id, "", top.start, end, "step", span_id, ending="open")
            scope.service, scope.version = top.service, top.version
            records.append(scope)
        for run in self._judge(records).runs:
            self._tally.loops(run, group)

    def settle(self, group: Group) -> None:
        self._board.settle([(group.serial, run_id) for run_id in group.shown])
        group.shown = ()

    def adopt(self, group: Group, other: Group) -> None:
        """`other` has become a part of `group`, whose next close shows its runs again."""
        self._replace(other, [])

    def size_shown(self, group: Group) -> int:
        return sum(self._board.size_of((group.serial, run_id)) + _RUN_BYTES for run_id in group.shown)

    def _show(self, group: Group, runs: list[Run], wait: Container[str], before: list[Run]) -> None:
        if late := self._late_for(group):
            runs = [self._link(group, run) for run in self._judge(group.unpack(wait), late).runs]
        if before:
            now = {(run.run_id, run.session) for run in runs}
            for run in before:
                if (run.run_id, run.session) not in now:
                    self._sessions.withdraw((group.serial, run.run_id), run.session)
        self._replace(group, runs)

    def _replace(self, group: Group, runs: list[Run]) -> None:
        shown = tuple(run.run_id for run in runs)
        for run_id in set(group.shown).difference(shown) if group.shown else ():
            self._board.withdraw((group.serial, run_id))
        for run in runs:
            self._board.show((group.serial, run.run_id), run)
        group.shown = shown

    def _link(self, group: Group, run: Run) -> Run:
        run, changed = self._sessions.link((group.serial, run.run_id), run)
        for key, other, findings in changed:
            self._tally.findings(other, findings)
            if key in self._board:
                self._board.show(key, other)
        return run

    def _late_for(self, group: Group) -> dict[str, list[Outcome]]:
        late: dict[str, list[Outcome]] = {}
        found = (outcome for trace_id in group.roots for outcome in self._late.get(trace_id, ()))
        for outcome in sorted(found, key=lambda one: (one.time, one.name, one.result)) if self._late else ():
            late.setdefault(outcome.run_id, []).append(outcome)
        return late

    def _judge(self, records: list[Record], late: dict[str, list[Outcome]] | None = None) -> Judged:
        return self._pipeline.judge(records, late, whole=self._whole)


def _names_of(run: Run) -> list[str]:
    """What a run shares with any earlier form of itself."""
    return [run.run_id, *(step.span_id for step in run.steps)]


def _verdict(run: Run) -> tuple[object, ...]:
    return run.run_id, run.result, run.last_success, run.first_failure, run.cause, len(run.findings)
