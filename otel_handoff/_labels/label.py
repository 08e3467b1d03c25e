"""One answer about one run."""

from typing import Literal

from msgspec import Struct

from otel_handoff._engine.runs import Source
from otel_handoff._labels.vocabulary import Vocabulary

Answer = Literal["failed", "ok", "unlabelled"]
Pair = tuple[str, str]

RANK: dict[Source, int] = {"derived": 0, "judge": 1, "human": 2}
"""The label of the higher rank stands."""


class Label(Struct, frozen=True, kw_only=True, gc=False):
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
    time: str = ""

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
