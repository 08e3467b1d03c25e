"""Hooks for a fork. The child has none of its parent's threads, and a lock that one of them held stays taken."""

import os
import weakref
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

at_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **hooks: None)
"""`os.register_at_fork`, which Windows lacks."""


def renewed_in_child(renew: Callable[[T], object]) -> weakref.WeakSet[T]:
    """A set on whose members a forked child calls `renew`. It keeps none alive, as a hook for each would."""
    members: weakref.WeakSet[T] = weakref.WeakSet()
    at_fork(after_in_child=lambda: [renew(each) for each in list(members)])
    return members
