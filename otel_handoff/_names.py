"""The one catalogue of attributes and metrics. Code, dashboards, alerts and the reference read it."""

from typing import Final, NamedTuple

SCOPE: Final = "otel_handoff"

# Pseudo-states
START: Final = "(start)"
WORKFLOW_STATE: Final = "(workflow)"
UNKNOWN: Final = "(unknown)"
OTHER: Final = "(other)"

# Span and event names
VERDICT_SPAN: Final = "handoff.verdict"
TAKEOVER_SPAN: Final = "handoff.shift.takeover"
SHIFT_FINDING_SPAN: Final = "handoff.shift.finding"
FINDING_EVENT: Final = "handoff.finding"
OUTCOME_EVENT: Final = "gen_ai.evaluation.result"
EVALUATION_LOG_SCOPE: Final = "evaluation-log-record"
"""The scope of the span that stands in for an evaluation that came as a log record."""

ATTRIBUTES: Final[dict[str, str]] = {}
"""Every attribute that the package writes, with its meaning."""


def _attribute(name: str, meaning: str) -> str:
    ATTRIBUTES[name] = meaning
    return name


FROM: Final = _attribute("handoff.from", "A step's predecessor; on a verdict or a failure count, the last success.")
TO: Final = _attribute("handoff.to", "A step's state; on a verdict or a failure count, the first failure.")
BASIS: Final = _attribute("handoff.basis", "The evidence for `handoff.from`: `declared`, `order` or `ambiguous`.")
PROVISIONAL: Final = _attribute(
    "handoff.provisional",
    "True on a decorated step whose predecessor readers work out anew; false where they keep even `(start)`.",
)
FROM_SPAN_ID: Final = _attribute("handoff.from_span_id", "The predecessor's span.")
KIND: Final = _attribute(
    "handoff.kind", "On the package's own spans: `agent`, `tool`, `step`, `run`, `handoff`, `outcome` or `verdict`."
)
WORKFLOW: Final = _attribute("handoff.workflow", "The run's name, else its container's, else `service.name`.")
RUN_ID: Final = _attribute("handoff.run.id", "The trace id, or `TRACE-SPAN` for a further run in one trace.")
RUN_RESULT: Final = _attribute(
    "handoff.run.result", "`ok`, `recovered`, `failed`, `paused`, `cancelled`, `incomplete`."
)
RUN_RESUMED: Final = _attribute("handoff.run.resumed", "True on a run that takes up a paused or broken one.")
SESSION_ID: Final = _attribute("session.id", "The conversation that the run belongs to.")
COUNTED: Final = _attribute("handoff.counted", "True where a processor counts the run, so that `serve` does not.")
SAMPLING_RATIO: Final = _attribute("handoff.sampling_ratio", "The share of traces that the app samples, if under 1.")
CAUSE: Final = _attribute("handoff.cause", "`error`, `timeout`, `bad_input`, `bad_output` or `outcome`.")
ERROR_TYPE: Final = _attribute(
    "handoff.error_type", "What failed: the exception's class, the provider's status, or the rule that fired."
)
ORIGIN: Final = _attribute("handoff.origin", "Where a fault arose: `model`, `tool`, `agent` or `workflow`.")
ENDING: Final = _attribute(
    "handoff.ending", "How a span ended, where its status may not show it: `well`, `error`, `timeout`, `paused`, ..."
)
ERROR_DIGESTS: Final = _attribute("handoff.error.digests", "Keyed digests of an error's message and of its causes'.")
SIDE_EFFECT: Final = _attribute("handoff.side_effect", "True on a step that changes the outside world.")
INPUT_DIGEST: Final = _attribute("handoff.input.digest", "`KEY_ID:HMAC` of a step's arguments.")
PAYLOAD_RESULT: Final = _attribute("handoff.payload.result", "`passed`, `violated` or `unchecked`.")
PAYLOAD_ABSENT: Final = _attribute(
    "handoff.payload.absent", "What a step had no payload for: `input`, `output`, `both`."
)
INPUT_SIZE: Final = _attribute("handoff.input.size", "An input's length from 4,096 up, rounded down to a power of two.")
OUTPUT_SIZE: Final = _attribute("handoff.output.size", "The same for an output; 0 for an empty one.")
PAYLOAD_MARKS: Final = _attribute("handoff.payload.marks", "The kinds of garbling seen in a payload, never the text.")
SIGNS: Final = _attribute("handoff.signs", "What the checks saw in a span's content, as kinds, names and digests.")
SWITCHED_ON: Final = _attribute(
    "handoff.switched_on", "On a scope whose tracing the package switched on: the app's exporters get no content."
)
RAISED: Final = _attribute("handoff.raised", "An exception's class, where a vendor's span has only its message.")
DIALECT: Final = _attribute("handoff.dialect", "The framework of a stripped span, where only its content showed that.")
HINTS: Final = _attribute("handoff.hints", "Names and ids that a dialect read from content, kept for when it is gone.")
OPERATION_ID: Final = _attribute("handoff.operation.id", "What all attempts at one piece of work share.")
ATTEMPT_ID: Final = _attribute("handoff.attempt.id", "One attempt at an operation.")
ATTEMPT_NUMBER: Final = _attribute("handoff.attempt.number", "The attempt's number, from 1.")
RETRY_OF: Final = _attribute("handoff.retry_of", "The attempt id that this attempt retries.")
FALLBACK_OF: Final = _attribute("handoff.fallback_of", "The operation id that this attempt stands in for.")
IDEMPOTENCY_KEY: Final = _attribute("handoff.idempotency_key", "The key under which the callee ignores a repeat.")
RULE: Final = _attribute("handoff.rule", "A finding's rule.")
PATH: Final = _attribute("handoff.path", "Where in a payload a finding lies; undeclared keys are `*`.")
DETAIL: Final = _attribute("handoff.detail", "A finding in words: rules and types, never values.")
SIDE: Final = _attribute("handoff.side", "Whether a payload finding is in the `input` or the `output`.")
SENDER: Final = _attribute("handoff.sender", "On a finding: the predecessor for which the broken contract holds.")
ON_VIOLATION: Final = _attribute("handoff.on_violation", "What a broken contract meant: `fault`, `warn` or `raise`.")
SPAN_IDS: Final = _attribute("handoff.span_ids", "The spans that a finding is about.")
FAILURE_MODE: Final = _attribute("handoff.failure_mode", "An outcome's failure mode.")
OUTCOME_RUN_ID: Final = _attribute("handoff.outcome.run_id", "The closed run that a late outcome is about.")
OUTCOME_SESSION: Final = _attribute("handoff.outcome.session", "The session whose latest turn an outcome is about.")
OUTCOME_RESULT: Final = _attribute("handoff.outcome.result", "`passed`, `failed`, `unknown` or `skipped`.")
RESOLUTION: Final = _attribute("handoff.resolution", "What became of a fault: `healed`, `absorbed` or `unresolved`.")
ATTEMPT_KIND: Final = _attribute("handoff.attempt.kind", "`retry` or `fallback`.")
ATTEMPT_RESULT: Final = _attribute("handoff.attempt.result", "`ok` or `failed`.")
REASON: Final = _attribute("handoff.reason", "Why something was lost or refused.")
DESK: Final = _attribute("handoff.shift.desk", "A desk's name.")
HANDOVER: Final = _attribute("handoff.shift.handover", "How a desk was left: `first`, `clean`, `error` or `lapsed`.")
SHIFT_TOKEN: Final = _attribute("handoff.shift.token", "A takeover's fencing token.")
ITEM_KIND: Final = _attribute("handoff.shift.kind", "What waits for a person: `draft`, `unknown` or `quarantined`.")


class Metric(NamedTuple):
    name: str
    unit: str
    labels: tuple[str, ...]
    meaning: str
    counter: bool = True

    @property
    def prometheus_name(self) -> str:
        """The name after Prometheus's translation of OTLP."""
        unit = "_seconds" if self.unit == "s" else ""
        return prometheus_label(self.name) + unit + ("_total" if self.counter else "")


def prometheus_label(attribute: str) -> str:
    return attribute.replace(".", "_")


RUNS: Final = Metric("handoff.runs", "{run}", (WORKFLOW, RUN_RESULT), "Closed runs.")
TRANSITIONS: Final = Metric(
    "handoff.transitions", "{transition}", (WORKFLOW, FROM, TO), "Every transition: the denominator."
)
FAILURES: Final = Metric(
    "handoff.transition.failures",
    "{failure}",
    (WORKFLOW, FROM, TO, CAUSE, ERROR_TYPE, ORIGIN),
    "The matrix: one per failed run, with its trace as exemplar.",
)
FAULTS: Final = Metric(
    "handoff.transition.faults",
    "{fault}",
    (WORKFLOW, FROM, TO, CAUSE, RESOLUTION, ERROR_TYPE, ORIGIN),
    "Every fault: healed, absorbed or unresolved.",
)
SWALLOWED: Final = Metric(
    "handoff.transition.swallowed", "{error}", (WORKFLOW, FROM, TO), "Errors with the finding `swallowed_error`."
)
PAYLOAD_CHECKS: Final = Metric(
    "handoff.payload.checks", "{check}", (WORKFLOW, TO, PAYLOAD_RESULT), "Steps, by what their payload checks found."
)
RETRIES: Final = Metric(
    "handoff.retries", "{attempt}", (WORKFLOW, TO, ATTEMPT_KIND, ATTEMPT_RESULT), "Retries and fallbacks."
)
OUTCOMES: Final = Metric("handoff.outcomes", "{outcome}", (WORKFLOW, TO, OUTCOME_RESULT), "Behavioural outcomes.")
FINDINGS: Final = Metric("handoff.findings", "{finding}", (WORKFLOW, TO, RULE), "Findings.")
LOST: Final = Metric("handoff.lost", "{loss}", (REASON,), "What the package dropped or failed on.")
REFUSALS: Final = Metric("handoff.refusals", "{request}", (REASON,), "Export requests that `serve` turned away.")
SHIFT_WAITING: Final = Metric(
    "handoff.shift.waiting", "{item}", (DESK, ITEM_KIND), "Items on a desk that wait for a person.", counter=False
)
SHIFT_OLDEST_WAIT: Final = Metric(
    "handoff.shift.oldest_wait", "s", (DESK, ITEM_KIND), "How long the oldest of them has waited.", counter=False
)

COUNTERS: Final = (
    RUNS,
    TRANSITIONS,
    FAILURES,
    FAULTS,
    SWALLOWED,
    PAYLOAD_CHECKS,
    RETRIES,
    OUTCOMES,
    FINDINGS,
    LOST,
    REFUSALS,
)
GAUGES: Final = (SHIFT_WAITING, SHIFT_OLDEST_WAIT)

LOST_REASONS: Final = {
    "internal_error": "The package raised an exception inside the app; it is logged once.",
    "bad_config": "The config could not be used, so the defaults apply.",
    "sdk_changed": "The installed OpenTelemetry lacks a private name that is relied on; the log says what is lost.",
    "bad_argument": "A call into the package had an argument that it could not use.",
    "open_runs": "A run was closed early or not tracked, because too many were open.",
    "run_spans": "A run passed its limit of spans; later ones were counted but not all kept.",
    "span_never_ended": "A span was still open when its run closed.",
    "label_overflow": "A label value past the cap was counted as `(other)`.",
    "tail_buffer": "An unsampled span of a failed run did not fit in the buffer.",
    "export_failed": "Spans could not be delivered to a backend.",
    "write_failed": "Spans could not be written to the trace directory.",
    "content_dropped": "Stripping a span failed, so all that might be content was dropped.",
    "bad_propagation": "An incoming calling state was refused.",
    "rejected_spans": "The receiver could not use a span, or a whole request, which counts as one.",
    "late_spans": "The receiver got a span of a run that it had already counted.",
    "unmatched_outcomes": "The receiver got an outcome that is about no run it knows.",
    "partly_counted": "An app counted its own part of a trace, so the receiver counted none of it.",
}

REFUSAL_REASONS: Final = {
    "full": "Open traces had used up their room.",
    "busy": "Requests came faster than they were read.",
    "shutting_down": "The server was stopping.",
    "too_slow": "The body did not arrive whole and in time.",
    "too_large": "The request was past a limit of size.",
    "unreadable": "The body, its encoding or its path was not OTLP's.",
    "unauthenticated": "The token was missing or wrong.",
    "unknown_host": "The Host header named another server.",
}
