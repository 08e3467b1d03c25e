"""What several checks need to know of a run's model calls: what each asked for, and what then ran."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

from otel_handoff._conversation import MAX_CALLS, ToolCall
from otel_handoff._engine.records import BY_START, Record, Sign
from otel_handoff._engine.steps import StepNode
from otel_handoff._engine.tree import Tree
from otel_handoff._names import UNKNOWN

_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_HANDOFF = re.compile(r"(?:transfer|hand_?off|transfer_?back)(?:_?to_?(.+))?", re.IGNORECASE)
_TARGET_KEYS = ("agent_name", "to_agent", "agent", "target")


def sign_in(record: Record, rule: str, kind: str | None = None) -> Sign | None:
    """A record's first sign of a rule, or of one kind of it."""
    for sign in record.signs:
        if sign.rule == rule and (kind is None or sign.kind == kind):
            return sign
    return None


def asked_by(call: Record) -> tuple[str, ...]:
    """The names that a model call asked for."""
    sign = sign_in(call, "bad_tool_call", "asked")
    return sign.values if sign is not None else ()


def answered_in(call: Record | None) -> tuple[str, ...]:
    """The names of the calls whose results were new to a model call's prompt."""
    sign = call and sign_in(call, "bad_tool_call", "answered")
    return sign.values if sign else ()


def safe_name(name: str) -> str:
    """A tool's name as a model wrote it. Anything that does not look like a name may be content, and is not kept."""
    return name if _NAME.fullmatch(name) else UNKNOWN


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without case or punctuation, which frameworks change between a model's call and its span."""
    return "".join(filter(str.isalnum, name)).casefold()


def is_handoff(name: str) -> bool:
    return _HANDOFF.fullmatch(name.rpartition("-")[2]) is not None


def handoff_target(call: ToolCall) -> str:
    """The agent that a call hands on to; empty if it is no handoff."""
    found = _HANDOFF.fullmatch(call.name.rpartition("-")[2])
    if found is None:
        return ""
    if found[1] and found[1].lower() != "agent":
        return found[1]
    arguments = call.parsed()
    named = (arguments.get(key) for key in _TARGET_KEYS) if isinstance(arguments, dict) else ()
    return next((name for name in named if isinstance(name, str)), "")


def reader_left(tree: Tree) -> bool:
    """Whether a stream of the run was closed before its end, as when a client goes away."""
    return any(record.closed_early for record in tree.records)


def callers(tree: Tree) -> list[StepNode]:
    """The steps that called a model, after the root if it did."""
    return [node for node in (tree.root, *tree.steps) if node.calls]


def signs_in_order(tree: Tree, rule: str, is_late: Callable[[Sign], bool]) -> list[tuple[Sign, StepNode, Record]]:
    """A rule's signs on the steps and their model calls, by when each was seen: a late one at its span's end.

    At equal times the inner step comes first.
    """
    found = [
        (record.end if is_late(sign) else record.start, -node.index, sign, node, record)
        for node in (tree.root, *tree.steps)
        for record in (*node.calls, node.record)
        for sign in record.signs
        if sign.rule == rule
    ]
    return [sighting[2:] for sighting in sorted(found, key=lambda sighting: sighting[:2])]


def with_next(tree: Tree) -> Iterator[tuple[StepNode, Record, Record | None]]:
    """Each model call with its step, and with the next one that carries the same exchange on.

    That is the step's next call, or else the first of the state's next step in the same scope, as in a graph that goes
    back and forth between a node for the model and one for the tools.
    """
    upcoming: dict[tuple[StepNode | None, str], Record] = {}
    found = []
    for node in reversed(callers(tree)):
        following = upcoming.get((node.scope, node.state))
        if following is not None and following.start < node.end:
            following = None
        for call in reversed(node.calls):
            found.append((node, call, following))
            following = call
        upcoming[node.scope, node.state] = node.calls[0]
    return reversed(found)


class Began:
    """When each tool, handoff and agent of a run began, by name. States that the config ignores are among them."""

    def __init__(self, tree: Tree) -> None:
        self._starts: dict[str, list[int]] = {}
        self._steps: dict[str, list[StepNode]] = {}
        for record in sorted(tree.records, key=BY_START):
            if record.name and record.role in ("step", "handoff", "other"):
                self._starts.setdefault(plain(record.given_name), []).append(record.start)
        for node in tree.steps:
            self._steps.setdefault(plain(node.record.alias or node.state), []).append(node)

    def _key(self, name: str) -> str:
        """A framework may put a server's or a plugin's name before a tool's, on one side only."""
        key = plain(name)
        if key in self._starts or len(self._starts) > 256:
            return key
        longer = (known for known in self._starts if min(len(known), len(key)) > 3)
        return next((known for known in longer if known.endswith(key) or key.endswith(known)), key)

    def count(self, name: str, since: int = 0, until: int | None = None) -> int:
        starts = self._starts.get(self._key(name), [])
        return (len(starts) if until is None else bisect_left(starts, until + 1)) - bisect_left(starts, since)

    def steps(self, name: str, since: int = 0, until: int | None = None) -> list[StepNode]:
        nodes = self._steps.get(self._key(name), [])
        first = bisect_left(nodes, since, key=BY_START)
        last = len(nodes) if until is None else bisect_left(nodes, until + 1, key=BY_START)
        return nodes[first : min(last, first + MAX_CALLS)]


def next_try(node: StepNode, tree: Tree) -> StepNode | None:
    """The next step of the scope if it is in the same state, as a graph's node is that is sent back to try again."""
    for later in islice(tree.steps, node.index + 1, None) if node.index >= 0 else ():
        if later.scope is node.scope and later.start >= node.end:
            return later if later.state == node.state else None
    return None
