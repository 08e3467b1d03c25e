"""Follows one open run, so that each span can be tagged as it ends.

The tracker has no rule of its own. It holds the run's records and its tree so far, finds each span's place from
ancestors that are still open, and asks the engine. The verdict at the close has the last word.
"""

from collections import deque
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from otel_handoff import _names as names
from otel_handoff._checks.loop import new_loop_in
from otel_handoff._dialects.tags import TagEvent, finding_event, write_evidence
from otel_handoff._engine.blame import has_garbling, note_garbling, pass_around
from otel_handoff._engine.error_paths import repeats
from otel_handoff._engine.order import Order, sender_at, sender_of, transitions_of
from otel_handoff._engine.partition import outlives_runs
from otel_handoff._engine.problems import first_cause, has_evidence, payload_result
from otel_handoff._engine.records import FAILED, Finding, Record
from otel_handoff._engine.runs import Run
from otel_handoff._engine.steps import LOOK_BACK, StepNode
from otel_handoff._engine.tree import (
    Place,
    Tree,
    end_with_last_turn,
    enlist,
    hang,
    inside,
    is_step,
    merge,
    release,
    root_ending,
    step_at,
)
from otel_handoff._engine.verdict import amend, is_run, judge
from otel_handoff._live.overflow import Overflow
from otel_handoff._pipeline import Pipeline
from otel_handoff._span import Span

MAX_ANCESTORS = 200

_NOBODY = Record("", "", "", 0, 0)
_START = attrgetter("start")

Peek = Callable[[str], Record | Span | None]
"""Gives an open span by its id: its record if it is the package's own, else a snapshot."""


class Tags(Struct, gc=False):
    """What is to be written on a span that is ending."""

    attributes: dict[str, Any]
    events: list[TagEvent]
    workflow: str
    loop: Finding | None = None
    """To be counted at once, since a run that loops may never close."""


class _Spot(Struct, frozen=True):
    """Where the children of a span stand."""

    place: Place
    workflow: str = ""
    session: str = ""


class Tracker:
    """The tagger calls it under its run's lock. A span costs the same however long the run is."""

    # Most runs never change these, and a run of one step should not pay for making them.
    overflow: Overflow | None = None
    _failed: deque[Record] | None = None
    _loops: tuple[Finding, ...] = ()
    _began = _ended = _steps = 0
    _tree_is_final = True
    """The tree is the one that the engine would grow: it has only decorated steps, seen in order, that ended well."""

    def __init__(self, pipeline: Pipeline, run_id: str, peek: Peek) -> None:
        self.run_id = run_id
        self._pipeline = pipeline
        self._peek = peek
        self._room = pipeline.config.limits.max_run_spans
        root = StepNode(_NOBODY, names.WORKFLOW_STATE, 0, 0, "open")
        self._tree = Tree(root, pipeline.rules)
        self._order = Order(self._tree)
        self._top = _Spot(Place(root, root))
        self._records: dict[str, Record] = {}
        self._spots: dict[str, _Spot] = {"": self._top}
        self._twins: dict[str, list[Record]] = {}
        self._objects: set[int] = set()

    def begin(self, record: Record) -> None:
        """A decorated step has begun, and its input has been seen. A framework's step is known only at its end."""
        spot = self._spots.get(record.parent_id) or self._find(record.parent_id, "")
        if (node := step_at(record, spot.place)) is None:
            return
        if record.start < self._began:
            self._tree_is_final = False
        self._began = record.start
        self._add(node)
        self._order.begin(node)
        if record.marks or node.announced:
            self._note_garbling(node)

    def sender(self, record: Record) -> str:
        """The predecessor of a decorated step that has begun, or the sender of a handoff."""
        scope = self._find(record.parent_id, "").place.scope
        if record.role == "handoff":
            return sender_of(record, scope)
        node = self._tree.scope_of.get(record.span_id, scope)
        self._order.place(node)
        return node.source

    def last_success(self, time: int) -> str:
        """The state that glue code speaks for."""
        sender = sender_at(self._tree.root, time)
        return sender.state if sender else ""

    def end(self, record: Record) -> Tags | None:
        """Takes any span of the run as it ends, and gives its tags if it needs any."""
        if record.objects or record.marks:
            pass_around(record, self._objects)
            record.objects = ()
        if record.ending != "well" or record.dialect or record.end < self._ended:
            self._tree_is_final = False
            if record.ending in FAILED:
                self._note_error(record)
        self._ended = record.end
        if record.signs and self._failed is None:
            record.signs = tuple(sign for sign in record.signs if not sign.needs_error)

        role = record.role
        attributes: dict[str, Any] = {}
        self._spots.pop(record.span_id, None)
        if role == "other":
            self._keep(record)
            tags = Tags(attributes, [], "")
            write_evidence(record, attributes, tags.events)
            return tags if record.ending in FAILED else None
        spot = (not record.within and self._spots.get(record.parent_id)) or self._find(record.parent_id, record.within)
        workflow = record.name if role == "run" else spot.workflow or (record.name if role == "container" else "")
        tags = Tags(attributes, [], workflow or record.service or names.UNKNOWN)
        write_evidence(record, attributes, tags.events)
        if role == "step":
            self._end_step(record, spot.place, tags)
        else:
            self._end_other(record, spot.place)
            if role in ("model", "turn") or (role == "note" and record.dialect):
                return tags if attributes else None
        attributes[names.WORKFLOW] = tags.workflow
        attributes[names.RUN_ID] = record.run_id = self.run_id
        if record.counted:
            attributes[names.COUNTED] = True
        if session := record.session or spot.session:
            attributes[names.SESSION_ID] = session
        return tags

    def close(self, still_open: Iterable[Record]) -> list[Run]:
        """The verdicts. `still_open` are the spans that never ended."""
        records = list(self._records.values())
        for record in still_open:
            if record.span_id not in self._records:
                record.run_id, self._tree_is_final = self.run_id, False
                records.append(record)
        if self._tree_is_final and self._finish_tree(records):
            return [judge(self.run_id, self._tree, self._order, self._pipeline.rulebook, (), whole=False)]
        release(self._tree)
        runs = self._pipeline.judge(records, whole=False).runs
        if runs and self.overflow:
            runs[0].transitions += self.overflow.transitions()
        if runs and self._loops and not any(finding.rule == "loop" for run in runs for finding in run.findings):
            for loop in self._loops:
                amend(runs[0], loop, self._pipeline.rules)
        return runs

    def _finish_tree(self, records: list[Record]) -> bool:
        """Spares the engine from growing the same tree again. False unless the records are plainly one run."""
        tops = [record for record in records if record.parent_id not in self._records]
        if len(tops) != 1 or outlives_runs(top := tops[0], self._tree.rules):
            return False
        root = self._tree.root
        root.record, root.start, root.end = top, top.start, top.end
        root.ending = root_ending(top, rooted=top.role == "run")
        self._tree.records = sorted(records, key=_START)
        return root.ending == "well" and is_run(self._tree)

    def _find(self, span_id: str, within: str) -> _Spot:
        """The spot of a child of this span. `within` names the child's scope, for ancestors that are still blank."""
        chain: list[Record] = []
        spot = None
        while span_id and len(chain) < MAX_ANCESTORS:
            spot = self._spots.get(span_id)
            if spot is not None and within in ("", spot.place.scope.state):
                break
            spot = None
            if (found := self._records.get(span_id) or self._peek(span_id)) is None:
                break
            record = found if isinstance(found, Record) else self._pipeline.outline(found, within)
            within = "" if record.role == "step" else within
            chain.append(record)
            span_id = record.parent_id
        if spot is None and chain and self._tree.root.record is _NOBODY:
            self._tree.root.record = chain[-1]
        spot = spot or self._top
        for record in reversed(chain):
            spot = self._enter(record, spot)
        return spot

    def _enter(self, record: Record, spot: _Spot) -> _Spot:
        place, workflow, session = spot.place, spot.workflow, spot.session or record.session
        if record.role == "step":
            node = self._tree.scope_of.get(record.span_id)
            if node is None and (node := step_at(record, place)) is not None:
                self._add(node)
            place = place if node is None else Place(node, node)
        elif record.role == "run":
            workflow, session = record.name, record.session or session
        else:
            if not workflow and place.scope is self._tree.root:
                workflow = record.name if record.role == "container" else record.workflow
            place = inside(record, place)
        spot = _Spot(place, workflow, session)
        if len(self._spots) < self._room and (record.role != "other" or not record.dialect):  # Else it may be blank.
            self._spots[record.span_id] = spot
        return spot

    def _add(self, node: StepNode) -> None:
        if self._steps < self._room:
            enlist(self._tree, node)
        node.index, self._steps = self._steps, self._steps + 1
        self._tree.scope_of[node.record.span_id] = node

    def _end_other(self, record: Record, place: Place) -> None:
        if record.role != "run":
            self._tree_is_final = False
        if is_step(record):
            self._end_step(record, place, Tags({}, [], ""))
            return
        if record.role == "handoff":
            self._order.hand_off(record, place.scope)
        hang(record, place)
        if self._keep(record):
            self._tree.scope_of[record.span_id] = place.scope
        else:
            self._order.forget(place.scope, self._room)

    def _end_step(self, record: Record, place: Place, tags: Tags) -> None:
        node = self._tree.scope_of.get(record.span_id)
        if node is None or node.record is not record or node.linked != record.attempt or self._twins:
            self._tree_is_final = False
            if (node := self._learn(record, place, node)) is None:
                self._end_twin(record, place.scope, tags)
                return
        else:
            node.end, node.ending = record.end, record.ending
        if node.last_turn is not None:
            end_with_last_turn(node)
        self._tag_step(node, tags)
        self._order.end(node)
        if (loop := new_loop_in(place.scope, self._tree.rules)) is not None:
            self._report_loop(loop.finding(), tags)
        if len(self._records) < self._room:
            self._records[record.span_id] = record
        else:
            self._keep_past_limit(node, record, names.CAUSE in tags.attributes)

    def _learn(self, record: Record, place: Place, known: StepNode | None) -> StepNode | None:
        """The node of a step that says more at its end than it did while it was open; None for a twin."""
        if (node := step_at(record, place)) is None:
            return None
        if known is None:
            self._add(node)
        else:
            for name in ("record", "state", "end", "ending", "scope", "outer", "edges"):
                setattr(known, name, getattr(node, name))
            known.batch, node = node.batch or known.batch, known
        for link in filter(None, map(self._records.get, record.links)):  # Mere parts of the tree have no scope yet.
            self._tree.scope_of.setdefault(link.span_id, self._find(link.parent_id, "").place.scope)
        for twin in self._twins.pop(record.span_id, ()):
            merge(node, twin)
        self._order.begin(node)
        return node

    def _end_twin(self, record: Record, node: StepNode, tags: Tags) -> None:
        """A span that is a part of the step around it gets that step's tags, as they would be if it ended now."""
        if node.ending == "open" and len(twins := self._twins.setdefault(node.record.span_id, [])) < LOOK_BACK:
            twins.append(record)
        kept = node.record, node.end, node.ending
        node.end, node.ending = record.end, record.ending
        merge(node, record)
        self._order.begin(node)
        self._tag_step(node, tags)
        node.record, node.end, node.ending = kept
        self._keep(record)

    def _tag_step(self, node: StepNode, tags: Tags) -> None:
        record, attributes = node.record, tags.attributes
        self._order.place(node)
        attributes[names.FROM], attributes[names.TO], attributes[names.BASIS] = node.source, node.state, node.basis
        if node.source_node is not None:
            attributes[names.FROM_SPAN_ID] = node.source_node.record.span_id
        elif record.after_span_id and record.after == node.source:
            attributes[names.FROM_SPAN_ID] = record.after_span_id
        if not (record.dialect or record.after or node.basis == "declared" or node.source == names.START):
            attributes[names.PROVISIONAL] = True
        problems = []
        if has_evidence(node):
            self._note_garbling(node)
            problems = self._pipeline.rulebook.check_step(node, self._tree)
            attributes[names.PAYLOAD_RESULT] = payload_result(node, problems)
            # A broken contract is among the span's evidence already.
            tags.events += [finding_event(problem.finding()) for problem in problems if problem.rule != "contract"]
        if (problems or node.ending != "well") and (cause := first_cause(node, problems)):
            attributes[names.CAUSE] = cause

    def _note_garbling(self, node: StepNode) -> None:
        """The garbling may have come in through a framework's span that is still open, so those are read first."""
        if not has_garbling(node):
            return
        tree, span_id = self._tree, node.record.parent_id
        above: list[Record] = []
        while len(above) < MAX_ANCESTORS and (found := self._records.get(span_id) or self._peek(span_id)) is not None:
            above.append(found if isinstance(found, Record) else self._pipeline.reduce(found))
            span_id = found.parent_id
        if tree.sightings is None and above:
            tree.root.record = above[-1]
            tree.containers = [record for record in reversed(above) if record.role == "container"]
        for record in reversed(above):
            if record.dialect and record.role == "step" and (outer := tree.scope_of.get(record.span_id)) is not None:
                outer.record = record
                note_garbling(outer, tree)
        note_garbling(node, tree)

    def _note_error(self, record: Record) -> None:
        """Where an error's message holds an earlier one's, a digest says so for readers who get no messages."""
        self._failed = self._failed or deque(maxlen=LOOK_BACK)
        held = [
            earlier.error_digests[0] for earlier in self._failed if earlier.error_digests and repeats(record, earlier)
        ]
        record.error_digests = tuple(dict.fromkeys((*record.error_digests, *held)))
        self._failed.append(record)

    def _report_loop(self, loop: Finding, tags: Tags) -> None:
        if self._tree.rules.level(loop.rule, loop.state) != "off":
            tags.loop = loop
            tags.events.append(finding_event(loop))
            self._loops = (*self._loops[:LOOK_BACK], loop)

    def _keep(self, record: Record) -> bool:
        """Returns whether the run is still within its limit of spans."""
        if record.outcomes or record.findings:
            self._tree_is_final = False
        if len(self._records) < self._room:
            self._records[record.span_id] = record
            return True
        self._past_limit().squeeze_in(record, record.ending != "well" or bool(record.outcomes))
        return False

    def _past_limit(self) -> Overflow:
        self._tree_is_final = False
        if self.overflow is None:
            self.overflow = Overflow(self._records, self._room)
            for node in self._tree.steps:
                if node.scope is not None and node.ending != "open":
                    self.overflow.note_ending(node.scope.record.span_id, node.ending)
        return self.overflow

    def _keep_past_limit(self, node: StepNode, record: Record, at_fault: bool) -> None:
        """Keeps a step that can change the verdict, and of any other only its transitions."""
        overflow, scope = self._past_limit(), node.scope
        assert scope is not None
        follows_failure = node.previous is not None or scope.record.span_id in overflow.troubled
        if overflow.squeeze_in(record, at_fault or node.ending != "well" or follows_failure or bool(record.outcomes)):
            record.after, record.basis = node.source, node.basis  # Its predecessor may not have been kept.
            overflow.note_ending(scope.record.span_id, node.ending)
        else:
            overflow.count(transitions_of(node))
        # Else each step would keep the one before it alive.
        node.previous = node.source_node = node.announced = None
        self._tree.scope_of.pop(record.span_id, None)
        self._order.forget(scope, self._room)
