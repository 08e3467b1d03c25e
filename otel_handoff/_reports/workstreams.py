"""Cells grouped into pieces of work, in the order in which to fix them."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from otel_handoff._names import UNKNOWN, WORKFLOW_STATE
from otel_handoff._reports.cells import Cell, ErrorKind, Pair, count_errors, errors_json, ranked


class Workstream(Struct):
    """The failures that one piece of work should fix."""

    name: str
    cells: Counter[Pair] = field(default_factory=Counter)
    """Its failures, by the cell in which the view shows them."""
    errors: Counter[ErrorKind] = field(default_factory=Counter)
    is_outage: bool = False
    """It is one error of a model's provider, which its name gives, in whichever states met it."""

    def add(self, cells: Mapping[Pair, int], errors: Mapping[ErrorKind, int]) -> None:
        self.cells.update(cells)
        count_errors(self.errors, errors)

    @property
    def failures(self) -> int:
        return self.cells.total()

    @property
    def pairs(self) -> list[Pair]:
        return list(ranked(self.cells))

    def to_json(self) -> dict[str, Any]:
        cells = [{"from": pair[0], "to": pair[1], "failures": self.cells[pair]} for pair in self.pairs]
        errors = errors_json(self.errors, "runs")
        return {"name": self.name, "failures": self.failures, "cells": cells, "errors": errors}


def fix_order(workstreams: Iterable[Workstream]) -> list[Workstream]:
    return sorted(workstreams, key=lambda workstream: -workstream.failures)


def suggest(hotspots: Sequence[Cell]) -> list[Workstream]:
    """One workstream for each error of a model's provider, and one for each state that fails in other ways.

    Where mostly the handoff is at fault, the state's input gets one of its own.
    """
    found: dict[str, Workstream] = {}
    for cell in hotspots:
        own = {kind: runs for kind, runs in cell.errors.items() if not kind.is_providers}
        left = cell.failures
        for kind, runs in ranked(cell.errors).items():
            if kind not in own:
                name = f"Fix the model calls that end in {kind.error_type}"
                found.setdefault(name, Workstream(name, is_outage=True)).add({cell.pair: runs}, {kind: runs})
                left -= runs
        if left:
            name = _suggested_name(cell, left)
            found.setdefault(name, Workstream(name)).add({cell.pair: left}, own)
    return fix_order(found.values())


def as_toml(workstreams: Iterable[Workstream]) -> str:
    """The table to paste into the config."""
    lines = ["[workstreams]"]
    for workstream in workstreams:
        pairs = ", ".join(_quoted(" -> ".join(pair)) for pair in workstream.pairs)
        lines.append(f"{_quoted(workstream.name)} = [{pairs}]")
    return "\n".join(lines)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _suggested_name(cell: Cell, failures: int) -> str:
    if cell.target == UNKNOWN:
        return "Label the failures that have no state"
    if cell.target == WORKFLOW_STATE:
        return "Fix the code between steps"
    if cell.causes["bad_input"] * 2 > failures:
        return f"Fix the handoff to {cell.target}"
    return f"Fix {cell.target}"
