"""One execution of a step, a run or a handoff: its span and its record, from start to end. Nothing here raises."""

from functools import cache
from time import time_ns
from typing import Any

from opentelemetry import context as context_api
from opentelemetry import trace
from opentelemetry.context import Context

from otel_handoff import _names as names
from otel_handoff._api.branches import SideBranch, Source, current_branch
from otel_handoff._api.definition import Definition
from otel_handoff._api.errors import ContractError, digests_of, write_error
from otel_handoff._api.switching import pin_variables
from otel_handoff._api.tracing import tracing
from otel_handoff._config import config_or_defaults
from otel_handoff._dialects.base import Payload
from otel_handoff._engine.blame import holds_for
from otel_handoff._engine.records import CheckResult, Record, Role, Side, StepKind, Violation
from otel_handoff._guard import guarded
from otel_handoff._live import tagger
from otel_handoff._live.attempt_scope import ATTEMPT_KEY, AttemptScope
from otel_handoff._live.convert import service_of
from otel_handoff._live.exception_endings import ending_of
from otel_handoff._live.losses import failed
from otel_handoff._live.open_runs import OPEN_SPANS, RUN_KEY, Key, OpenSpan, key_of
from otel_handoff._live.processor import newest_processor
from otel_handoff._live.sdk_patches import set_trusted
from otel_handoff._live.zero_code.framework_parents import beneath_framework
from otel_handoff._payloads import ABSENT, Checked, Contract, survey
from otel_handoff._payloads.models import identity_of
from otel_handoff._pipeline import Pipeline

(_SPAN_KEY,) = trace.set_span_in_context(trace.INVALID_SPAN, Context())
"""The key under which a context holds its span."""
EXECUTION_KEY = context_api.create_key("handoff-execution")
_TOOL_CONTENT = {"input": "gen_ai.tool.call.arguments", "output": "gen_ai.tool.call.result"}


def begin(definition: Definition, parent: Context | None = None) -> "Execution | None":
    """None while no SDK is set up."""
    try:
        current = tracing()
        if (tracer := current.tracer) is None:
            return None
        pin_variables()  # The app's span processors may set one.
        if parent is None:
            parent = beneath_framework(context_api.get_current())
        if current.samples_by_attributes or definition.role != "step":
            span = tracer.start_span(definition.span_name, parent, attributes=definition.attributes)
        else:
            span = tracer.start_span(definition.span_name, parent)
            set_trusted(span, definition.attributes)
        return Execution(span, definition, parent)
    except guarded() as error:
        failed("starting a step", error)
        return None


class Execution:
    def __init__(self, span: Any, definition: Definition, parent: Context) -> None:
        self.record: Record | None = None
        """None for a span that the sampler dropped, and after the end."""
        self._branch: SideBranch | None = None
        self._scope: OpenSpan | None = None
        self._taken: Payload | None = None
        self._has_contracts = False
        self.span = span
        self.definition = definition
        self.state = definition.name
        self.context = Context({**parent, _SPAN_KEY: span, EXECUTION_KEY: self})
        key = key_of(span.get_span_context())
        node = self.node = OPEN_SPANS.get(key)
        pipeline = self.pipeline = _pipeline_outside_runs() if node is None else node.run.owner.pipeline
        config = pipeline.config
        self._max_bytes = config.limits.max_payload_bytes
        self._captures = config.capture_content
        try:
            role = self._apply_config() if config.states or config.handoffs else definition.role
            if node is not None or span.is_recording():
                self._open(role, key, node, parent)
        except guarded() as error:
            failed("starting a step", error)
        except BaseException as interrupt:
            self.end(interrupt)
            raise

    def _apply_config(self) -> Role:
        role = self.definition.role
        if role not in ("step", "handoff"):
            return role
        self.state = self.pipeline.state(self.state) or ""
        self._has_contracts = self.state in self.pipeline.inspector.contracts
        return role if self.state else "other"

    def _open(self, role: Role, key: Key, node: OpenSpan | None, parent: Context) -> None:
        definition = self.definition
        span = self.span if node is None else node.span
        record = self.record = _new_record(span, key, node, role, self.state, definition.step_kind)
        if definition.side_effect:
            record.side_effect = True
        if self.state != definition.name:
            record.alias = definition.name
        if definition.after:
            record.after = self.pipeline.state(definition.after) or ""
        if role == "step":
            if self.state in self.pipeline.rules.states:
                record.side_effect |= self.pipeline.rules.states[self.state].side_effect
            if ATTEMPT_KEY in parent:
                self._join_attempt(record, parent[ATTEMPT_KEY])  # type: ignore[arg-type]
        elif role == "run":
            self._open_run(record, span)

        if node is not None:
            node.record, node.relevant, node.branch = record, role != "other", current_branch()
            scope = node.parent
            if scope is not None and (role == "step" or role == "handoff"):
                scope = self._scope = scope if scope.relevant else tagger.scope_of(node)
                if scope is not None and scope.branch is not node.branch:
                    self._branch = SideBranch(scope, node.branch, record)
        if role != "step" and record.after:
            record.basis = "declared"  # As a reader takes it, even where the branch gave it.
            span.set_attribute(names.FROM, record.after)

    def _open_run(self, record: Record, span: Any) -> None:
        record.session, record.resumed = self.definition.session, self.definition.resumed
        if not record.name:
            record.name = service_of(span.resource)[0] or names.UNKNOWN
            span.set_attribute("gen_ai.workflow.name", record.name)
        self.context = Context({**self.context, RUN_KEY: (record.name, record.session)})

    def _join_attempt(self, record: Record, block: AttemptScope) -> None:
        node = self.node
        if not block.declared.operation_id or (node is not None and tagger.inside_step(node, block)):
            record.attempt = block.key_only(record.side_effect)
        else:
            self.claim(record, block)
        self.context = Context({**self.context, ATTEMPT_KEY: block.inner})

    def claim(self, record: Record, block: AttemptScope) -> None:
        if self.node is None:
            record.attempt = block.claim(record, None)
        else:
            tagger.claim_attempt(self.node, record, block)

    def check_input(self, value: Any, receiver: object = None) -> ContractError | None:
        """Call it once, even with `ABSENT`. Gives the error to raise, if a broken contract asks for one."""
        try:
            record, definition = self.record, self.definition
            violations: tuple[Violation, ...] = ()
            if value is not ABSENT and record is not None:
                by_name, record.checked = definition.by_name, True
                self._taken = Payload(value, by_name=by_name)
                # With no arguments, a poll is no loop, and a method's calls may differ in their object.
                comparable = not by_name or bool(value) or (record.side_effect and not definition.is_method)
                self.pipeline.inspector.see_input(record, self._taken, foreign=False, comparable=comparable)
                if receiver is not None and record.digest and (identity := identity_of(receiver)):
                    record.digest = self.pipeline.digester.of_plain([record.digest, identity])
            if value is not ABSENT and (record is not None or definition.raises or self._has_contracts):
                result, violations = definition.checks.check_input(value, self._max_bytes)
                if result == "unchecked" or violations or self._has_contracts or self._captures:
                    violations = self._settle(value, "input", result, violations)
            if self.node is not None and record is not None and record.role == "step":
                tagger.begin_step(self.node, record)
            return self._to_raise(violations) if violations else None
        except guarded() as error:
            failed("checking a payload", error)
        return None

    def check_output(self, value: Any) -> ContractError | None:
        try:
            record, definition = self.record, self.definition
            if record is not None:
                inspector = self.pipeline.inspector
                record.checked = record.checked or not (record.has_input or record.has_output)
                inspector.fail_if_shown(
                    record, inspector.see_output(record, Payload(value), self._taken, foreign=False)
                )
            elif not (definition.raises or self._has_contracts):
                return None
            result, violations = definition.checks.check_output(value, self._max_bytes)
            if result == "unchecked" or violations or self._has_contracts or self._captures:
                return self._to_raise(self._settle(value, "output", result, violations))
        except guarded() as error:
            failed("checking a payload", error)
        return None

    def _settle(
        self, value: Any, side: Side, result: CheckResult | None, violations: tuple[Violation, ...]
    ) -> tuple[Violation, ...]:
        """Adds the config's contracts to what the step's own gave, and notes all on the record."""

        def check(contract: Contract) -> Checked:
            if side == "input":
                return self.definition.checks.check_arguments(contract, value, self._max_bytes)
            return contract.check(value, self._max_bytes)

        complete, more = self.pipeline.inspector.apply_contracts(self.state, side, check)
        violations += more
        if (record := self.record) is not None:
            record.violations += violations
            record.checked &= complete and result != "unchecked"
            if self._captures:
                self._capture(value, side)
        return violations

    def _capture(self, value: Any, side: Side) -> None:
        seen = survey(value, self._max_bytes)
        if not seen.cut and self.definition.kind == "tool":
            self.span.set_attribute(_TOOL_CONTENT[side], seen.json().decode())
        elif not seen.cut:
            self.span.set_attributes({f"{side}.value": seen.json().decode(), f"{side}.mime_type": "application/json"})

    def _to_raise(self, violations: tuple[Violation, ...]) -> ContractError | None:
        """Sampling does not change this, but a span that nothing tracks has a sender only if it declares one."""
        raising = [violation for violation in violations if violation.on_violation == "raise"]
        if not raising or self.pipeline.rules.level("contract", self.state) != "fault":
            return None
        sender = tagger.sender(self.node, self.record) if self.node and self.record else self.definition.after
        for violation in raising:
            if holds_for(violation, self.state, sender or names.UNKNOWN):
                return ContractError(self.state, violation.side, violation.path, violation.detail)
        return None

    def end(self, error: BaseException | None = None) -> None:
        record, self.record = self.record, None
        # The context refers back to this object, and a task that outlives the step must not keep its input alive.
        self.context, self._taken = _NO_CONTEXT, None
        if self.node is not None and self.node.left:
            return  # The provider shut down, and ended the span.
        end = time_ns()
        try:
            pin_variables()
            if record is not None:
                record.end, record.ending = end, "error" if record.error_type else "well"
                if error is not None:
                    self._note_error(record, error)
                self._tag(record)
        except guarded() as ours:
            failed("ending a step", ours)
        finally:
            try:
                self.span.end(end)
            except guarded() as theirs:
                failed("running the app's span processors", theirs)

    def _note_error(self, record: Record, error: BaseException) -> None:
        record.ending = ending_of(self.pipeline, error)
        if record.ending in ("error", "timeout"):
            record.error_type = type(error).__name__
            record.error_digests = digests_of(error, self.pipeline.digester)
            write_error(self.span, error, self._captures)

    def _tag(self, record: Record) -> None:
        node = self.node
        if node is None or node.run.closed:
            tags, self._branch = tagger.tags_alone(self.pipeline, record, node.run if node else None), None
        else:
            tags, node.branch = tagger.end_span(node, record), None
        if tags is None:
            return
        tagger.write_tags(self.span, tags, record.end)
        if self._branch is not None and self._scope is not None and record.role == "step":
            said = tags.attributes
            source = Source(said[names.FROM], said.get(names.FROM_SPAN_ID, ""), said.get(names.BASIS, "order"))
            self._branch.ended(record, source)
            if record.after == names.START and not getattr(self._scope.run.top.parent, "is_remote", False):
                self.span.set_attribute(names.PROVISIONAL, False)


_NO_CONTEXT = Context()


def _new_record(span: Any, key: Key, node: OpenSpan | None, role: Role, state: str, kind: StepKind) -> Record:
    parent_id, entry = "", False
    if node is not None and node.parent is not None and (above := node.parent.record) is not None:
        trace_id, parent_id, service, version = above.trace_id, above.span_id, above.service, above.version
    else:
        trace_id = key[0].to_bytes(16).hex()
        service, version = ("", "") if node is None else service_of(span.resource)
        if (parent := getattr(span, "parent", None)) is not None:
            parent_id, entry = parent.span_id.to_bytes(8).hex(), parent.is_remote
    span_id, start = key[1].to_bytes(8).hex(), time_ns() if node is None else node.start
    return Record(trace_id, span_id, parent_id, start, 0, role, state, "", kind, "open", service, version, entry)


def _pipeline_outside_runs() -> Pipeline:
    processor = newest_processor()
    return _default_pipeline() if processor is None else processor.pipeline


@cache
def _default_pipeline() -> Pipeline:
    return Pipeline(config_or_defaults(None)[0])
