"""One call of `once`: whether the action may run, and what became of it. Every method blocks."""

import inspect
import json
import uuid
from concurrent.futures import Future
from typing import Any, Literal

import sqlalchemy as sa

from otel_handoff._guard import guarded
from otel_handoff.shift import _values
from otel_handoff.shift._errors import (
    DeskUnavailable,
    KeyConflict,
    LeaseLost,
    NeedsApproval,
    OutcomeUnknown,
    Quarantined,
    Rejected,
)
from otel_handoff.shift._escalations import Escalations
from otel_handoff.shift._intent import Intent
from otel_handoff.shift._lease import Fenced, Lease, Outcome, log
from otel_handoff.shift._reading import action_is, find_action, open_quarantine
from otel_handoff.shift._records import State
from otel_handoff.shift._schema import actions
from otel_handoff.shift._telemetry import current_span

Next = Literal["act", "check", "return"]


class Call:
    """The caller has the key to itself within this process, so an action that is found `running` is not."""

    def __init__(self, lease: Lease, escalations: Escalations, intent: Intent) -> None:
        self.intent = intent
        self.result: Any = None
        self._lease = lease
        self._escalations = escalations
        self._attempt = uuid.uuid4().hex
        self._row: sa.Row[Any] | None = None
        self._quarantine: sa.Row[Any] | None = None
        self._since = 0.0

    def begin(self) -> Next:
        """Records the intent, or raises the reason why the action may not run."""
        state = self._decide(None)
        if state == "unknown" and self.intent.exists:
            return "check"
        return self._follow(state)

    def checked(self, found: Any) -> Next:
        """Goes on from what the `exists` check returned."""
        if _is_unfinished(found):
            _discard(found)
            raise self.unknown() from TypeError("exists= returned an awaitable or a generator, not an answer.")
        try:
            happened = bool(found)
        except guarded() as error:
            raise self.unknown() from error
        result = self._encode(None if found is True else found) if happened else None
        return self._follow(self._decide(Outcome(self.intent.key, "", "done" if happened else "failed", result)))

    def last_look(self) -> None:
        try:
            self._lease.check()
        except BaseException:
            self.withdraw()
            raise

    def withdraw(self, state: State = "failed") -> None:
        """Ends an attempt that has no outcome yet: by default, one that is known not to have begun. Does not block."""
        if self._attempt in self._lease.under_way:
            self._lease.remember(Outcome(self.intent.key, self._attempt, state))

    def run(self) -> Any:
        """Calls the action. Its result may still have to be awaited."""
        self.last_look()
        try:
            return self.intent.act()
        except BaseException as error:
            self.raised(error)
            raise

    def returned(self, result: Any, awaited: bool = False) -> None:
        if not awaited and _is_unfinished(result):
            self._save("failed" if _discard(result) else "unknown", remark="not awaited")
            raise TypeError(
                f"{self.intent.name}() returned a {type(result).__name__}, so its work is not done. "
                "Give once() the async function itself, or take the desk with `async with`."
            )
        try:
            self._save("done", result=self._encode(result))
        except LeaseLost as error:
            raise LeaseLost(
                f"{error} Action {self.intent.key!r} ran, but its outcome stays unknown to the desk.",
                key=self.intent.key,
            ) from None

    def raised(self, error: BaseException) -> None:
        """A server may fail after it has acted, so only the caller can say which errors mean that nothing happened."""
        state: State = "failed" if isinstance(error, self.intent.not_done) else "unknown"
        try:
            self._save(state, remark=type(error).__name__)
        except LeaseLost:
            log.warning("Action %r raised after the lease was lost, so its outcome stays unknown.", self.intent.key)

    def unknown(self) -> OutcomeUnknown:
        key, subject = self.intent.key, self.intent.subject or None
        self._escalations.blocked_resend("an action whose outcome is unknown was not repeated")
        self._escalations.escalate("unknown", key, subject, "the action may or may not have happened", self._since)
        message = f"Action {key!r} may or may not have happened. An exists= check or a person must settle it."
        return OutcomeUnknown(message, key=key, subject=subject)

    def _decide(self, found: Outcome | None) -> State:
        try:
            with self._lease.write() as fenced:
                self._row = find_action(fenced.connection, self._lease.desk, self.intent.key)
                return self._advance(fenced, found)
        except BaseException:
            self.withdraw()  # the commit may have gone through all the same
            raise

    def _advance(self, fenced: Fenced, found: Outcome | None) -> State:
        """Moves the action on as far as it may go. A hold is a state to commit, so it is raised only afterwards."""
        intent, row = self.intent, self._row
        state: State | None = row.state if row else None
        # The answer to a quarantine often changes the action, and nobody has relied on the old one.
        if row and state != "held" and (difference := intent.differs_from(row)):
            raise KeyConflict(f"Key {intent.key!r} is in use {difference}.", key=intent.key)

        if row and state in ("done", "rejected"):
            self._take(row.result if state == "done" else "null")
            return state
        if found and found.state == "done":
            self._take(found.result)
            return self._put(fenced, "done", result=found.result, remark=None)
        if state in ("running", "unknown"):
            if found is None:
                return self._put(fenced, "unknown")
            state = "failed"

        for subject in dict.fromkeys((intent.subject, row.subject if row else "")):
            self._quarantine = open_quarantine(fenced.connection, self._lease.desk, subject) if subject else None
            if self._quarantine:
                self._put(fenced, state or "held")
                return "held"
        if state == "draft" or (intent.irreversible and fenced.on_probation and not (row and row.approved)):
            return self._put(fenced, "draft")
        self._lease.under_way.add(self._attempt)
        return self._put(fenced, "running", attempt=self._attempt, span=current_span(), remark=None)

    def _put(self, fenced: Fenced, state: State, **values: Any) -> State:
        intent, row, desk = self.intent, self._row, self._lease.desk
        self._since = row.since if row and row.state == state else fenced.now
        values.update(state=state, since=self._since)
        # What a person may be reading, or has approved, stays as it is.
        if row is None or (state in ("draft", "running") and row.state != "draft" and not row.approved):
            values.update(name=intent.name, arguments=intent.arguments, call_digest=intent.call_digest)
            values.update(subject=intent.subject or (row.subject if row else ""))
        if row is None or state == "running":
            values.update(author=self._lease.holder)
        if row is None:
            fenced.connection.execute(sa.insert(actions).values(desk=desk, key=intent.key, approved=False, **values))
        else:
            fenced.connection.execute(sa.update(actions).where(action_is(desk, intent.key)).values(**values))
        return state

    def _follow(self, state: State) -> Next:
        key, subject = self.intent.key, self.intent.subject or None
        if state == "running":
            return "act"
        if state == "done":
            self._escalations.blocked_resend("a finished action was not repeated")
            return "return"
        if state == "unknown":
            raise self.unknown()
        if state == "rejected":
            raise Rejected(f"A person has rejected action {key!r}.", key=key, subject=subject)
        if unclear := self._quarantine:
            self._escalations.escalate("quarantined", key, unclear.subject, unclear.reason, unclear.since)
            message = f"The subject of action {key!r} is quarantined until a person resolves it."
            raise Quarantined(message, key=key, subject=unclear.subject)
        self._escalations.escalate("draft", key, subject, "an irreversible action was held on probation", self._since)
        raise NeedsApproval(
            f"Action {key!r} is stored as a draft until a person approves it.", key=key, subject=subject
        )

    def _take(self, stored: str | None) -> None:
        if stored is None:
            log.warning("The result of action %r could not be stored, so once() returns None.", self.intent.key)
        self.result = json.loads(stored or "null")

    def _encode(self, result: Any) -> str | None:
        try:
            return _values.to_json(result)
        except guarded():  # the action has happened, and must be recorded whatever it returned
            return None

    def _save(self, state: State, result: str | None = None, remark: str | None = None) -> None:
        self._lease.remember(Outcome(self.intent.key, self._attempt, state, result, remark))
        try:
            self._lease.renew()
        except DeskUnavailable as error:
            log.warning("The outcome of action %r will be saved when the database is back. %s", self.intent.key, error)


def _is_unfinished(value: object) -> bool:
    lazy = inspect.isawaitable(value) or inspect.isgenerator(value) or inspect.isasyncgen(value)
    return lazy or isinstance(value, Future)


def _discard(value: object) -> bool:
    """Closes a coroutine that has not started, and says whether it was one."""
    if inspect.iscoroutine(value) and inspect.getcoroutinestate(value) == inspect.CORO_CREATED:
        value.close()
        return True
    return False
