"""The flow of states as a drawing: boxes, and arrows as wide as their traffic."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from heapq import heappop, heappush
from itertools import chain, pairwise, zip_longest
from math import sqrt
from typing import NamedTuple

from rich.cells import cell_len

from otel_handoff._names import START, UNKNOWN
from otel_handoff._reports.cells import Cell, Pair
from otel_handoff._reports.html.layers import Layers, Slot
from otel_handoff._reports.short_names import shorten_apart

MAX_FLOW_EDGES = 70
MAX_FLOW_STATES = 45
"""The graph takes the hottest and the busiest transitions in turn, until it holds this many."""

_PAGE_WIDTH = 1120
_MARGIN = 24
_LABELLED_EDGES = 8

Point = tuple[float, float]
"""Along the flow, and across it."""


class Node(NamedTuple):
    state: str
    lines: list[str]
    x: float
    y: float
    width: float
    height: float


class Edge(NamedTuple):
    cell: Cell
    path: str
    head: str
    width: float
    label: tuple[float, float] | None


class Flow(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    width: float
    height: float
    left_out: int


def draw_flow(cells: Sequence[Cell]) -> Flow | None:
    """`cells` are hottest first. The flow runs to the right if the page is wide enough, else whichever way fits."""
    candidates = [cell for cell in cells if _traffic(cell) and cell.pair != (UNKNOWN, UNKNOWN)]
    chosen = _choose(candidates)
    if not chosen:
        return None
    layers = Layers({cell.pair: _traffic(cell) for cell in chosen})
    rightwards, downwards = (_Drawing(layers, chosen, way).flow(len(candidates) - len(chosen)) for way in (True, False))
    return rightwards if rightwards.width <= max(_PAGE_WIDTH * 1.2, downwards.width) else downwards


def _traffic(cell: Cell) -> int:
    return max(cell.transitions, cell.failures)


def _choose(cells: Sequence[Cell]) -> list[Cell]:
    """Each transition comes with a way to it from the start, so that none floats."""
    way_in = _main_ways_in(cells)
    busiest = sorted(cells, key=lambda cell: -cell.transitions)[:MAX_FLOW_EDGES]
    hottest = [cell for cell in cells[:MAX_FLOW_EDGES] if cell.failures]
    chosen: set[Pair] = set()
    for cell in filter(None, chain.from_iterable(zip_longest(busiest, hottest))):
        way = [cell.pair]
        while way[-1][0] in way_in and len(way) < MAX_FLOW_STATES // 2:
            way.append(way_in[way[-1][0]])
        wider = chosen.union(way)
        if len(wider) <= MAX_FLOW_EDGES and len(set(chain.from_iterable(wider))) <= MAX_FLOW_STATES:
            chosen = wider
    return [cell for cell in cells if cell.pair in chosen]


def _main_ways_in(cells: Sequence[Cell]) -> dict[str, Pair]:
    """A tree from the start, grown along the busiest transitions."""
    leaving: defaultdict[str, list[tuple[int, Pair]]] = defaultdict(list)
    for cell in cells:
        leaving[cell.source].append((-cell.transitions, cell.pair))
    way_in: dict[str, Pair] = {}
    frontier = sorted(leaving[START])
    while frontier:
        _, pair = heappop(frontier)
        if pair[1] not in way_in and pair[1] != START:
            way_in[pair[1]] = pair
            for edge in leaving[pair[1]]:
                heappush(frontier, edge)
    return way_in


def _lines(states: Collection[str], rightwards: bool) -> dict[str, list[str]]:
    """The text of each state's box, which is kept short in the direction of the flow."""
    lines = {}
    for state in states:
        family, slash, leaf = state.rpartition("/")
        lines[state] = [family + slash, leaf] if rightwards and family and leaf else [state]
    short = shorten_apart(chain.from_iterable(lines.values()), 24 if rightwards else 34)
    return {state: [short[line] for line in own] for state, own in lines.items()}


def _on_curve(*points: Point, share: float) -> Point:
    while len(points) > 1:
        points = tuple((a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share) for a, b in pairwise(points))
    return points[0]


class _Drawing:
    """Gives the layers' slots their coordinates, along the flow and across it. `_turn` makes x and y of those."""

    def __init__(self, layers: Layers, cells: Sequence[Cell], rightwards: bool) -> None:
        self.cells = cells
        self.rightwards = rightwards
        self.routes = layers.routes
        self.degree = Counter(chain.from_iterable(cell.pair for cell in cells))
        self.lines = _lines(self.degree, rightwards)
        self.busiest = max(map(_traffic, cells))
        self.boxes: dict[Slot, Point] = {}
        for slot in chain.from_iterable(layers.layers):
            if isinstance(slot, str):
                lines = self.lines[slot]
                self.boxes[slot] = self._turn((22 + 7.2 * max(map(cell_len, lines)), 18 + 12 * len(lines)))
            else:
                self.boxes[slot] = 0, 0
        crowd = max(map(len, layers.layers))
        looped = {cell.source for cell in cells if cell.source == cell.target}
        gap = 12 if crowd > 10 else 34 if rightwards or crowd > 6 else 70
        self.loop_room = 26 if rightwards else 40
        breadth = {slot: box[1] + (2.6 * self.loop_room if slot in looped else gap) for slot, box in self.boxes.items()}
        self.across = {slot: centre + _MARGIN for slot, centre in layers.centres(breadth).items()}

        lengths = [max(self.boxes[slot][0] for slot in layer) for layer in layers.layers]
        spare = (_PAGE_WIDTH - 2 * _MARGIN - sum(lengths)) / max(1, len(lengths) - 1)
        stride = min(max(150, 12 * crowd), max(58, spare)) if rightwards else min(56, max(38, 500 / len(lengths)))
        self.along: dict[Slot, float] = {}
        self.reach: dict[Slot, float] = {}
        """Half the length of a slot's layer: edges run straight for that far, clear of longer boxes beside it."""
        start: float = _MARGIN
        for layer, length in zip(layers.layers, lengths, strict=True):
            for slot in layer:
                self.along[slot], self.reach[slot] = start + length / 2, length / 2
            start += length + stride
        self.size = start - stride + _MARGIN, max(self.across[slot] + breadth[slot] / 2 for slot in breadth) + _MARGIN
        self.ports = self._ports()

    def _turn(self, point: Point) -> Point:
        return point if self.rightwards else (point[1], point[0])

    def _text(self, *points: Point) -> str:
        return " ".join("{:.1f},{:.1f}".format(*self._turn(point)) for point in points)

    def _ports(self) -> dict[tuple[Pair, Slot], float]:
        """Spreads the edges on each side of a box, in the order of where they lead."""
        sides: defaultdict[tuple[Slot, bool], list[tuple[float, Pair]]] = defaultdict(list)
        for pair, route in self.routes.items():
            sides[route[0], True].append((self.across[route[1]], pair))
            sides[route[-1], False].append((self.across[route[-2]], pair))
        ports = {}
        for (slot, _), edges in sides.items():
            step = min(16, (self.boxes[slot][1] - 4) / len(edges))
            for index, (_, pair) in enumerate(sorted(edges)):
                ports[pair, slot] = self.across[slot] + step * (index - (len(edges) - 1) / 2)
        return ports

    def flow(self, left_out: int) -> Flow:
        nodes = []
        for slot, box in self.boxes.items():
            if isinstance(slot, str):
                corner = self.along[slot] - box[0] / 2, self.across[slot] - box[1] / 2
                nodes.append(Node(slot, self.lines[slot], *self._turn(corner), *self._turn(box)))
        edges = []
        labels: list[Point] = []
        for rank, cell in enumerate(self.cells):
            width = 1.2 + 6 * sqrt(_traffic(cell) / self.busiest)
            path, head, middle = self._line(cell.pair, width) if cell.pair in self.routes else self._loop(cell.source)
            x, y = self._turn(middle)
            free = all(abs(x - other_x) > 42 or abs(y - other_y) > 19 for other_x, other_y in labels)
            label = (x, y) if rank < _LABELLED_EDGES and cell.failures and cell.rate and free else None
            labels += [label] if label else []
            edges.append(Edge(cell, path, head, width if head else min(width, 4), label))
        return Flow(nodes, edges[::-1], *self._turn(self.size), left_out)

    def _line(self, pair: Pair, width: float) -> tuple[str, str, Point]:
        forwards = self.routes[pair][0] == pair[0]
        route, sign = (self.routes[pair], 1) if forwards else (self.routes[pair][::-1], -1)
        across = {slot: self.ports.get((pair, slot), self.across[slot]) for slot in route}
        first, last = route[0], route[-1]
        tip = self.along[last] - sign * (self.boxes[last][0] / 2 + 1)
        neck = tip - sign * (6 + width * 0.6)

        path = "M" + self._text((self.along[first] + sign * self.boxes[first][0] / 2, across[first]))
        # Where many edges fan out, a label is clear only near its own end.
        label_at = 0.5 + 0.36 * ((self.degree[pair[0]] > 12) - (self.degree[pair[1]] > 12))
        middles = []
        for one, other in pairwise(route):
            leave = self.along[one] + sign * self.reach[one]
            arrive = self.along[other] - sign * (self.reach[other] + (12 if other == last else 0))
            half = (leave + arrive) / 2
            curve = (half, across[one]), (half, across[other]), (arrive, across[other])
            path += f"L{self._text((leave, across[one]))}C{self._text(*curve)}"
            middles.append(_on_curve((leave, across[one]), *curve, share=label_at))
        path += "L" + self._text((neck + sign, across[last]))
        wing = 3 + width * 0.55
        head = self._text((tip, across[last]), (neck, across[last] - wing), (neck, across[last] + wing))
        return path, head, middles[(len(middles) - 1) // 2]

    def _loop(self, state: str) -> tuple[str, str, Point]:
        along, edge = self.along[state], self.across[state] - self.boxes[state][1] / 2
        curve = (along - 18, edge - 25), (along + 18, edge - 25), (along + 10, edge)
        return f"M{self._text((along - 10, edge))}C{self._text(*curve)}", "", (along, edge - self.loop_room)
