"""One execution of a step, a run or a handoff: its span and its record, from start to end. Nothing here raises."""

from functools import cache
from time import time_ns
from typing import Any

from opentelemetry import context as context_api
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation import _SPAN_KEY

from otel_handoff import _names as names
from otel_handoff._api.branches import SideBranch, Source, current_branch
from otel_handoff._api.definition import Definition
from otel_handoff._api.errors import ContractError, digests_of, write_error
from otel_handoff._api.payloads import check_contracts, examine
from otel_handoff._engine.records import Record, Side, Violation
from otel_handoff._live import providers
from otel_handoff._live.attempts import BLOCK_KEY, Block
from otel_handoff._live.convert import service_of
from otel_handoff._live.endings import ending_of
from otel_handoff._live.losses import failed
from otel_handoff._live.nodes import NODES, RUN_KEY, Node
from otel_handoff._live.processor import all_processors, config_or_defaults
from otel_handoff._live.tagger import Tagger, operations_of, tags_alone, write_tags
from otel_handoff._payloads import ABSENT, Survey
from otel_handoff._pipeline import Pipeline

EXECUTION_KEY = context_api.create_key("handoff-execution")


class _Tracers:
    provider: object = None
    tracer: trace.Tracer | None = None


def current_tracer() -> trace.Tracer | None:
    """None while no SDK is set up."""
    provider = trace.get_tracer_provider()
    if provider is not _Tracers.provider:
        if providers.is_unset(provider):
            if not providers.stand_ins:
                return None
            provider = providers.stand_ins[-1]
        if provider is not _Tracers.provider:
            tracer = provider.get_tracer(names.SCOPE)
            _Tracers.tracer = None if isinstance(tracer, trace.NoOpTracer) else tracer
            _Tracers.provider = provider
    return _Tracers.tracer


def begin(definition: Definition, parent: Context | None = None) -> "Execution | None":
    try:
        tracer = current_tracer()
        return None if tracer is None else Execution(tracer, definition, parent)
    except Exception as error:
        failed("starting a step", error)
        return None


class Execution:
    __slots__ = ("_branch", "_scope", "_taken", "context", "definition", "node", "pipeline", "record", "span", "state")

    def __init__(self, tracer: trace.Tracer, definition: Definition, parent: Context | None) -> None:
        parent = context_api.get_current() if parent is None else parent
        self.definition = definition
        self.span: Any = tracer.start_span(definition.span_name, parent, attributes=definition.attributes)
        self.context = Context({**parent, _SPAN_KEY: self.span, EXECUTION_KEY: self})
        self.record: Record | None = None
        """None for a span that the sampler dropped, and after the end."""
        self.state = definition.name
        self._branch: SideBranch | None = None
        self._scope: Node | None = None
        self._taken: Survey | None = None
        ids = self.span.get_span_context()
        node = self.node = NODES.get((ids.trace_id, ids.span_id))
        self.pipeline: Pipeline = node.run.owner.pipeline if node is not None else _pipeline_outside_runs()
        try:
            self._open(ids, node, parent)
        except Exception as error:
            failed("starting a step", error)

    def _open(self, ids: trace.SpanContext, node: Node | None, parent: Context) -> None:
        definition, role = self.definition, self.definition.role
        if role == "step" or role == "handoff":
            self.state = self.pipeline.state(definition.name) or ""
            role = role if self.state else "other"
        if node is None and not self.span.is_recording():
            return
        span = self.span if node is None else node.span
        above = getattr(span, "_parent", None)
        record = self.record = Record(
            ids.trace_id.to_bytes(16).hex(),
            ids.span_id.to_bytes(8).hex(),
            "" if above is None else above.span_id.to_bytes(8).hex(),
            time_ns() if node is None else node.start,
            0,
            role=role,
            name=self.state,
            kind=definition.step_kind,
            ending="open",
        )
        if self.state != definition.name:
            record.alias = definition.name
        if definition.after:
            record.after = self.pipeline.state(definition.after) or ""
        if role == "step":
            rules = self.pipeline.rules.states.get(self.state)
            record.side_effect = definition.side_effect or (rules is not None and rules.side_effect)
            if (block := parent.get(BLOCK_KEY)) is not None:
                self._join_attempt(record, block)  # type: ignore[arg-type]
        elif role == "run":
            record.session, record.resumed = definition.session, definition.resumed
            if not record.name:
                record.name = service_of(span.resource)[0] or names.UNKNOWN
                span.set_attribute("gen_ai.workflow.name", record.name)
            if record.after:
                span.set_attribute(names.FROM, record.after)
            self.context = Context({**self.context, RUN_KEY: (record.name, record.session)})
        if node is not None:
            self._place(record, node, above)
        if role == "handoff" and record.after:
            span.set_attribute(names.FROM, record.after)

    def _place(self, record: Record, node: Node, above: trace.SpanContext | None) -> None:
        node.record, node.relevant = record, record.role != "other"
        node.branch = current_branch()
        record.service, record.version = service_of(node.span._resource)
        if node.parent is None:
            record.entry = above is not None and above.is_remote
        elif record.role == "step" or record.role == "handoff":
            scope = self._scope = node.parent if node.parent.relevant else _tagger(node).scope_of(node)
            if scope is not None and scope.branch is not node.branch:
                self._branch = SideBranch(scope, node.branch, record)

    def _join_attempt(self, record: Record, block: Block) -> None:
        node = self.node
        if not block.declared.operation_id or (node is not None and _tagger(node).inside_step(node, block)):
            record.attempt = block.key_only(record.side_effect)
        else:
            self.claim(record, block)
        self.context = Context({**self.context, BLOCK_KEY: block.inner})

    def claim(self, record: Record, block: Block) -> None:
        if self.node is None:
            record.attempt = block.claim(record, None)
        else:
            with self.node.run.owner.lock:
                record.attempt = block.claim(record, operations_of(self.node.run))

    def check(self, value: Any, side: Side) -> ContractError | None:
        """The error to raise, if a broken contract asks for one. Sampling does not change that."""
        try:
            if value is ABSENT:
                return None
            if self.record is not None:
                violations, seen = examine(
                    value, side, self.definition, self.record, self.pipeline, self.span, self._taken
                )
                if side == "input":
                    self._taken = seen
            elif self.definition.raises or self.pipeline.contracts(self.state):
                violations, _ = check_contracts(value, side, self.definition, self.state, self.pipeline)
            else:
                return None
            return self._error_for(violations) if violations else None
        except Exception as error:
            failed("checking a payload", error)
            return None

    def _error_for(self, violations: tuple[Violation, ...]) -> ContractError | None:
        for violation in violations:
            if violation.on_violation == "raise" and violation.sender in ("", self._sender()):
                return ContractError(self.state, violation.side, violation.path, violation.detail)
        return None

    def _sender(self) -> str:
        if self.record is not None and self.record.after:
            return self.record.after
        scope = self._scope
        if scope is None:
            return self.definition.after or names.START
        enclosing = scope.record.name if scope.record is not None and scope.record.role == "step" else ""
        if self.definition.role == "handoff":
            return enclosing or scope.last_state or names.START
        return scope.last_state or enclosing or names.START

    def end(self, error: BaseException | None = None) -> None:
        record, self.record = self.record, None
        # The context refers back to this object, and a task that outlives the step must not keep its input alive.
        self.context, self._taken = _NO_CONTEXT, None
        if self.node is not None and self.node.left:
            return  # The provider shut down, and ended the span.
        end = time_ns()
        try:
            if record is not None:
                record.end, record.ending = end, "error" if record.error_type else "well"
                if error is not None:
                    self._note_error(record, error)
                self._tag(record)
        except Exception as ours:
            failed("ending a step", ours)
        try:
            self.span.end(end)
        except Exception as theirs:
            failed("running the app's span processors", theirs)

    def _note_error(self, record: Record, error: BaseException) -> None:
        record.ending = ending_of(self.pipeline, error)
        if record.ending in ("error", "timeout"):
            record.error_type = type(error).__name__
            record.error_digests = digests_of(error, self.pipeline.digester)
            write_error(self.span, error, self.pipeline.config.capture_content)

    def _tag(self, record: Record) -> None:
        node = self.node
        if node is None or node.run.closed:
            tags, self._branch = tags_alone(self.pipeline, record, node.run if node else None), None
        else:
            tags = _tagger(node).end(node, record)
            node.branch = None
        if tags is None:
            return
        write_tags(self.span, tags, record.end)
        if self._scope is not None and record.role == "step":
            if record.ending == "well":
                self._scope.last_state = record.name
            if self._branch is not None:
                said = tags.attributes
                source = Source(said[names.FROM], said.get(names.FROM_SPAN_ID, ""), said.get(names.BASIS, "order"))
                self._branch.ended(record, source)


_NO_CONTEXT = Context()


def _tagger(node: Node) -> Tagger:
    tagger: Tagger = node.run.owner.processor.tagger
    return tagger


def _pipeline_outside_runs() -> Pipeline:
    processors = all_processors()
    return processors[-1].pipeline if processors else _default_pipeline()


@cache
def _default_pipeline() -> Pipeline:
    return Pipeline(config_or_defaults(None)[0])
