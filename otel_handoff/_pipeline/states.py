"""The config's renaming, merging and ignoring of states."""

from fnmatch import fnmatchcase

from otel_handoff._config import Config

_CACHE_SIZE = 4096


class States:
    def __init__(self, config: Config) -> None:
        self._states = config.states
        self._cache: dict[str, str | None] = {}
        self.is_plain = not any(state.match or state.ignore for state in config.states.values())

    def resolve(self, name: str) -> str | None:
        """The state that a name counts as; None if it is ignored."""
        if self.is_plain:
            return name
        try:
            return self._cache[name]
        except KeyError:
            if len(self._cache) >= _CACHE_SIZE:
                self._cache = {}
            state = self._cache[name] = self._look_up(name)
            return state

    def rename(self, name: str) -> str:
        return self.resolve(name) or name

    def _look_up(self, name: str) -> str | None:
        key = name
        if name not in self._states:
            matches = (k for k, state in self._states.items() for p in state.match if p == name or fnmatchcase(name, p))
            key = next(matches, name)
        return None if key in self._states and self._states[key].ignore else key
