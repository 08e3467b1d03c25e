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
    "loop": Rule("A cycle of states repeats with equal arguments, or past the configured limit.", gates=True),
    "blocked_resend": Rule("A desk refused to repeat an action that is finished, or may be.", gates=True),
    "escalation": Rule("A desk passed an unclear subject or an unknown outcome to a person.", gates=True),
    "probation_hold": Rule("A desk stored a successor's irreversible action as a draft.", gates=True),
}

PAYLOAD_RULES: Final = ("contract", "garbled")
"""Those that make a step's payload `violated`."""
DESK_RULES: Final = ("blocked_resend", "escalation", "probation_hold")
"""Those that a desk writes on its spans. All others are worked out anew by every reader."""
