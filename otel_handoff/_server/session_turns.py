"""The latest turns of recent sessions, against which a new turn is held."""

from collections import OrderedDict
from typing import NamedTuple

from otel_handoff._analysis.stages import RUNS
from otel_handoff._checks.across_runs import link_session, needs_session
from otel_handoff._engine.records import Finding, Rules
from otel_handoff._engine.runs import Run
from otel_handoff._server import limits
from otel_handoff._server.live_page.board import Key

_TURN_BYTES = 600
_SHARE_OF_ONE_SESSION = 16


class Changed(NamedTuple):
    """A later turn that had closed first."""

    key: Key
    run: Run
    new_findings: list[Finding]


class Sessions:
    """Applies the rules that reach across turns, each time that a turn closes."""

    def __init__(self, rules: Rules, follow: bool) -> None:
        self._rules = rules
        self._follow = follow
        self._turns: OrderedDict[str, dict[Key, bytes]] = OrderedDict()
        self._bytes = 0

    def link(self, key: Key, run: Run) -> tuple[Run, list[Changed]]:
        """The run in the light of its session, and the other turns that it changes."""
        if run.session is None or not needs_session(run, self._rules, self._follow):
            return run, []
        turns = self._turns.pop(run.session, {})
        self._bytes -= _size(turns)
        before = self._linked(turns)
        turns[key] = RUNS.pack_one(run)
        after = self._linked(turns)
        self._store(run.session, turns)
        changed = [
            Changed(other, now, [finding for finding in now.findings if finding not in before[other].findings])
            for other, now in after.items()
            if other != key and now != before[other]
        ]
        return after[key], changed

    def withdraw(self, key: Key, session: str | None) -> None:
        if (packed := self._turns.get(session or "", {}).pop(key, None)) is not None:
            self._bytes -= len(packed) + _TURN_BYTES
            if not self._turns[session or ""]:
                del self._turns[session or ""]

    def _linked(self, turns: dict[Key, bytes]) -> dict[Key, Run]:
        runs = {key: RUNS.unpack_one(packed) for key, packed in turns.items()}
        link_session(runs.values(), self._rules, follow=self._follow)
        return runs

    def _store(self, session: str, turns: dict[Key, bytes]) -> None:
        room = limits.MAX_SESSION_BYTES // _SHARE_OF_ONE_SESSION
        while len(turns) > limits.MAX_SESSION_RUNS or (len(turns) > 1 and _size(turns) > room):
            del turns[next(iter(turns))]
        self._turns[session] = turns
        self._bytes += _size(turns)
        while self._bytes > limits.MAX_SESSION_BYTES:
            self._bytes -= _size(self._turns.popitem(last=False)[1])


def _size(turns: dict[Key, bytes]) -> int:
    return sum(map(len, turns.values())) + _TURN_BYTES * len(turns)
