"""An order for the states that follows the flow of the runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from otel_handoff._names import OTHER, START, UNKNOWN, WORKFLOW_STATE
from otel_handoff._reports.cells import Pair

_LAST = (OTHER, WORKFLOW_STATE, UNKNOWN)


def depths(traffic: Mapping[Pair, int]) -> dict[str, int]:
    """How far along the flow each state lies: its longest path from the start, once the ways back are cut."""
    following: defaultdict[str, list[str]] = defaultdict(list)
    for source, target in sorted(traffic, key=lambda pair: (-traffic[pair], pair)):
        following[source].append(target)

    finished: list[str] = []
    seen: set[str] = set()
    for root in sorted(following, key=lambda state: state != START):
        stack = [] if root in seen else [(root, iter(following[root]))]
        seen.add(root)
        while stack:
            state, rest = stack[-1]
            unseen = next((target for target in rest if target not in seen), None)
            if unseen is None:
                finished.append(state)
                stack.pop()
            else:
                seen.add(unseen)
                stack.append((unseen, iter(following[unseen])))

    place = {state: index for index, state in enumerate(reversed(finished))}
    depth = dict.fromkeys(place, 0)
    for state in place:
        for target in following[state]:
            if place[target] > place[state]:
                depth[target] = max(depth[target], depth[state] + 1)
    return depth


def order_states(configured: Iterable[str], traffic: Mapping[Pair, int]) -> Sequence[str]:
    """`(start)`, the config's states, the rest along the flow with each `a/b` family together, and the stand-ins."""
    depth = depths(traffic)
    known = [state for state in dict.fromkeys(configured) if state != START and state not in _LAST]
    rest = sorted(depth.keys() - {START, *known, *_LAST}, key=lambda state: (depth[state], state))
    families: defaultdict[str, list[str]] = defaultdict(list)
    for state in rest:
        families[state.partition("/")[0]].append(state)
    return [
        *([START] if START in depth else []),
        *known,
        *(state for family in families.values() for state in family),
        *(state for state in _LAST if state in depth),
    ]
