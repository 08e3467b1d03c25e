"""The checks. A check is one module here with a `CHECK`, and an entry for each of its rules in `_rules.RULES`.

It then works live, from files, in `serve`, in the gate and on the dashboards, at the level that `[rules]` gives it.

A check that needs content works in two halves. The first sees one span's content, and leaves `Sign`s that
hold none of it. Live, those are written on the span, so they outlast stripping. The second later sees only
records and their signs, and gives `Problem`s. `check.py` describes the parts.

Two modules are no checks: `answers` finds what a step said, and `model_turns` what its model asked for and what ran.
"""

import importlib
import pkgutil
from functools import cache

from otel_handoff._checks.check import Check
from otel_handoff._rules import RULES


@cache
def checks() -> tuple[Check, ...]:
    """In the order of the catalogue, so that a check can rely on what earlier ones found."""
    modules = (importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    order = list(RULES)
    found = (module.CHECK for module in modules if hasattr(module, "CHECK"))
    return tuple(sorted(found, key=lambda check: order.index(check.rules[0]) if check.rules else len(order)))
