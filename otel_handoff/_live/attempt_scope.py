"""Numbers and links the attempts at an operation, whether the retry loop is inside an attempt block or around it."""

from msgspec import Struct
from opentelemetry import context

from otel_handoff._engine.records import Attempt, Record

ATTEMPT_KEY = context.create_key("handoff-attempt")
MAX_OPERATIONS = 10_000
"""Remembered in one run. Past that the oldest is forgotten, and its next attempt is numbered 1."""
MAX_STATES_IN_ATTEMPT = 200


class Operation(Struct):
    latest: Attempt | None = None
    span_id: str = ""
    """The first span of the latest attempt."""


class AttemptScope:
    """One `with attempt(...)`."""

    in_use = False
    """Until the app has made one, no span need look for one."""

    __slots__ = ("_current", "_operations", "_steps", "declared", "inner")

    def __init__(self, declared: Attempt) -> None:
        AttemptScope.in_use = True
        self.declared = declared
        self.inner = AttemptScope(Attempt(idempotency_key=declared.idempotency_key)) if declared.operation_id else self
        """For steps inside its steps. They are no attempts of their own, but its key covers their side effects."""
        self._operations: dict[str, Operation] = {}
        self._current: Attempt | None = None
        self._steps: dict[str, Record] = {}

    @property
    def used(self) -> bool:
        return self._current is not None

    def ended_well(self, state: str) -> bool:
        return state in self._steps and self._steps[state].ending == "well"

    def key_only(self, side_effect: bool) -> Attempt | None:
        return self.inner.declared if side_effect and self.declared.idempotency_key else None

    def claim(self, step: Record, operations: dict[str, Operation] | None) -> Attempt:
        """The identity of a step that begins in this block. A state that runs again begins the next attempt."""
        if self._current is None or step.name in self._steps:
            self._current = self._next(step, self._operations if operations is None else operations)
            self._steps = {}
        if len(self._steps) < MAX_STATES_IN_ATTEMPT:
            self._steps[step.name] = step
        return self._current

    def _next(self, step: Record, operations: dict[str, Operation]) -> Attempt:
        declared = self.declared
        operation = operations.get(declared.operation_id)
        if operation is None:
            if len(operations) >= MAX_OPERATIONS:
                del operations[next(iter(operations))]
            operation = operations[declared.operation_id] = Operation()
        latest = operation.latest or Attempt()
        # What the caller declared names the block's first attempt only.
        given = declared if self._current is None else Attempt()
        # Attempts made inside one step's body have no span each, so they cannot name one another.
        retry_of = latest.attempt_id if operation.span_id != step.span_id else ""
        operation.span_id = step.span_id
        operation.latest = Attempt(
            operation_id=declared.operation_id,
            attempt_id=given.attempt_id or step.span_id,
            number=given.number or latest.number + 1,
            retry_of=given.retry_of or retry_of,
            fallback_of=declared.fallback_of,
            idempotency_key=declared.idempotency_key,
        )
        return operation.latest
