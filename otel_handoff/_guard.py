"""The one definition of what a guard may catch, in code that runs on the app's threads.

Write `except guarded():` in place of `except Exception:`. Python runs a signal handler in whatever code the main
thread is in, so a job's time limit can be raised in the middle of ours. That exception is the app's, and goes on.
"""

import functools
import inspect
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any


def guarded(*kinds: type[Exception]) -> tuple[type[Exception], ...]:
    """For an `except` clause: `kinds` (by default `Exception`), or none if a signal handler raised the exception."""
    error, kinds = sys.exception(), kinds or (Exception,)
    try:
        return () if isinstance(error, kinds) and _from_signal_handler(error) else kinds
    except (RecursionError, MemoryError):
        return kinds


@contextmanager
def ignoring(*kinds: type[Exception]) -> Iterator[None]:
    """`contextlib.suppress` for what is `guarded`."""
    try:
        yield
    except guarded(*kinds):
        return


def open_sdk_guards() -> None:
    """From 1.46 the SDK catches and logs whatever leaves a span processor. Have the logger re-raise the app's."""
    logger = logging.getLogger("opentelemetry.sdk.trace")

    def exception(*args: Any, **kwargs: Any) -> None:
        if not guarded():
            raise
        type(logger).exception(logger, *args, **{"stacklevel": 2, **kwargs})

    vars(logger).setdefault("exception", exception)


def _from_signal_handler(error: BaseException) -> bool:
    """A handler is known by being installed, or, since it may have removed itself, by the frame that it was given."""
    entry = error.__traceback__
    if entry is None or entry.tb_next is None:
        return False
    installed = {_code_of(signal.getsignal(number)) for number in _SIGNALS}
    while (inner := entry.tb_next) is not None:
        if inner.tb_frame.f_code in installed or _was_given(inner.tb_frame, entry.tb_frame):
            return True
        entry = inner
    return False


def _code_of(handler: object) -> CodeType | None:
    if handler is None or isinstance(handler, int):
        return None
    while isinstance(handler, functools.partial | MethodType):
        handler = handler.func if isinstance(handler, functools.partial) else handler.__func__
    function = handler if isinstance(handler, FunctionType) else type(handler).__call__
    return getattr(function, "__code__", None)


def _was_given(called: FrameType, interrupted: FrameType) -> bool:
    code = called.f_code
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
    arguments = [called.f_locals.get(name) for name in code.co_varnames[:count]]
    return any((each[-1] if type(each) is tuple and each else each) is interrupted for each in arguments)


_SIGNALS = tuple(map(int, signal.valid_signals()))
