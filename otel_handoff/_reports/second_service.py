"""Notices where one failure may read as two failed runs.

That happens when a call to a second service begins a new trace, or a second tracer gives a model call one of its own.
"""

from otel_handoff._engine.runs import Run
from otel_handoff._reports.plain import counted

MAX_FAILED_RUNS = 10_000

_LONE_CALL = "a run with no step"


class Echoes:
    """The times and services of the first failed runs. It joins none of them: a time is no proof."""

    def __init__(self) -> None:
        self._failed: list[tuple[int, int, str]] = []

    def add(self, run: Run) -> None:
        if run.result == "failed" and run.end and len(self._failed) < MAX_FAILED_RUNS:
            self._failed.append((run.start, -run.end, run.service if run.steps else _LONE_CALL))

    def notices(self) -> list[str]:
        """One sentence, if a failed run lies wholly within a failed run of another service, or has no step."""
        latest_end: dict[str, int] = {}
        count, pair = 0, ""
        for start, minus_end, service in sorted(self._failed):
            latest_end = {other: end for other, end in latest_end.items() if end >= start}
            outer = next((other for other, end in latest_end.items() if other != service and end >= -minus_end), None)
            if outer is not None:
                count, pair = count + 1, pair or f"{service} within {outer}"
            latest_end[service] = max(-minus_end, latest_end.get(service, 0))
        if not count:
            return []
        return [
            f"{counted(count, 'failed run')} took place within another failed run ({pair}). If one called the other, "
            "one failure counts twice: pass the trace on with the call, as `propagate = true` does from a tool."
        ]
