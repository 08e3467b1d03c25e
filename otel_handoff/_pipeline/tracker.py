"""Follows one open run, so that each span can be tagged as it ends. The verdict at the close has the last word."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from otel_handoff import _names as names
from otel_handoff._dialects.tags import TagEvent, finding_event, write_evidence
from otel_handoff._engine.loops import LoopWatch
from otel_handoff._engine.order import LOOK_BACK, History, accept, folded, follow, requested_together
from otel_handoff._engine.records import FAILED, Finding, Record
from otel_handoff._engine.runs import Run
from otel_handoff._engine.silent import confirmed
from otel_handoff._engine.tree import Edges, StepNode, same_name
from otel_handoff._pipeline.fault_tags import fault_tags
from otel_handoff._pipeline.healthy import Placed, healthy_run, is_uneventful, usual_top
from otel_handoff._pipeline.overflow import Overflow
from otel_handoff._span import Span

if TYPE_CHECKING:
    from otel_handoff._pipeline.pipeline import Pipeline

MAX_OBJECTS = 50_000
MAX_ANCESTORS = 200
_MAX_NAMES = 1024
_NOBODY = Record("", "", "", 0, 0)


class Tags(Struct, gc=False):
    attributes: dict[str, Any]
    events: list[TagEvent]
    workflow: str
    loop: Finding | None = None
    """To be counted at once."""


class _Scope(Struct):
    """An open step, or the run."""

    node: StepNode
    history: History | None = None
    batches: dict[str, int] | None = None
    failed: dict[str, StepNode] | None = None
    """The latest step of each state, if it failed."""
    calls: int = 0
    first_call: Record | None = None
    last_call: Record | None = None
    watch: LoopWatch | None = None
    troubled: bool = False
    """A step here has failed since the last one that was kept and ended well."""


class _Place(Struct):
    """What a span's ancestors say about it."""

    scope: _Scope
    batch: str = ""
    edges: Edges = ()
    workflow: str = ""
    session: str = ""


class Tracker:
    """Not thread-safe. A span's end costs the same however long the run is."""

    # Most runs never change these, and a run of one step should not pay for making them.
    overflow: Overflow | None = None
    _last_left: _Place | None = None  # For a step that outlives its scope.
    _shown: set[str] | None = None
    _loops: tuple[Finding, ...] = ()

    def __init__(self, pipeline: Pipeline, run_id: str, peek: Callable[[str], Record | Span | None]) -> None:
        self._pipeline = pipeline
        self.run_id = run_id
        self._peek = peek
        self._room = pipeline.config.limits.max_run_spans
        self._records: dict[str, Record] = {}
        self._top = _Place(_Scope(StepNode(_NOBODY, names.WORKFLOW_STATE, 0, 0, "open")))
        self._places: dict[str, _Place] = {}
        self._due: dict[str, tuple[StepNode | None, Record | None]] = {}
        self._objects: set[int] = set()
        self._uneventful: list[Placed] | None = None if pipeline.has_policy else []

    def end(self, record: Record) -> Tags | None:
        if record.objects:
            if len(self._objects) > MAX_OBJECTS:
                self._objects.clear()
            self._objects.update(record.objects)
            record.objects = ()
        if record.marks:
            record.marks = confirmed(record.marks, self._objects)

        role = record.role
        if not is_uneventful(record):
            self._uneventful = None
        elif role == "step" and (tags := self._end_plain_step(record)) is not None:
            return tags

        if role == "other":
            self._places.pop(record.span_id, None)
            self._keep(record)
            return None
        place = self._place(record.parent_id, record.within) if record.parent_id else self._top
        inside = self._places.pop(record.span_id, None)
        if inside is not None and role == "step":
            self._last_left = inside
        workflow = record.name if role == "run" else place.workflow or (record.name if role == "container" else "")
        tags = Tags({}, [], workflow or record.service or names.UNKNOWN)
        attributes = tags.attributes
        write_evidence(record, attributes, tags.events)
        if role == "step":
            self._end_step(record, place, inside.scope if inside else None, tags)
        else:
            self._end_other(record, place.scope)
            self._keep(record)
            if role in ("model", "turn") or (role == "note" and record.dialect):
                return tags if attributes else None
        attributes[names.WORKFLOW] = tags.workflow
        attributes[names.RUN_ID] = record.run_id = self.run_id
        if record.counted:
            attributes[names.COUNTED] = True
        if session := record.session or place.session:
            attributes[names.SESSION_ID] = session
        return tags

    def healthy(self) -> tuple[Record, list[Placed]] | None:
        """The top span and the steps, if all spans have ended and the run is plainly `ok` with no findings."""
        placed = self._uneventful
        if placed is None or self._loops or len(self._records) >= self._room:
            return None
        top = usual_top(self._records, placed, self._pipeline.rules)
        return None if top is None else (top, placed)

    def close(self, still_open: Iterable[Record]) -> list[Run]:
        still_open = list(still_open)
        if not still_open and (healthy := self.healthy()) is not None:
            return [healthy_run(self.run_id, healthy[0], self._records, healthy[1])]
        records = list(self._records.values())
        for record in still_open:
            if record.span_id not in self._records:
                record.run_id = self.run_id
                records.append(record)
        runs = self._pipeline.judge(records, whole=False).runs
        if runs and (self._loops or self.overflow):
            run = runs[0]
            run.transitions += self.overflow.transitions() if self.overflow else []
            if not any(finding.rule == "loop" for each in runs for finding in each.findings):
                run.findings += self._loops
        return runs

    def _look(self, span_id: str) -> tuple[Record, str] | None:
        """An ancestor, and its span's name if that is all that it has yet."""
        if (found := self._records.get(span_id) or self._peek(span_id)) is None:
            return None
        if isinstance(found, Record):
            return found, ""
        record = self._pipeline.outline(found)
        return record, found.name.removeprefix("execute_task ") if record.role == "other" else ""

    def _place(self, span_id: str, within: str) -> _Place:
        """The place of a child of this span. `within` names the child's scope, for ancestors that are still blank."""
        place = self._places.get(span_id)
        if place is not None and not within:
            return place
        chain: list[Record] = []
        while span_id and len(chain) < MAX_ANCESTORS:
            place = self._places.get(span_id)
            if place is not None and within in ("", place.scope.node.state):
                break
            place = None
            if (seen := self._look(span_id)) is None:
                break
            record, blank_name = seen
            if within and blank_name and self._pipeline.state(blank_name) == within:
                record.role, record.name, record.alias, record.kind = "step", within, blank_name, "agent"
            elif blank_name and record.dialect and not record.parent_id and not record.lingers:
                record.workflow = blank_name
            within = "" if record.role == "step" else within
            chain.append(record)
            span_id = record.parent_id
        place = place or self._top
        for record in reversed(chain):
            place = self._enter(record, place)
        return place

    def _enter(self, record: Record, place: _Place) -> _Place:
        scope, role = place.scope, record.role
        session = place.session or record.session
        if role == "step" and not self._is_twin(record, scope):
            known = self._places.get(record.span_id) or self._last_left
            if known is not None and known.scope.node.record.span_id == record.span_id:
                return known
            node = StepNode(record, record.name, record.start, record.end, "open", scope.node)
            place = _Place(_Scope(node), "", (), place.workflow, session)
        elif role == "run":
            place = _Place(self._top.scope, "", (), record.name, record.session or session)
            self._top.scope.node.record = record
        else:
            named = record.name if role == "container" else record.workflow
            workflow = place.workflow or (named if scope is self._top.scope else "")
            batch = (record.batch if role == "turn" else "") or place.batch
            place = _Place(scope, batch, record.edges or place.edges, workflow, session)
        if len(self._places) < self._room and (role != "other" or not record.dialect):
            self._places[record.span_id] = place
        return place

    def _is_twin(self, record: Record, scope: _Scope) -> bool:
        return scope is not self._top.scope and record.name == scope.node.state and same_name(record, scope.node.record)

    def _end_plain_step(self, record: Record) -> Tags | None:
        """What `end` does, in a third of the time, for a decorated function that only follows the last one."""
        place = self._places.get(record.parent_id) if record.parent_id else self._top
        if place is None or place.batch or place.edges or self._due or record.span_id in self._places:
            return None
        scope = place.scope
        above = scope.node.record
        if above.dialect or above.after or scope.failed or record.batch or not (record.has_input and record.has_output):
            return None
        node = StepNode(record, record.name, record.start, record.end, "well", scope.node)
        node.begun = record.start
        if (history := scope.history) is None:
            history = scope.history = History()
        history.place(node, history.ended_by(record.start))

        workflow = place.workflow or record.service or names.UNKNOWN
        record.run_id = self.run_id
        attributes: dict[str, Any] = {
            names.FROM: node.source,
            names.TO: record.name,
            names.BASIS: node.basis,
            names.WORKFLOW: workflow,
            names.RUN_ID: self.run_id,
            names.PAYLOAD_RESULT: "passed" if record.checked else "unchecked",
        }
        if node.source_node is not None:
            attributes[names.FROM_SPAN_ID], attributes[names.PROVISIONAL] = node.source_node.record.span_id, True
        if record.digest:
            attributes[names.INPUT_DIGEST] = record.digest
        if record.counted:
            attributes[names.COUNTED] = True
        if session := record.session or place.session:
            attributes[names.SESSION_ID] = session
        tags = Tags(attributes, [], workflow)
        self._remember(node, scope, None, tags)
        return tags

    def _end_other(self, record: Record, scope: _Scope) -> None:
        if record.role == "model":
            scope.calls += 1
            scope.first_call, scope.last_call = scope.first_call or record, record
        elif record.role == "handoff" and record.name and record.ending == "well":
            last = scope.history.last_by(record.start) if scope.history else None
            self._announce(record.name, last if scope is self._top.scope else scope.node, record)

    def _announce(self, target: str, sender: StepNode | None, handoff: Record | None) -> None:
        if len(self._due) >= _MAX_NAMES:
            self._due.clear()
        self._due[folded(target)] = (sender, handoff)

    def _end_step(self, record: Record, place: _Place, inside: _Scope | None, tags: Tags) -> None:
        scope = place.scope
        is_twin = self._is_twin(record, scope)
        if is_twin:  # It is tagged as the step that it is a part of.
            outer = scope.node.record
            inside, place = scope, self._place(outer.parent_id, outer.within) if outer.parent_id else self._top
            scope = place.scope
        node = StepNode(record, record.name, record.start, record.end, record.ending, scope.node, edges=place.edges)
        self._find_predecessor(node, scope, record.batch or place.batch, claim=not is_twin)

        attributes = tags.attributes
        attributes[names.FROM], attributes[names.TO], attributes[names.BASIS] = node.source, node.state, node.basis
        if node.source_node is not None:
            attributes[names.FROM_SPAN_ID] = node.source_node.record.span_id
        if not (record.dialect or record.after or node.basis == "declared" or node.source == names.START):
            attributes[names.PROVISIONAL] = True
        if record.violations or record.marks or record.ending != "well" or node.handed or (inside and inside.calls):
            calls = (inside.first_call, inside.last_call) if inside else (None, None)
            found, events = fault_tags(node, *calls, self._already_shown)
            attributes.update(found)
            tags.events += events
        if is_twin:
            self._keep(record)
        else:
            self._remember(node, scope, inside, tags)

    def _find_predecessor(self, node: StepNode, scope: _Scope, batch: str, *, claim: bool) -> None:
        record = node.record
        node.begun = record.start
        if not batch and record.dialect and requested_together(record, scope.node.record, scope.last_call):
            batch = f"call {scope.calls}"
        if batch:
            if scope.batches is None or len(scope.batches) > _MAX_NAMES:
                scope.batches = {}
            node.begun = scope.batches[batch] = min(scope.batches.get(batch, record.start), record.start)
        if scope.history is None:
            scope.history = History()
        scope.history.place(node, scope.history.ended_by(node.begun))

        if self._due and (due := self._due.get(folded(node.state))) is not None:
            sender, handoff = due
            if (handoff.start if handoff else sender.end if sender else 0) <= node.start:
                accept(node, sender, handoff)
                if claim:
                    del self._due[folded(node.state)]
        if record.links:
            self._follow_links(node)
        if record.after and (record.basis == "declared" or node.basis != "declared"):
            if record.after_span_id or record.after != node.source:
                named = Record("", record.after_span_id, "", 0, 0)
                node.source_node = StepNode(named, record.after, 0, 0, "well") if record.after_span_id else None
            node.source, node.basis = record.after, record.basis
        elif node.source == names.START and (opening := self._top.scope.node.record.after):
            node.source, node.basis = opening, "declared"
        previous = scope.failed.get(node.state) if scope.failed else None
        if previous and previous.end <= node.start and previous.begun != node.begun and node.basis != "declared":
            node.source, node.source_node, node.basis = previous.source, previous.source_node, previous.basis

    def _follow_links(self, node: StepNode) -> None:
        sent = (self._records.get(span_id) for span_id in node.record.links)
        senders = [self._records.get(link.parent_id) for link in sent if link is not None]
        if steps := [sender for sender in senders if sender is not None and sender.role == "step"]:
            last = max(steps, key=lambda step: step.end)
            follow(node, StepNode(last, last.name, last.start, last.end, last.ending))

    def _already_shown(self, record: Record) -> set[str]:
        """The marks that are no step's fault: at first, those in the run's own input."""
        if self._shown is None:
            first = next((r for r in self._records.values() if r.has_input and r.start < record.start), record)
            span_id = record.parent_id
            for _ in range(MAX_ANCESTORS):
                if (found := self._records.get(span_id) or self._peek(span_id)) is None:
                    break
                above = found if isinstance(found, Record) else self._pipeline.reduce(found)
                first, span_id = above if above.has_input else first, above.parent_id
            self._shown = {mark.key for mark in confirmed(first.marks, set()) if mark.side == "input"}
        return self._shown

    def _remember(self, node: StepNode, scope: _Scope, inside: _Scope | None, tags: Tags) -> None:
        record, history = node.record, scope.history
        assert history is not None
        for target in record.hands_to:
            self._announce(target, node, None)
        if record.ending in FAILED:
            if scope.failed is None or len(scope.failed) > _MAX_NAMES:
                scope.failed = {}
            scope.failed[node.state], scope.troubled = node, True
        elif record.ending == "well":
            if scope.failed and scope.failed.pop(node.state, None) is not None:
                scope.troubled = True
            history.add(node)
            if len(history.nodes) >= self._pipeline.shortest_loop:
                tags.loop = self._watch(node, scope, history)
            if tags.loop is not None:
                self._loops = (*self._loops[:LOOK_BACK], tags.loop)
                tags.events.append(finding_event(tags.loop))
        if len(self._records) < self._room:
            self._records[record.span_id] = record
            if self._uneventful is not None:
                self._uneventful.append((node, inside.history.last_by(node.end) if inside and inside.history else None))
        else:
            self._keep_if_it_matters(node, scope, inside, tags)

    def _watch(self, node: StepNode, scope: _Scope, history: History) -> Finding | None:
        if scope.watch is None:
            scope.watch = LoopWatch(self._pipeline.rules)
            for earlier in history.nodes[:-1]:
                scope.watch.see(earlier)
        return scope.watch.see(node)

    def _keep(self, record: Record) -> None:
        if len(self._records) < self._room:
            self._records[record.span_id] = record
        else:
            self._past_limit().squeeze_in(record, record.ending != "well" or bool(record.outcomes))

    def _past_limit(self) -> Overflow:
        self.overflow = self.overflow or Overflow(self._records, self._room)
        return self.overflow

    def _keep_if_it_matters(self, node: StepNode, scope: _Scope, inside: _Scope | None, tags: Tags) -> None:
        record, overflow = node.record, self._past_limit()
        if scope.history is not None and len(scope.history.nodes) > self._room:
            scope.history.forget_all_but(LOOK_BACK)
        matters = record.ending != "well" or scope.troubled or names.CAUSE in tags.attributes or bool(record.outcomes)
        if overflow.squeeze_in(record, matters):
            record.after, record.basis = node.source, node.basis  # Its predecessor may not have been kept.
            scope.troubled = record.ending != "well"
            return
        overflow.count(node.source, node.state)
        if inside is not None and inside.history is not None and inside.history.nodes:
            overflow.count(inside.history.nodes[-1].state, node.state)
