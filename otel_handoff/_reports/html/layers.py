"""Places the nodes of a directed graph in layers, so that few edges cross and none runs through a node."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from otel_handoff._reports.cells import Pair
from otel_handoff._reports.state_order import depths

Slot = str | tuple[Pair, int]
"""A state, or the place at which an edge passes through a layer."""

_SWEEPS = 8


class Layers:
    """Each state lies in the layer of its depth, and an edge takes a slot in every layer that it crosses."""

    def __init__(self, traffic: Mapping[Pair, int]) -> None:
        depth = depths(traffic)
        self.layers: list[list[Slot]] = [[] for _ in range(max(depth.values()) + 1)]
        for state, index in depth.items():
            self.layers[index].append(state)
        self.routes: dict[Pair, list[Slot]] = {}
        """Each edge's slots from the lower layer to the higher, whichever way the edge points."""
        self._before: defaultdict[Slot, list[Slot]] = defaultdict(list)
        self._after: defaultdict[Slot, list[Slot]] = defaultdict(list)
        for pair in sorted(traffic):
            low, high = sorted(pair, key=depth.__getitem__)
            if low == high:
                continue
            passes = [(pair, index) for index in range(depth[low] + 1, depth[high])]
            for slot in passes:
                self.layers[slot[1]].append(slot)
            self.routes[pair] = [low, *passes, high]
            for first, second in pairwise(self.routes[pair]):
                self._after[first].append(second)
                self._before[second].append(first)
        self._untangle()

    def _untangle(self) -> None:
        """Sorts each layer by where its neighbours lie, forwards and backwards in turn."""
        place = {slot: (index + 0.5) / len(layer) for layer in self.layers for index, slot in enumerate(layer)}
        for sweep in range(_SWEEPS + 1):
            neighbours = self._after if sweep % 2 else self._before
            for layer in self.layers[::-1] if sweep % 2 else self.layers:
                layer.sort(key={slot: _mean(place, neighbours[slot] or [slot]) for slot in layer}.__getitem__)
                place.update({slot: (index + 0.5) / len(layer) for index, slot in enumerate(layer)})

    def centres(self, breadth: Mapping[Slot, float]) -> dict[Slot, float]:
        """Each slot's middle across its layer, from 0: as near its neighbours as the others' `breadth` allows."""
        place = dict.fromkeys(breadth, 0.0)
        for sweep in range(_SWEEPS * 3):
            for layer in self.layers[::-1] if sweep % 2 else self.layers:
                wanted = [_mean(place, self._before[slot] + self._after[slot] or [slot]) for slot in layer]
                place.update(zip(layer, _spread(wanted, [breadth[slot] for slot in layer]), strict=True))
        least = min(place[slot] - breadth[slot] / 2 for slot in place)
        return {slot: centre - least for slot, centre in place.items()}


def _mean(place: Mapping[Slot, float], slots: Sequence[Slot]) -> float:
    return sum(place[slot] for slot in slots) / len(slots)


def _spread(wanted: Sequence[float], breadths: Sequence[float]) -> list[float]:
    """The nearest places that keep the order and do not overlap: neighbours that collide move as one block."""
    offsets = [0.0]
    for first, second in pairwise(breadths):
        offsets.append(offsets[-1] + (first + second) / 2)
    blocks: list[tuple[float, int]] = []
    for want, offset in zip(wanted, offsets, strict=True):
        total, size = want - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / size:
            other_total, other_size = blocks.pop()
            total, size = total + other_total, size + other_size
        blocks.append((total, size))
    origins = [total / size for total, size in blocks for _ in range(size)]
    return [origin + offset for origin, offset in zip(origins, offsets, strict=True)]
