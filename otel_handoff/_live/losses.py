"""Where the package reports its own trouble: logged once, counted every time, never raised."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from otel_handoff import _names as names
from otel_handoff._engine.counts import finding_count
from otel_handoff._guard import guarded, ignoring
from otel_handoff._live.counters import CounterStore
from otel_handoff._live.meter_publishing import store_for

MAX_LOG_MESSAGES = 100

logger = logging.getLogger(names.SCOPE)


class _State:
    """Where losses are counted that belong to no processor."""

    store: CounterStore | None = None
    counting = True


_logged: set[str] = set()


def count_in(store: CounterStore | None, counting: bool) -> None:
    """Send what is counted outside any processor to this store."""
    _State.store, _State.counting = store, counting


def counting_in() -> tuple[CounterStore | None, bool]:
    return _State.store, _State.counting


def current_store() -> CounterStore:
    return _State.store or store_for(None)


def count_finding(workflow: str, state: str, rule: str) -> None:
    """Count a finding that belongs to no run. Never raises."""
    with reporting("counting a finding"):
        if _State.counting:
            current_store().add([finding_count(workflow, state, rule)])


def warn_once(message: str) -> None:
    if message not in _logged and len(_logged) < MAX_LOG_MESSAGES:
        _logged.add(message)
        with ignoring():  # The app's log handlers may raise.
            logger.warning("otel-handoff: %s", message)


def lose(reason: str, message: str, n: int = 1, store: CounterStore | None = None) -> None:
    """Count a loss in `handoff.lost`, and say so once."""
    with ignoring():
        (store or current_store()).lose(reason, n)
    warn_once(message)


def failed(doing: str, error: BaseException, store: CounterStore | None = None) -> None:
    """Report an exception of ours. Its message stays out of the log, since it could quote a payload."""
    try:
        frames = "".join(traceback.format_tb(error.__traceback__, limit=-8))
        message = f"{type(error).__name__} while {doing}. The app is not affected, but counts may be low.\n{frames}"
        lose("internal_error", message, store=store)
    except guarded():  # The stack or the memory is full.
        pass


@contextmanager
def reporting(doing: str, store: CounterStore | None = None) -> Iterator[None]:
    """Reports an exception in the block as `failed`, and goes on after it. What runs for each span spares the cost."""
    try:
        yield
    except guarded() as error:
        failed(doing, error, store)
