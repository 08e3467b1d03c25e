"""One execution of a step, a run or a handoff: its span and its record, from start to end. Only a contract raises."""

from functools import cache
from time import time_ns
from typing import Any

from msgspec import structs
from opentelemetry import context as context_api
from opentelemetry import trace
from opentelemetry.context import Context

from otel_handoff import _names as names
from otel_handoff._api.branches import Predecessor, SideBranch, current_branch
from otel_handoff._api.definition import Definition, StepPlan
from otel_handoff._api.errors import ContractError, digests_of, write_error
from otel_handoff._api.switching import pin_variables
from otel_handoff._api.tracing import tracing
from otel_handoff._config import config_or_defaults
from otel_handoff._engine.blame import holds_for
from otel_handoff._engine.records import CheckResult, Record, Side, Violation
from otel_handoff._guard import guarded
from otel_handoff._live import tagger
from otel_handoff._live.attempt_scope import ATTEMPT_KEY, AttemptScope
from otel_handoff._live.convert import service_of, span_hex, trace_hex
from otel_handoff._live.exception_endings import ending_of
from otel_handoff._live.losses import failed
from otel_handoff._live.open_runs import OPEN_SPANS, RUN_KEY, OpenSpan, key_of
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
    """Call `admit` once, `check_output` if there is an output, and then `end`."""

    __slots__ = ("_branch", "_taken", "context", "definition", "node", "plan", "record", "span")

    def __init__(self, span: Any, definition: Definition, parent: Context) -> None:
        self.record: Record | None = None
        """None for a span that the sampler dropped, and after the end."""
        self._branch: SideBranch | None = None
        self._taken: Any = None
        self.span = span
        self.definition = definition
        self.context = Context({**parent, _SPAN_KEY: span, EXECUTION_KEY: self})
        node = self.node = OPEN_SPANS.get(key_of(span.get_span_context()))
        pipeline = _pipeline_outside_runs() if node is None else node.run.owner.pipeline
        plan = definition.plan
        self.plan = plan if plan is not None and plan.pipeline is pipeline else definition.make_plan(pipeline)
        try:
            if node is not None or span.is_recording():
                self._open(node, parent)
        except guarded() as error:
            failed("starting a step", error)
        except BaseException as interrupt:
            self.end(interrupt)
            raise

    def _open(self, node: OpenSpan | None, parent: Context) -> None:
        record = self.record = _new_record(self.span, node, self.plan)
        role = record.role
        if role == "step":
            if ATTEMPT_KEY in parent:
                self._join_attempt(record, parent[ATTEMPT_KEY])  # type: ignore[arg-type]
        elif role == "run":
            self._open_run(record, self.span if node is None else node.span)

        if node is not None:
            node.record, node.relevant, node.branch = record, role != "other", current_branch()
            scope = node.parent
            if scope is not None and (role == "step" or role == "handoff"):
                if not scope.relevant:
                    scope = tagger.scope_of(node)
                if scope is not None and scope.branch is not node.branch:
                    self._branch = SideBranch(scope, node.branch, record)
        if record.after and role != "step":
            record.basis = "declared"  # As a reader takes it, even where the branch gave it.
            self.span.set_attribute(names.FROM, record.after)

    def _open_run(self, record: Record, span: Any) -> None:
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

    def admit(self, value: Any, receiver: object = None) -> None:
        """Checks the input, which may be `ABSENT`. If that raises, for a contract or a time limit, the step ends."""
        try:
            try:
                record, plan, definition = self.record, self.plan, self.definition
                violations: tuple[Violation, ...] = ()
                if value is not ABSENT and (record is not None or plan.can_raise):
                    if record is not None:
                        self._taken = value
                        # With no arguments, a poll is no loop, and a method's calls may differ in their object.
                        bare = definition.by_name and not value and (definition.is_method or not record.side_effect)
                        plan.pipeline.inspector.see_input(record, value, definition.by_name, not bare)
                        if receiver is not None and record.digest and (identity := identity_of(receiver)):
                            record.digest = plan.pipeline.digester.of_plain([record.digest, identity])
                    result, violations = definition.checks.check_input(value, plan.max_bytes)
                    if violations or result == "unchecked" or plan.has_more_to_do:
                        violations = self._settle(value, "input", result, violations)
                if self.node is not None and record is not None and record.role == "step":
                    tagger.begin_step(self.node, record)
                broken = self._to_raise(violations) if violations else None
            except guarded() as error:
                failed("checking a payload", error)
                return
            if broken is not None:
                raise broken
        except BaseException as error:
            self.end(error)
            raise

    def check_output(self, value: Any) -> None:
        """Raises `ContractError`, if a broken contract asks for that."""
        try:
            record, plan = self.record, self.plan
            if record is not None:
                plan.pipeline.inspector.see_output(record, value, self._taken)
            elif not plan.can_raise:
                return
            result, violations = self.definition.checks.check_output(value, plan.max_bytes)
            if not (violations or result == "unchecked" or plan.has_more_to_do):
                return
            broken = self._to_raise(self._settle(value, "output", result, violations))
        except guarded() as error:
            failed("checking a payload", error)
            return
        if broken is not None:
            raise broken

    def _settle(
        self, value: Any, side: Side, result: CheckResult | None, violations: tuple[Violation, ...]
    ) -> tuple[Violation, ...]:
        """Adds the config's contracts to what the step's own gave, and notes all on the record."""
        plan = self.plan

        def check(contract: Contract) -> Checked:
            if side == "input":
                return self.definition.checks.check_arguments(contract, value, plan.max_bytes)
            return contract.check(value, plan.max_bytes)

        complete, more = plan.pipeline.inspector.apply_contracts(plan.record.name, side, check)
        violations += more
        if (record := self.record) is not None:
            record.violations += violations
            record.checked &= complete and result != "unchecked"
            if plan.pipeline.config.capture_content:
                self._capture(value, side)
        return violations

    def _capture(self, value: Any, side: Side) -> None:
        seen = survey(value, self.plan.max_bytes)
        if not seen.cut and self.definition.kind == "tool":
            self.span.set_attribute(_TOOL_CONTENT[side], seen.json().decode())
        elif not seen.cut:
            self.span.set_attributes({f"{side}.value": seen.json().decode(), f"{side}.mime_type": "application/json"})

    def _to_raise(self, violations: tuple[Violation, ...]) -> ContractError | None:
        """Sampling does not change this, but a span that nothing tracks has a sender only if it declares one."""
        state, rules = self.plan.record.name, self.plan.pipeline.rules
        raising = [violation for violation in violations if violation.on_violation == "raise"]
        if not raising or rules.level("contract", state) != "fault":
            return None
        sender = tagger.sender(self.node, self.record) if self.node and self.record else self.definition.after
        for violation in raising:
            if holds_for(violation, state, sender or names.UNKNOWN):
                return ContractError(state, violation.side, violation.path, violation.detail)
        return None

    def end(self, error: BaseException | None = None) -> None:
        """Gives the record to the run's tracker, tags the span and ends it."""
        record, node = self.record, self.node
        # The context refers back to this object, and a task that outlives the step must not keep its input alive.
        self.record, self.context, self._taken = None, _NO_CONTEXT, None
        if node is not None and node.left:
            return  # The provider shut down, and ended the span.
        end = time_ns()
        try:
            pin_variables()
            if record is None:
                return
            record.end, record.ending = end, "error" if record.error_type else "well"
            if error is not None:
                self._note_error(record, error)
            if node is None or node.run.closed:
                tags, self._branch = tagger.tags_alone(self.plan.pipeline, record, node.run if node else None), None
            else:
                tags, node.branch = tagger.end_span(node, record), None
            if tags is not None:
                tagger.write_tags(self.span, tags, end)
                if self._branch is not None and record.role == "step":
                    self._end_branch(self._branch, record, tags.attributes)
        except guarded() as ours:
            failed("ending a step", ours)
        finally:
            try:
                self.span.end(end)
            except guarded() as theirs:
                failed("running the app's span processors", theirs)

    def _note_error(self, record: Record, error: BaseException) -> None:
        pipeline = self.plan.pipeline
        record.ending = ending_of(pipeline, error)
        record.closed_early = isinstance(error, GeneratorExit)
        if record.ending in ("error", "timeout"):
            record.error_type = type(error).__name__
            record.error_digests = digests_of(error, pipeline.digester)
            write_error(self.span, error, pipeline.config.capture_content)

    def _end_branch(self, branch: SideBranch, record: Record, tags: dict[str, Any]) -> None:
        branch.ended(
            record, Predecessor(tags[names.FROM], tags.get(names.FROM_SPAN_ID, ""), tags.get(names.BASIS, "order"))
        )
        if record.after == names.START and not getattr(branch.scope.run.top.parent, "is_remote", False):
            self.span.set_attribute(names.PROVISIONAL, False)


_NO_CONTEXT = Context()


def _new_record(span: Any, node: OpenSpan | None, plan: StepPlan) -> Record:
    record = structs.replace(plan.record)
    if node is None:
        key, record.start = key_of(span.get_span_context()), time_ns()
    else:
        key, record.start, span = node.key, node.start, node.span
    record.span_id = span_hex(key[1])
    if node is not None and node.parent is not None and (above := node.parent.record) is not None:
        record.trace_id, record.parent_id = above.trace_id, above.span_id
        record.service, record.version = above.service, above.version
        return record
    record.trace_id = trace_hex(key[0])
    if node is not None:
        record.service, record.version = service_of(span.resource)
    if (parent := getattr(span, "parent", None)) is not None:
        record.parent_id, record.entry = span_hex(parent.span_id), parent.is_remote
    return record


def _pipeline_outside_runs() -> Pipeline:
    processor = newest_processor()
    return _default_pipeline() if processor is None else processor.pipeline


@cache
def _default_pipeline() -> Pipeline:
    return Pipeline(config_or_defaults(None)[0])
