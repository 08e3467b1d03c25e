"""A desk: one job, which one agent instance after another holds."""

import functools
from collections.abc import Callable

from opentelemetry.trace import TracerProvider

from otel_handoff.shift import _gauges, _values
from otel_handoff.shift._database import Database
from otel_handoff.shift._decisions import deciding
from otel_handoff.shift._escalations import Escalations
from otel_handoff.shift._lease import MIN_LEASE_SECONDS, Lease
from otel_handoff.shift._reading import read_status
from otel_handoff.shift._records import Escalation, Status
from otel_handoff.shift._takeover import Takeover
from otel_handoff.shift._telemetry import Telemetry


class Desk:
    """A named desk in a SQLite or PostgreSQL database. It connects on first use; the first takeover creates it.

    `on_escalation` hears of every item that begins to wait for a person.
    `tracer_provider` defaults to the global one.
    """

    def __init__(
        self,
        name: str,
        url: str,
        *,
        on_escalation: Callable[[Escalation], object] | None = None,
        tracer_provider: TracerProvider | None = None,
    ) -> None:
        if on_escalation is not None and not callable(on_escalation):
            raise TypeError("on_escalation= takes a function.")
        self.name = _values.name("desk's name", name)
        self._database = Database(url)
        self._on_escalation = on_escalation
        self._telemetry = Telemetry(self.name, tracer_provider)
        _gauges.watch(self._database, self.name)

    def __repr__(self) -> str:
        return f"Desk({self.name!r}, url={str(self._database)!r})"

    def take_over(self, holder: str, *, lease: float = 30, probation: float = 0, wait: float = 0) -> Takeover:
        """Holds the desk for the length of a `with` or `async with` block. Times are in seconds.

        If this process dies, the desk is free after `lease`. If the desk has had a holder before, irreversible
        actions need approval for `probation`. If it has one now, `LeaseHeld` is raised after `wait`.
        """
        holder = _values.name("holder's name", holder)
        lease = _values.number("lease", lease, MIN_LEASE_SECONDS)
        return Takeover(
            functools.partial(Lease, self._database, self.name, holder, lease),
            _values.number("probation", probation, 0),
            _values.number("wait", wait, 0, float("inf")),
            self._telemetry,
            Escalations(self.name, self._telemetry, self._on_escalation),
        )

    def status(self) -> Status:
        """Who holds the desk, and its note as it is now."""
        return read_status(self._database, self.name)

    def approve(self, key: str, *, by: str | None = None) -> None:
        """Lets a held action run, with the arguments that were stored, the next time a holder calls `once` for it."""
        with deciding(self._database, self.name, by) as decision:
            decision.approve(key)

    def reject(self, key: str, reason: str = "", *, by: str | None = None) -> None:
        """Stops an action that has not happened from ever running under its key."""
        with deciding(self._database, self.name, by) as decision:
            decision.reject(key, reason)

    def resolve(
        self, item: str, answer: str = "", *, happened: bool | None = None, result: object = None, by: str | None = None
    ) -> None:
        """Lifts the quarantine of a subject; or, given `happened`, settles the action with that key."""
        if happened is not None and not isinstance(happened, bool):
            raise TypeError("happened= takes True or False.")
        if result is not None and not happened:
            raise TypeError("result= goes with happened=True.")
        with deciding(self._database, self.name, by) as decision:
            if happened is None:
                decision.answer(item, answer)
            else:
                decision.settle(item, happened, result, answer)

    def end_probation(self) -> None:
        """Ends the window early, which no takeover can. Drafts that exist still need their decision."""
        with deciding(self._database, self.name, None) as decision:
            decision.end_probation()
