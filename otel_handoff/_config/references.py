"""Checks the state names that one part of a config gives for another, and spells them as the engine will."""

import logging
from fnmatch import fnmatchcase
from typing import Final

from msgspec.structs import replace

from otel_handoff import _names
from otel_handoff._config.building import key_path, nearest, quoted
from otel_handoff._config.schema import Config, Handoff, State, split_pair

MAX_NAMES: Final = 2000
"""States and `match` entries together; and, apart from those, the distinct other names that refer to a state."""
_MAX_SPELLING_CHECKS: Final = 50

_logger = logging.getLogger(_names.SCOPE)


def resolve(config: Config, origin: str) -> Config:
    """Raises ValueError. A state needs no table of its own, so a name that only looks misspelt gets a warning."""
    for name, rule in config.spans.items():
        if not (rule.name or rule.when):
            raise ValueError(f"{key_path('spans', name)} needs the key name or when, to say which spans it is about")
    names = _Names(config, origin)
    handoffs: dict[str, Handoff] = {}
    for text, handoff in config.handoffs.items():
        pair = names.pair(text, "handoffs")
        if handoffs.setdefault(pair, handoff) is not handoff:
            raise ValueError(f"handoffs has {quoted(pair)} twice")
    workstreams = {
        name: tuple(dict.fromkeys(names.pair(text, key_path("workstreams", name)) for text in pairs))
        for name, pairs in config.workstreams.items()
    }
    states = {name: _state(name, state, names) for name, state in config.states.items()}
    return replace(config, states=states, handoffs=handoffs, workstreams=workstreams)


def _state(name: str, state: State, names: "_Names") -> State:
    where = key_path("states", name)
    requires = tuple(dict.fromkeys(names.state(other, f"{where}.requires") for other in state.requires))
    if name in requires:
        raise ValueError(f"{where}.requires names the state itself, which could then never run")
    following = state.next and tuple(dict.fromkeys(names.state(other, f"{where}.next") for other in state.next))
    return replace(state, requires=requires, next=following)


class _Names:
    """Gives the state that a name refers to: the one with that table, else the one whose `match` fits, else itself."""

    def __init__(self, config: Config, origin: str) -> None:
        self.states = config.states
        self.origin = origin
        if len(self.states) + sum(len(state.match) for state in self.states.values()) > MAX_NAMES:
            raise ValueError(f"it has more than {MAX_NAMES:,} states and match entries")
        self.patterns: dict[str, str] = {}
        for name, state in self.states.items():
            for pattern in state.match:
                if (other := self.patterns.setdefault(pattern, name)) != name:
                    raise ValueError(f"{quoted(pattern)} is in the match of both {quoted(other)} and {quoted(name)}")
        self.globs = [pattern for pattern in self.patterns if not set(pattern).isdisjoint("*?[")]
        self.undeclared: dict[str, str] = {}

    def pair(self, text: str, where: str) -> str:
        try:
            source, target = split_pair(text)
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None
        return f"{self.state(source, where)} -> {self.state(target, where)}"

    def state(self, name: str, where: str) -> str:
        if name not in self.states and not name.startswith("("):
            if name not in self.undeclared:
                self.undeclared[name] = self._undeclared(name, where)
            name = self.undeclared[name]
        if name in self.states and self.states[name].ignore:
            raise ValueError(f"{where} names {quoted(name)}, which is ignored and so never seen")
        return name

    def _undeclared(self, name: str, where: str) -> str:
        if len(self.undeclared) >= MAX_NAMES:
            raise ValueError(f"it refers to more than {MAX_NAMES:,} states that have no table")
        pattern = name if name in self.patterns else next((glob for glob in self.globs if fnmatchcase(name, glob)), "")
        if pattern:
            return self.patterns[pattern]
        if len(self.undeclared) < _MAX_SPELLING_CHECKS and (close := nearest(name, self.states, cutoff=0.85)):
            _logger.warning(
                "%s: %s names %s, which has no table. Did you mean %s? If not, add [%s].",
                *(self.origin, where, quoted(name), quoted(close), key_path("states", name)),
            )
        return name
