"""Finds the dialects, and the one for a span."""

import importlib
import pkgutil
from functools import cache, lru_cache

from otel_handoff import _dialects
from otel_handoff._dialects.base import Dialect
from otel_handoff._span import Attributes, Span

_GENERIC = ("openinference", "genai")
_MAX_INERT_KEYS = 10_000


@cache
def dialects() -> dict[str, Dialect]:
    """By name, in the order in which they may claim a span: the package's own first, the generic ones last."""
    modules = (
        importlib.import_module(f"{_dialects.__name__}.{m.name}") for m in pkgutil.iter_modules(_dialects.__path__)
    )
    found: list[Dialect] = [module.DIALECT for module in modules if hasattr(module, "DIALECT")]
    found.sort(key=lambda dialect: (_GENERIC.index(dialect.name) if dialect.name in _GENERIC else -1, dialect.name))
    return {dialect.name: dialect for dialect in found}


@lru_cache(maxsize=1024)
def by_scope(scope: str) -> Dialect | None:
    return next(
        (dialect for dialect in dialects().values() if dialect.scopes and scope.startswith(dialect.scopes)), None
    )


class Chooser:
    """Picks a span's dialect. Spans that no dialect could claim are known by their keys after the first one."""

    def __init__(self) -> None:
        self._claimants = [(dialect.claims, dialect) for dialect in dialects().values() if dialect.claims]
        self._markers = tuple(marker for dialect in dialects().values() for marker in dialect.markers)
        self._inert: set[str] = set()

    def is_inert(self, attributes: Attributes) -> bool:
        """True if no attribute belongs to a convention for agents."""
        if self._inert.issuperset(attributes):
            return True
        for key in attributes:
            if key.startswith(self._markers):
                return False
        if len(self._inert) < _MAX_INERT_KEYS:
            self._inert.update(attributes)
        return True

    def choose(self, span: Span) -> Dialect | None:
        dialect = by_scope(span.scope)
        if dialect is not None:
            return dialect
        if not self.is_inert(span.attributes):
            for claims, dialect in self._claimants:
                if claims(span):
                    return dialect
        # Many spans get their attributes only as they end.
        return dialects()["genai"] if not span.end and span.name.startswith(("invoke_", "execute_tool ")) else None
