"""The config's renaming, merging and ignoring of states."""

from fnmatch import fnmatchcase
from functools import lru_cache

from otel_handoff._config import Config


class States:
    def __init__(self, config: Config) -> None:
        self._states = config.states
        self.is_plain = not any(state.match or state.ignore for state in config.states.values())
        self.resolve = self._look_up if self.is_plain else lru_cache(maxsize=4096)(self._look_up)
        """The state that a name counts as; None if it is ignored."""

    def rename(self, name: str) -> str:
        return self.resolve(name) or name

    def _look_up(self, name: str) -> str | None:
        key = name
        if not (self.is_plain or name in self._states):
            matches = (k for k, state in self._states.items() for p in state.match if p == name or fnmatchcase(name, p))
            key = next(matches, name)
        return None if key in self._states and self._states[key].ignore else key
