"""The page and the matrix's JSON, made again only when something has changed."""

import json
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

from otel_handoff import _names as names
from otel_handoff._reports.plain import counted
from otel_handoff._server.receiver import Receiver

SLOW_SECONDS = 0.25
REST_FACTOR = 4
"""After a slow rendering, the old text stands for so many times as long, so that readers cannot crowd spans out."""


class _Made(NamedTuple):
    state: object
    body: bytes
    stands_until: float


class Pages:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._made: dict[str, _Made] = {}

    def page(self) -> bytes:
        return self._cached("page", lambda notices: self._receiver.board.report().render(self._receiver.read, notices))

    def matrix(self) -> bytes:
        receiver = self._receiver
        return self._cached(
            "json", lambda notices: json.dumps(receiver.board.report().matrix.to_json(receiver.read, notices))
        )

    def _cached(self, name: str, make: Callable[[list[str]], str]) -> bytes:
        receiver, began = self._receiver, perf_counter()
        notices = self._notices()
        state = receiver.board.version, receiver.read.spans, receiver.read.skipped, receiver.read.orphans, notices
        made = self._made.get(name)
        if made is None or (made.state != state and began >= made.stands_until):
            body = make(notices).encode()
            spent = perf_counter() - began
            made = self._made[name] = _Made(state, body, began + (REST_FACTOR * spent if spent > SLOW_SECONDS else 0))
        return made.body

    def _notices(self) -> list[str]:
        receiver = self._receiver
        notices = receiver.sampling.notices()
        if receiver.schedule.restoring_until:
            notices.append("Stored traces are still being read, so the counts are too low.")
        elif waiting := sum(1 for group in receiver.memory.open if group.matters and not group.shown):
            notices.append(f"Not shown yet: {counted(waiting, 'open trace')}.")
        if lost := receiver.counting.lost():
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in sorted(lost.items()))
            notices.append(f"Counted in handoff.lost: {reasons}. The server's log says what to do.")
        if refused := [each for each in receiver.counting.own.series(names.REFUSALS) if each.value]:
            reasons = ", ".join(f"{each.labels[0]} {each.value:,}" for each in sorted(refused))
            notices.append(f"Requests were refused, so senders may have dropped spans: {reasons}.")
        return notices
