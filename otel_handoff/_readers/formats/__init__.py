"""The JSON formats beside OTLP. Every public module here is one, and is found without being listed.

A format has `claims(row)`, which tells its JSON objects from all others, and `read(row)`, which gives their spans or
raises one of `BAD_ROW`. It may also have `KEYS`, `assemble(spans, last)` and `AMID_TEXT`: see `Format`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import msgspec

from otel_handoff._readers import evaluation_logs, otlp_json
from otel_handoff._span import Span

BAD_ROW = (ValueError, msgspec.ValidationError, RecursionError)

Assemble = Callable[[list[Span], bool], tuple[list[Span], list[Span]]]
"""Takes the spans of one block, in their order. Gives those that are whole, and those that wait for more input.

All that waited are passed in once more, with `last` true, when there is no more.
"""


class Format(NamedTuple):
    """What one format's module defines."""

    claims: Callable[[dict[str, Any]], bool]
    read: Callable[[dict[str, Any]], list[Span]]
    keys: tuple[str, ...]
    """JSON keys that mark its files. Without them, a file is known only if a whole row lies within `SNIFF_BYTES`."""
    assemble: Assemble | None
    """For a format whose spans depend on each other."""
    amid_text: bool
    """It is printed among an app's own output, so other text in its files is no damage."""


def _format(module: ModuleType) -> Format:
    given = vars(module).get
    return Format(module.claims, module.read, given("KEYS", ()), given("assemble"), given("AMID_TEXT", False))


FORMATS = {"otlp_json": _format(otlp_json), "otlp_logs": _format(evaluation_logs)} | {
    module.name: _format(importlib.import_module(f"{__name__}.{module.name}"))
    for module in pkgutil.iter_modules(__path__)
    if not module.name.startswith("_")
}
