"""Finds the dialects, picks the one for a span, and has them mend a trace."""

import importlib
import pkgutil
import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import filterfalse
from types import ModuleType

from otel_handoff import _dialects
from otel_handoff import _names as names
from otel_handoff._config import Config
from otel_handoff._dialects import configured, structure, tool_loops
from otel_handoff._dialects.base import GENERIC, Dialect, Translator, text
from otel_handoff._engine.records import BY_START, Record
from otel_handoff._span import Attributes, Span

_MAX_KNOWN_KEYS = 10_000


def _modules() -> list[ModuleType]:
    return [importlib.import_module(f"{_dialects.__name__}.{m.name}") for m in pkgutil.iter_modules(_dialects.__path__)]


@cache
def translators() -> tuple[Translator, ...]:
    return tuple(module.TRANSLATOR for module in _modules() if hasattr(module, "TRANSLATOR"))


def translated(span: Span) -> tuple[Span, Translator | None]:
    """The span as the dialects are to read it, and the vendor that it is from, if any."""
    for vendor in translators():
        if vendor.key in span.attributes and (rewritten := vendor.translate(span)) is not None:
            return rewritten, vendor
    return span, None


@cache
def dialects() -> dict[str, Dialect]:
    """By name, in the order in which they may claim a span: the package's own first, the generic ones last."""
    found: list[Dialect] = [module.DIALECT for module in _modules() if hasattr(module, "DIALECT")]
    found.sort(key=lambda dialect: (GENERIC.index(dialect.name) if dialect.name in GENERIC else -1, dialect.name))
    return {dialect.name: dialect for dialect in found}


@lru_cache(maxsize=1024)
def by_scope(scope: str) -> Dialect | None:
    return next((dialect for dialect in dialects().values() if scope.startswith(dialect.scopes)), None)


class Chooser:
    """Picks a span's dialect: by its scope, else among the few whose `markers` or `wording` the span shows.

    What each attribute key and each span name points to is worked out once.
    """

    def __init__(self, config: Config | None = None) -> None:
        self._own = configured.dialect_of(config.spans.values()) if config is not None and config.spans else None
        self._dialects = ({self._own.name: self._own} if self._own else {}) | dialects()
        self._order = [dialect for dialect in self._dialects.values() if dialect.markers or dialect.wording]
        self._marks = lru_cache(maxsize=_MAX_KNOWN_KEYS)(self._find_marks)
        self._inert: set[str] = set()
        self._worded = lru_cache(maxsize=1024)(self._find_wording)

    def is_inert(self, attributes: Attributes) -> bool:
        """True if no attribute belongs to a convention for agents."""
        return self._inert.issuperset(attributes) or not self._marked(attributes)

    def choose(self, span: Span) -> Dialect | None:
        if self._own is not None and self._own.claims is not None and self._own.claims(span):
            return self._own
        if (dialect := by_scope(span.scope)) is not None:
            return dialect
        if not span.scope and (name := text(span.attributes, names.DIALECT)) and name in dialects():
            return dialects()[name]
        if offered := self._marked(span.attributes):
            offered |= self._worded(span.name[:200])
            if span.status_message:
                offered |= self._worded(span.status_message[:60])
            while offered:
                lowest = offered & -offered
                dialect = self._order[lowest.bit_length() - 1]
                if dialect.claims is None or dialect.claims(span):
                    return dialect
                offered ^= lowest
        # Many spans get their attributes only as they end.
        return self._dialects["genai"] if not span.end and span.name.startswith(("invoke_", "execute_tool ")) else None

    def repair(self, records: list[Record], rename: Callable[[Record], None]) -> None:
        """Mends a trace's records, which are in order of start. Those that it adds come last.

        `rename` applies the config to a step. A repair may have made or named one that the config has not seen.
        """
        used = {record.dialect for record in records if record.dialect}
        if not used:
            return
        structure.level_clocks(records)
        for name in sorted(used):
            if (repair := self._dialects[name].repair) is not None:
                repair(records)
        records += tool_loops.derive_tools(records)
        for record in records:
            if record.role == "step" and record.dialect:
                rename(record)
        for step in structure.mend(sorted(records, key=BY_START)):
            rename(step)

    def _marked(self, attributes: Attributes) -> int:
        offered = 0
        for key in filterfalse(self._inert.__contains__, attributes):
            by_key, by_value = self._marks(key)
            offered |= by_key
            if by_value and isinstance(value := attributes[key], str):
                offered |= by_value.get(value, 0)
        return offered

    def _find_marks(self, key: str) -> tuple[int, dict[str, int]]:
        """The dialects that a key points to, and those that each of its values does: a bit for each one's place."""
        by_key, by_value = 0, dict[str, int]()
        for place, dialect in enumerate(self._order):
            for prefix, exact, value in (marker.partition("=") for marker in dialect.markers):
                if value and key == prefix:
                    by_value[value] = by_value.get(value, 0) | 1 << place
                elif key == prefix or (not exact and key.startswith(prefix)):
                    by_key |= 1 << place
        if not (by_key or by_value) and len(self._inert) < _MAX_KNOWN_KEYS:
            self._inert.add(key)
        return by_key, by_value

    def _find_wording(self, words: str) -> int:
        return sum(1 << place for place, d in enumerate(self._order) if d.wording and re.match(d.wording, words))
