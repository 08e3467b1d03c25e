"""One answer about one run."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from otel_handoff._engine.runs import Source
from otel_handoff._labels.vocabulary import Vocabulary

Answer = Literal["failed", "ok", "unlabelled"]
Pair = tuple[str, str]

RANK: dict[Source, int] = {"derived": 0, "judge": 1, "human": 2}
"""The label of the higher rank stands."""


class Label(Struct, frozen=True, kw_only=True, gc=False):
    """One row of a label file, checked. It names its run by an id alone: `apply` finds which run that is."""

    trace: str = ""
    """A run id or a trace id; empty where the file has none."""
    result: Answer = "failed"
    """`ok` is "not a failure". An `unlabelled` row holds no answer and overrides nothing."""
    last_success: str = ""
    first_failure: str = ""
    failure_mode: str = ""
    reason: str = ""
    source: Source = "human"
    model: str = ""
    prompt_version: str = ""
    prompt_hash: str = ""
    blind: bool = False
    """The person saw no suggestion."""
    suggested_by: str = ""
    """Whose answer the page showed the person: `judge`, `derived` or `nobody`. Empty on a label from elsewhere."""
    last_span: str = ""
    first_span: str = ""
    """Which step of each state is meant, as `step_order` writes it."""
    time: str = ""
    own: dict[str, Any] = {}
    """The cells in columns of the user's own, by heading. Only a file that is to be rewritten is read with them."""

    states_mode: bool = False
    """Its row has a place for a failure mode, so an empty one means that there is none."""
    place: str = ""
    """The file and row, for messages."""
    declared: bool = False
    """The config has both states, so their spelling is settled."""
    outside: Vocabulary | None = None
    """The config's states, if this label names one that is not among them: an error unless the traces hold it."""

    @property
    def pair(self) -> Pair | None:
        return (self.last_success, self.first_failure) if self.result == "failed" else None

    @property
    def saw_suggestion(self) -> bool:
        """The first release did not record that, and its page always showed one unless it was blind."""
        if self.source != "human" or self.blind:
            return False
        return self.suggested_by in ("judge", "derived") if self.suggested_by else bool(self.time)

    @property
    def author(self) -> tuple[str, str, str, str]:
        """One author has one answer for a run. Each model and prompt is a judge of its own."""
        if self.source != "judge":
            return self.source, "", "", ""
        return self.source, self.model, self.prompt_version, self.prompt_hash


def describe(pair: Pair | None) -> str:
    return " -> ".join(pair) if pair else "not a failure"


def id_key(identifier: str) -> str:
    """One spelling for an id, whichever tool it was copied from."""
    key = identifier.lower().removeprefix("0x")
    is_uuid = len(key) == 36 and key.count("-") == 4
    return key.replace("-", "") if is_uuid else key


def group_by_run(labels: Iterable[Label]) -> dict[str, list[Label]]:
    """With no traces to go by: a trace id and a run id name one run if no other run of that trace is labelled."""
    keyed = [(id_key(label.trace) or label.place, label) for label in labels]
    runs_of_trace = defaultdict(set)
    for key, _ in keyed:
        if re.fullmatch(r"[0-9a-f]{32}-[0-9a-f]{16}", key):
            runs_of_trace[key[:32]].add(key)
    # A trace id is also the id of the trace's first run, so one file that uses both ids means two runs.
    files = defaultdict(set)
    for key, label in keyed:
        files[key].add((label.place.rpartition(", ")[0], label.author))
    only_run = {
        trace: run
        for trace, (run, *others) in runs_of_trace.items()
        if not others and files[trace].isdisjoint(files[run])
    }
    groups = defaultdict(list)
    for key, label in keyed:
        groups[only_run.get(key, key)].append(label)
    return groups
