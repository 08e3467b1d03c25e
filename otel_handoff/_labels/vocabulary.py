"""State names as people type them, held against the names that the config or a run really has."""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from unicodedata import normalize

from otel_handoff._names import OTHER, START, UNKNOWN, WORKFLOW_STATE

PSEUDO_STATES = (START, WORKFLOW_STATE, UNKNOWN, OTHER)


def fold(state: str) -> str:
    """One key for a name in any letter case, with any spacing."""
    return re.sub(r"[\s_]+", " ", normalize("NFKC", state).casefold()).replace(" /", "/").replace("/ ", "/").strip()


def usual_spellings(counts: Counter[str]) -> dict[str, str]:
    """For each folded name, its commonest spelling."""
    usual: dict[str, str] = {}
    for name, _ in counts.most_common():
        usual.setdefault(fold(name), name)
    return usual


class Vocabulary:
    """Some states and the pseudo-states, found by a typed name. One that folds to two of them finds neither."""

    def __init__(self, states: Iterable[str]) -> None:
        self._states = dict.fromkeys((*states, *PSEUDO_STATES))
        self._folded: dict[str, str | None] = {}
        for state in self._states:
            key = fold(state)
            self._folded[key] = None if key in self._folded else state

    def find(self, typed: str) -> str | None:
        """The one state that `typed` spells, if there is one."""
        return typed if typed in self._states else self._folded.get(fold(typed))

    def nearest(self, typed: str) -> str:
        key = fold(typed)
        by_key = {fold(state): state for state in self._states}
        leaves = [state for folded, state in by_key.items() if folded.endswith(f"/{key}")]
        return leaves[0] if leaves else by_key[get_close_matches(key, by_key, n=1, cutoff=0)[0]]
