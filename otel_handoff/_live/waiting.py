"""Waits for exporters only so long. The SDK ignores a flush's timeout, and retries a dead backend for far longer."""

import threading
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any

from otel_handoff._guard import ignoring
from otel_handoff._live.forks import at_fork


class _Job:
    """One call that may hang, made on another thread."""

    def __init__(self, call: Callable[[], object]) -> None:
        self.call = call
        self._done = threading.Event()
        self._succeeded = False

    def run(self) -> None:
        with ignoring():
            self._succeeded = self.call() is not False
        self._done.set()

    def succeeds_by(self, deadline: float) -> bool:
        return self._done.wait(min(max(0, deadline - monotonic()), threading.TIMEOUT_MAX)) and self._succeeded


def within(seconds: float, calls: Iterable[Callable[[], object]]) -> bool:
    """Make the calls side by side. False if one fails, returns False or is late. Each takes a thread of its own."""
    deadline, jobs = monotonic() + seconds, [_Job(call) for call in calls]
    for job in jobs:
        if _thread(job.run) is None:
            job.run()
    return _all_succeed(jobs, deadline)


class _Flushes:
    """Both by the `id` of what is flushed."""

    lock = threading.RLock()
    threads: dict[int, threading.Thread] = {}  # noqa: RUF012
    queued: dict[int, _Job] = {}  # noqa: RUF012


def flush_within(seconds: float, targets: Iterable[Any]) -> bool:
    """As `within`, for each target's `force_flush`, but with one thread for a target however often it is asked.

    A flush that has begun may miss newer spans, so callers who find one share the next.
    """
    deadline = monotonic() + seconds
    distinct = {id(target): target for target in targets if hasattr(target, "force_flush")}
    return _all_succeed([_queue_flush(target, int(seconds * 1000)) for target in distinct.values()], deadline)


def _queue_flush(target: Any, milliseconds: int) -> _Job:
    key = id(target)
    with _Flushes.lock:
        job = _Flushes.queued[key] = _Flushes.queued.get(key) or _Job(lambda: None)
        job.call = lambda: target.force_flush(milliseconds)
        if key in _Flushes.threads and _Flushes.threads[key].is_alive():
            return job
        if thread := _thread(lambda: _drain(key)):
            _Flushes.threads[key] = thread
            return job
    _drain(key)
    return job


def _drain(key: int) -> None:
    while True:
        with _Flushes.lock:
            if (job := _Flushes.queued.pop(key, None)) is None:
                _Flushes.threads.pop(key, None)
                return
        job.run()


def _all_succeed(jobs: list[_Job], deadline: float) -> bool:
    return sum(job.succeeds_by(deadline) for job in jobs) == len(jobs)


def _thread(call: Callable[[], None]) -> threading.Thread | None:
    """None where no thread can be started, as at exit on some versions of Python."""
    with ignoring(RuntimeError):
        thread = threading.Thread(target=call, name="otel-handoff", daemon=True)
        thread.start()
        return thread
    return None


def _after_fork() -> None:
    _Flushes.lock, _Flushes.threads, _Flushes.queued = threading.RLock(), {}, {}


at_fork(after_in_child=_after_fork)
