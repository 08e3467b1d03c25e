"""Zoom: the same runs, seen with their states folded or from inside one state."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from otel_handoff._engine.runs import NO_STEP, Fault, Run, Transition
from otel_handoff._reports.cells import Pair, edge_at


class View(Struct, frozen=True):
    """What --zoom, --agents-only and --inside ask for. It is false if that is nothing."""

    zoom: int | None = None
    agents_only: bool = False
    inside: str | None = None

    def __bool__(self) -> bool:
        return bool(self.zoom or self.agents_only or self.inside)

    def fold(self, state: str) -> str:
        return "/".join(state.split("/")[: self.zoom]) or state if self.zoom else state

    def holds(self, state: str) -> bool:
        """Whether its name alone puts a state in the view."""
        return self.inside is None or state == self.inside or state.startswith(self.inside + "/")

    def listed(self, states: Iterable[str]) -> Iterator[str]:
        return (self.fold(state) for state in states if self.holds(state))

    def describe(self) -> list[str]:
        return [
            *([f"inside {self.inside}"] if self.inside else []),
            *(["tools folded into their agents"] if self.agents_only else []),
            *([f"names folded to {self.zoom} level{'s' * (self.zoom > 1)}"] if self.zoom else []),
        ]


class Lens:
    """A view of one run. Folding goes by step, since two agents may call a tool of one name."""

    def __init__(self, view: View, run: Run) -> None:
        self._view = view
        self._run = run
        self._names: list[str] = []
        self._within: list[bool] = []
        self._latest: dict[str, int] = {}
        owners: list[int] = []
        for index, step in enumerate(run.steps):
            owner = index
            if step.kind == "tool":
                # In a graph, a tool runs beside the agent that asked for it, not under it.
                caller = step.scope if step.scope != NO_STEP else self._latest.get(step.predecessor, NO_STEP)
                if caller != NO_STEP and run.steps[owners[caller]].kind != "tool":
                    owner = owners[caller]
            owners.append(owner)
            self._latest[step.state] = index
            self._names.append(run.steps[owner].state if view.agents_only else step.state)
            self._within.append(
                view.holds(step.state) or any(self._within[i] for i in (step.scope, owner) if NO_STEP < i < index)
            )

    @property
    def entered(self) -> bool:
        return self._view.inside is None or any(self._within)

    def edge(self, edge: Transition | Fault) -> Pair | None:
        """The cell of a transition or a fault; None if an end of it lies outside the view."""
        first, second = self.state(edge.source, edge.source_step), self.state(edge.target, edge.target_step)
        return None if first is None or second is None else (first, second)

    def verdict(self, source: str, target: str) -> Pair | None:
        """The cell of the run's own pair."""
        return self.edge(edge_at(self._run, (source, target)) or Transition(source, target))

    def state(self, state: str, step: int = NO_STEP) -> str | None:
        """Its name in the view; None if it lies outside."""
        if step == NO_STEP or self._run.steps[step].state != state:
            step = self._latest.get(state, NO_STEP)
        if step == NO_STEP:
            return self._view.fold(state) if self._view.holds(state) else None
        return self._view.fold(self._names[step]) if self._within[step] else None
