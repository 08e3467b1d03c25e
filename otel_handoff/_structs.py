"""Makes writing a msgspec struct's field as quick as writing a slot."""

from typing import TypeVar

from msgspec import Struct

S = TypeVar("S", bound=type[Struct])


def plain_writes(kind: S) -> S:
    """Drops msgspec's hook on writes, which makes each take five to ten times as long.

    The hook only hands a struct to the garbage collector once it holds a container. So this is for a class that has
    `gc=False`, or whose every instance is made with a list, a dict or another object that the collector follows.
    """
    for name in ("__setattr__", "__delattr__"):
        setattr(kind, name, getattr(object, name))
    return kind
