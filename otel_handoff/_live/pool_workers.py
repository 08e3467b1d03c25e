"""`with multiprocessing.Pool()` ends its workers by a signal, so a worker exports each run before its task returns."""

import sys
from collections.abc import Callable
from time import monotonic

POOL_WAIT_SECONDS = 1.0
"""How long a task waits for its run to be exported."""
_REST_SECONDS = 60.0


class PoolExport:
    """Flushes after a run's close, in a pool's worker only. A backend that is late is left alone for a minute."""

    def __init__(self) -> None:
        self.is_due = False
        self._resting_until = 0.0

    def note_run(self, _: object) -> None:
        self.is_due = _in_pool_worker() and monotonic() >= self._resting_until

    def flush(self, force_flush: Callable[[int], bool]) -> None:
        self.is_due = False
        if not force_flush(int(POOL_WAIT_SECONDS * 1000)):
            self._resting_until = monotonic() + _REST_SECONDS


def may_be_killed() -> bool:
    """Whether this is a daemonic process, which its parent ends by a signal."""
    processes = sys.modules.get("multiprocessing.process")
    return processes is not None and bool(processes.current_process().daemon)


def _in_pool_worker() -> bool:
    """Servers' and Celery's workers are daemonic too. They live long, and must not wait for a backend."""
    if not may_be_killed():
        return False
    process = sys.modules["multiprocessing.process"].current_process()
    return "PoolWorker" in process.name and type(process).__module__.startswith("multiprocessing.")
