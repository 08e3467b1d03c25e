"""Cells grouped into pieces of work, in the order in which to fix them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, field

from otel_handoff._names import UNKNOWN, WORKFLOW_STATE
from otel_handoff._reports.cells import Cell, Pair


class Workstream(Struct):
    name: str
    cells: Counter[Pair] = field(default_factory=Counter)
    """Its failures, by the cell in which the view shows them."""

    @property
    def failures(self) -> int:
        return self.cells.total()

    @property
    def pairs(self) -> list[Pair]:
        return sorted(self.cells, key=lambda pair: (-self.cells[pair], pair))

    def to_json(self) -> dict[str, Any]:
        cells = [{"from": pair[0], "to": pair[1], "failures": self.cells[pair]} for pair in self.pairs]
        return {"name": self.name, "failures": self.failures, "cells": cells}


def fix_order(workstreams: Iterable[Workstream]) -> list[Workstream]:
    return sorted(workstreams, key=lambda workstream: -workstream.failures)


def suggest(hotspots: Sequence[Cell]) -> list[Workstream]:
    """One workstream for each state that fails, and another for its input where mostly the handoff is at fault."""
    groups: defaultdict[str, Counter[Pair]] = defaultdict(Counter)
    for cell in hotspots:
        groups[_suggested_name(cell)][cell.pair] = cell.failures
    return fix_order(Workstream(name, cells) for name, cells in groups.items())


def as_toml(workstreams: Iterable[Workstream]) -> str:
    """The table to paste into the config."""
    lines = ["[workstreams]"]
    for workstream in workstreams:
        pairs = ", ".join(_quoted(" -> ".join(pair)) for pair in workstream.pairs)
        lines.append(f"{_quoted(workstream.name)} = [{pairs}]")
    return "\n".join(lines)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _suggested_name(cell: Cell) -> str:
    if cell.target == UNKNOWN:
        return "Label the failures that have no state"
    if cell.target == WORKFLOW_STATE:
        return "Fix the code between steps"
    if cell.causes["bad_input"] * 2 > cell.failures:
        return f"Fix the handoff to {cell.target}"
    return f"Fix {cell.target}"
