"""Calls between agents over A2A, as the OpenTelemetry plugin of its SDK records them.

The client's span and the server's both have the name on the called agent's card, so they are one step.
"""

from otel_handoff._dialects.base import Dialect, as_step, text
from otel_handoff._engine.records import Ending, Record
from otel_handoff._span import Span

METHOD = "a2a.method.name"
_TASK_STATE = "a2a.task.state"
_SENDING = frozenset({"SendMessage", "SendStreamingMessage", "message/send", "message/stream"})
_ENDINGS: dict[str, Ending] = {"input_required": "paused", "auth_required": "paused", "canceled": "cancelled"}


def identify(span: Span, record: Record) -> None:
    attributes = span.attributes
    if text(attributes, METHOD) not in _SENDING:
        return
    as_step(record, "agent", text(attributes, "gen_ai.agent.name", "server.address"))
    # A task's failure is an answer like any other, so no status shows it.
    state = text(attributes, _TASK_STATE).lower().replace("-", "_").removeprefix("task_state_")
    if state in ("failed", "rejected"):
        record.fail(f"task_{state}")
    elif record.ending == "well":
        record.ending = _ENDINGS.get(state, "well")


DIALECT = Dialect(name="a2a", markers=(METHOD,), identify=identify, safe_keys=(METHOD, _TASK_STATE, "a2a.task.id"))
