"""Judges a group, and tells the page, the counters and the outgoing spans. A group may be closed more than once."""

from collections.abc import Collection, Container
from copy import copy
from operator import attrgetter

from msgspec import structs

from otel_handoff._analysis import Read
from otel_handoff._engine.late_outcomes import strays
from otel_handoff._engine.records import Outcome, Record
from otel_handoff._engine.runs import Run
from otel_handoff._pipeline import Judged, Pipeline
from otel_handoff._pipeline.left_out import left_out
from otel_handoff._server.feedback import Feedback
from otel_handoff._server.first_verdicts import FirstVerdicts
from otel_handoff._server.live_page.board import Board
from otel_handoff._server.options import Options
from otel_handoff._server.outgoing import Outgoing
from otel_handoff._server.session_turns import Sessions
from otel_handoff._server.trace_groups import Group, tops_of

_RUN_BYTES = 400
_END = attrgetter("end")
_TURN = attrgetter("run_id", "session")


class Closer:
    """Turns the records of a group into runs, and passes on what is new since its last close."""

    def __init__(
        self,
        options: Options,
        pipeline: Pipeline,
        board: Board,
        verdicts: FirstVerdicts,
        outgoing: Outgoing,
        feedback: Feedback,
    ) -> None:
        self.read = Read()
        self._pipeline = pipeline
        self._board = board
        self._verdicts = verdicts
        self._outgoing = outgoing
        self._whole = not options.split_sessions
        self._sessions = Sessions(pipeline.rules, options.follow_sessions)
        self._feedback = feedback

    def close(self, group: Group, wait: Container[str] = ()) -> None:
        """Takes in the group's fresh spans, but for those that are to `wait`."""
        taken = [span_id for span_id in group.fresh if span_id not in wait] if wait else list(group.fresh)
        is_first = not group.fresh or len(group.fresh) == len(group.records)
        before = self._judge(group.unpack(group.fresh)) if group.matters and not is_first else Judged([], 0)
        held = group.release(taken)
        runs: list[Run] = []
        announce: list[Run] = []
        records = group.unpack(wait)
        unjudged = list(map(structs.replace, records)) if held else []
        if group.matters:
            group.horizon = max(group.horizon, *map(_END, records))
            with self._verdicts.counting(bool(taken)):
                runs, announce = self._take_in(group, records, before, taken)
                self._show(group, runs, wait, before.runs)
        else:
            self._count_left_out(group, records, Judged([], 0))
        if held:
            self._outgoing.emit(held, unjudged, runs, announce)

    def _count_left_out(self, group: Group, records: list[Record], judged: Judged) -> None:
        if (left := left_out(records, judged)) is not group.left_out:
            self.read.left_out += left - group.left_out
            group.left_out = left

    def _take_in(
        self, group: Group, records: list[Record], before: Judged, taken: Collection[str]
    ) -> tuple[list[Run], list[Run]]:
        """The runs, and those of them whose verdict is news. Late outcomes revise neither, as in an app."""
        fresh = set(taken)
        # Copies, since judging may move outcomes to other records. From the directory, nothing is fresh.
        noted = [copy(r) for r in records if (r.outcomes or r.findings) and (r.span_id in fresh or not fresh)]
        judged = self._judge(records)
        self._count_left_out(group, records, judged)
        known = {name for run in before.runs for name in _names_of(run)}
        verdicts = {_verdict(run) for run in before.runs}
        runs, announce, revised = [], [], []
        for alone in judged.runs:
            run = self._link(group, alone)
            runs.append(run)
            self._feedback.meet(run)
            if known and not known.isdisjoint(_names_of(alone)):
                revised.append(alone)
            else:
                self._verdicts.run(run, alone, group, records)
            if not verdicts or _verdict(alone) not in verdicts:
                announce.append(run)
        if before.runs and sum(bool(record.outcomes) and record.role == "note" for record in noted) < len(taken):
            self._verdicts.revision(before.runs, revised, len(taken))
        if noted:
            self._verdicts.notes(noted, runs, revised)
        for record in () if runs else noted:
            for outcome in strays([record]):
                # A trace that has left memory held a run, as likely as not.
                about = structs.replace(outcome, run_id=record.trace_id) if group.cutoff else outcome
                counts_for = None if record.counted else (record.service, record.version)
                self._feedback.add(about, group.last, counts_for, is_new=bool(fresh))
        return runs, announce

    def show_again(self, group: Group) -> None:
        """For a closed group whose late outcomes have changed."""
        judged = self._judge(group.unpack(), self._feedback.about(group.roots))
        self._replace(group, [self._link(group, run) for run in judged.runs])

    def preview(self, group: Group) -> None:
        """Shows runs whose caller may yet send its part. Nothing is counted."""
        self._replace(group, self._judge(group.unpack(), self._feedback.about(group.roots)).runs)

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
            self._verdicts.loops(run, group)

    def settle(self, group: Group) -> None:
        self._board.settle([(group.serial, run_id) for run_id in group.shown])
        group.shown = ()

    def adopt(self, group: Group, other: Group) -> None:
        """`other` has become a part of `group`, whose next close shows its runs again."""
        self._replace(other, [])

    def size_shown(self, group: Group) -> int:
        return sum(self._board.size_of((group.serial, run_id)) + _RUN_BYTES for run_id in group.shown)

    def _show(self, group: Group, runs: list[Run], wait: Container[str], before: list[Run]) -> None:
        if late := self._feedback.about(group.roots):
            runs = [self._link(group, run) for run in self._judge(group.unpack(wait), late).runs]
        for run_id, session in set(map(_TURN, before)).difference(map(_TURN, runs)) if before else ():
            self._sessions.withdraw((group.serial, run_id), session)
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
            self._verdicts.findings(other, findings)
            if key in self._board:
                self._board.show(key, other)
        return run

    def _judge(self, records: list[Record], late: dict[str, list[Outcome]] | None = None) -> Judged:
        return self._pipeline.judge(records, late, whole=self._whole)


def _names_of(run: Run) -> list[str]:
    """What a run shares with any earlier form of itself."""
    return [run.run_id, *(step.span_id for step in run.steps)]


def _verdict(run: Run) -> tuple[object, ...]:
    return run.run_id, run.result, run.last_success, run.first_failure, run.cause, len(run.findings)
