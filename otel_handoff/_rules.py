"""The catalogue of rules. The config, the gate, `search`, the dashboards and the reference all read it.

Each rule is reported by one module in `_checks`. A run's findings come in the order of this table.
"""

from typing import Final, Literal, NamedTuple

Level = Literal["fault", "warn", "off"]
"""What breaking a rule gives: a finding and a fault, only a finding, or nothing."""


class Rule(NamedTuple):
    meaning: str
    level: Level = "warn"
    """Unless `[rules]` in the config says otherwise."""
    gates: bool = False
    """Its findings fail `check` unasked. A rule that is added must not, or an upgrade would break builds."""


RULES: Final = {
    "contract": Rule("A payload breaks its contract.", "fault", gates=True),
    "garbled": Rule("Text holds a stringified object.", "fault", gates=True),
    "model_failed": Rule("A model call failed, and no later one in the run worked.", "fault"),
    "error_as_answer": Rule("An error's text became a step's whole answer.", "fault"),
    "swallowed_error": Rule("An error was caught and never healed, and no work came after it."),
    "model_stopped": Rule("A step's last model call ended on length, a content filter or a malformed call.", "fault"),
    "step_limit": Rule("An agent ran out of turns, and gave a stock or forced answer.", "fault"),
    "bad_tool_call": Rule(
        "A model called an unknown tool, gave bad arguments, or asked for a call that never ran.", "fault"
    ),
    "tool_call_as_text": Rule("An answer is wholly a call to a tool or a handoff, which never ran.", "fault"),
    "error_result": Rule("A tool's result is an error, although nothing was raised.", "fault"),
    "empty_answer": Rule("An agent that was handed work gave nothing back.", "fault"),
    "placeholder": Rule("A template's variable was left unfilled in an answer or a prompt.", "fault"),
    "double_encoded": Rule("Text decodes as JSON twice."),
    "lost_context": Rule("The prompt of an agent that was handed work holds nothing of the request."),
    "dropped_handoff": Rule("A second handoff was asked for, and thrown away."),
    "unsourced_id": Rule("A model wrote an id, a code or an email address that it was never given."),
    "invalid_attempt": Rule(
        "A fallback follows no failure, `retry_of` names nothing, or an attempt id is repeated.", gates=True
    ),
    "duplicate_effect": Rule(
        "A side effect ran again after it had succeeded, with no shared idempotency key.", gates=True
    ),
    "possible_duplicate": Rule(
        "The same, but the earlier call timed out, never ended or was still running.", gates=True
    ),
    "unkeyed_retry": Rule(
        "A side effect was retried after an error with no idempotency key, or a changed one.", gates=True
    ),
    "unexpected_transition": Rule("A state handed on to one that is not in its `next`.", gates=True),
    "missing_approval": Rule("A state ran before those in its `requires` had ended well.", gates=True),
    "max_attempts": Rule("An operation took more attempts than its state allows.", gates=True),
    "loop": Rule("A cycle of states repeats with equal arguments or results, or runs into a limit.", gates=True),
    "blocked_resend": Rule("A desk refused to repeat an action that is finished, or may be.", gates=True),
    "escalation": Rule("A desk passed an unclear subject or an unknown outcome to a person.", gates=True),
    "probation_hold": Rule("A desk stored a successor's irreversible action as a draft.", gates=True),
}


class Gap(NamedTuple):
    """Evidence that a run's spans lack, and without which some checks cannot run."""

    checks: str
    remedy: str


GAPS: Final = {
    "content": Gap("every check of content", "switch on the instrumentation's capture of content"),
    "model_calls": Gap("model_stopped, lost_context and unsourced_id", "instrument the model's client too"),
    "prompts": Gap("bad_tool_call, lost_context and unsourced_id", "switch on the capture of the model's messages"),
    "finish_reason": Gap("model_stopped", "use an instrumentation that records the finish reason"),
    "offer": Gap("bad_tool_call against schemas", "use an instrumentation that records the tools' definitions"),
    "history": Gap("unsourced_id", "send the whole history, as text, in each model call"),
    "side_effects": Gap("duplicate side effects", "set side_effect = true on each state that has them"),
}


def is_suspected(rule: str, path: str | None) -> bool:
    """Whether a finding is one of the wider kinds of `loop`. These neither fail `check` unasked nor raise its alert."""
    return rule == "loop" and path is not None


PAYLOAD_RULES: Final = ("contract", "garbled")
"""Those that make a step's payload `violated`."""
DESK_RULES: Final = ("blocked_resend", "escalation", "probation_hold")
"""Those that a desk writes on its spans. All others are worked out anew by every reader."""
