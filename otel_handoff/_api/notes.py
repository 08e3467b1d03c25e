"""`record_handoff` and `record_outcome`, which each write a short span of their own, and `current_run_id`."""

from time import time_ns
from typing import Any, get_args

from opentelemetry import trace
from opentelemetry.context import Context, get_current, get_value

from otel_handoff import _names as names
from otel_handoff._api.definition import bad_argument, define, text
from otel_handoff._api.execution import EXECUTION_KEY, begin
from otel_handoff._api.tracing import tracing
from otel_handoff._engine.records import OnViolation, Outcome, OutcomeResult
from otel_handoff._guard import guarded
from otel_handoff._live.losses import failed, reporting
from otel_handoff._live.open_runs import RUN_KEY, open_span_of, top_of_open_run
from otel_handoff._live.tagger import run_id_of
from otel_handoff._live.zero_code.framework_parents import beneath_framework
from otel_handoff._payloads import ABSENT


def record_handoff(
    target: str,
    payload: Any = ABSENT,
    *,
    accepts: Any = None,
    on_violation: OnViolation | None = None,
    after: str | None = None,
) -> None:
    """Declare the next step and what it is handed.

    Args:
        target: The state that takes over.
        payload: It is checked as the input of the target's next step, and is not exported.
        accepts: A type or JSON Schema for the payload.
        on_violation: `fault` (the default), `warn`, or `raise` for a `ContractError` from this call.
        after: The sender. The default is the current step, else the last one that ended well.
    """
    try:
        execution = begin(define("handoff", target, accepts=accepts, on_violation=on_violation, after=after))
    except guarded() as error:
        failed("recording a handoff", error)
        return
    if execution is not None:
        execution.admit(payload)
        execution.end()


def record_outcome(
    name: str,
    result: OutcomeResult | bool,
    *,
    state: str | None = None,
    failure_mode: str | None = None,
    run_id: str | None = None,
    session: str | None = None,
) -> None:
    """Record whether a run behaved rightly, whatever its spans' statuses say.

    Args:
        name: What was judged, such as `grounded`.
        result: `passed`, `failed`, `unknown` or `skipped`; or True or False for the first two.
        state: The step that it is about. A failed outcome with none lands in `(unknown) -> (unknown)`.
        failure_mode: The kind of failure, in a few words. It is exported.
        run_id: A run other than the current one. If that run has closed, reports revise its verdict, and of the
            counters only `handoff.outcomes` changes.
        session: In place of `run_id`: the outcome is about this session's latest turn that began before now.
    """
    with reporting("recording an outcome"):
        if tracing().tracer is not None:
            _write_outcome(text(name), _result(result), text(state), text(failure_mode), text(run_id), text(session))


def current_run_id() -> str | None:
    """The id of the run that this code is in, to keep for a later `record_outcome`. None outside any span.

    It works in a framework's node or tool, in a decorated function, and under the span of the request around them.
    """
    with reporting("finding the current run"):
        if (node := open_span_of(current := _current_span())) is not None:
            return run_id_of(node.run)
        ids = current.get_span_context()
        return _outlived_run_id() or (trace.format_trace_id(ids.trace_id) if ids.is_valid else None)
    return None


def _current_span() -> trace.Span:
    return trace.get_current_span(beneath_framework(get_current()))


def _outlived_run_id() -> str:
    """The id of the closed run that began the current task, if there is one."""
    enclosing: Any = get_value(EXECUTION_KEY)
    is_closed = enclosing is not None and enclosing.node is not None and enclosing.node.run.closed
    return run_id_of(enclosing.node.run) if is_closed else ""


def _result(given: object) -> OutcomeResult:
    if isinstance(given, bool):
        return "passed" if given else "failed"
    result: Any = text(given).strip().lower()
    if result in get_args(OutcomeResult):
        return result  # type: ignore[no-any-return]
    bad_argument("an outcome's result must be passed, failed, unknown, skipped or a bool; it counts as unknown")
    return "unknown"


def _write_outcome(name: str, result: OutcomeResult, state: str, failure_mode: str, run_id: str, session: str) -> None:
    parent, current = None, _current_span()
    is_in_open_run = open_span_of(current) is not None
    declared: Any = get_value(RUN_KEY)
    if run_id or (is_in_open_run and declared is not None and declared[1] == session and not _outlived_run_id()):
        session = ""  # The latest turn is the current run.
    if not (run_id or session or is_in_open_run):
        run_id = _outlived_run_id()
    if run_id and (top := top_of_open_run(run_id)) is not None:
        parent, run_id = trace.set_span_in_context(top, Context()), ""
    elif not (run_id or session or current.get_span_context().is_valid):
        bad_argument("record_outcome() was called outside any run, so it counts nowhere; pass run_id= or session=")
    definition = define("outcome", name)
    if run_id:
        definition.attributes[names.OUTCOME_RUN_ID] = run_id
    execution = begin(definition, parent)
    if execution is None:
        return
    try:
        event = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.label": result}
        extras = {names.TO: state, names.FAILURE_MODE: failure_mode, names.OUTCOME_RUN_ID: run_id}
        extras[names.OUTCOME_SESSION] = session
        now = time_ns()
        execution.span.add_event(names.OUTCOME_EVENT, event | {k: v for k, v in extras.items() if v}, now)
        if execution.record is not None:
            renamed = (execution.plan.pipeline.state(state) or "") if state else ""
            execution.record.name = ""
            execution.record.outcomes = (Outcome(name, result, now, renamed, failure_mode, run_id, session),)
    finally:
        execution.end()
