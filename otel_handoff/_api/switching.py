"""Puts the previous OpenTelemetry context back after a step, and makes that safe inside the garbage collector.

Python 3.11 can start a collection in the middle of `ContextVar.set`. If a finalizer then sets any variable, as it
does when it closes a traced generator, the mapping that the first `set` still reads is freed, and the process
crashes. From 3.12 on, a collection starts only between bytecodes.
"""

import contextvars
import gc
import sys
from collections import OrderedDict
from functools import partial
from typing import Any

from opentelemetry.context import Context, attach, detach, get_current

from otel_handoff._guard import guarded

_phases = OrderedDict(start=None, stop=None)
"""The garbage collector's latest phase is the last key."""
_COLLECTING = OrderedDict(stop=None, start=None)
"""Comparing with it is one step. An iterator over the phases would fail if another thread began a collection."""
_pinned: list[contextvars.Context] = []

if sys.version_info < (3, 12):
    # Both are called with (phase, info). They are built-ins, since a callback written in Python would swallow what a
    # signal handler raised in it. The second only enters a context, which drops the values that variables cache.
    _run: Any = contextvars.Context().run
    gc.callbacks.extend([partial(_phases.move_to_end), partial(_run, slice)])


def pin_variables() -> None:
    """Call it before code that may set a context variable. During a collection, it keeps their mapping alive."""
    if _phases == _COLLECTING:
        _pinned.append(contextvars.copy_context())
    elif _pinned:
        _pinned.clear()


def restore(token: contextvars.Token[Context]) -> bool:
    """OpenTelemetry's `detach`, which would swallow a time limit. False if the token is another thread's or task's."""
    if type(token) is not contextvars.Token:
        detach(token)
        return True
    try:
        token.var.reset(token)
    except guarded(ValueError, RuntimeError):
        return False
    return True


def leave_block(token: contextvars.Token[Context], context: Context, before: Context, *, closing: bool) -> None:
    """A block in a generator may end in another thread or task, or be closed long after its consumer has moved on."""
    pin_variables()
    is_current = get_current() is context
    if (is_current or not closing) and not restore(token) and is_current:
        attach(before)
