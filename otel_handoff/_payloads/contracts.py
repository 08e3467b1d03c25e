"""What a contract is, and what checking one gives."""

from collections.abc import Collection, Iterable
from typing import Any, Final

from msgspec import Struct

from otel_handoff._engine.records import CheckResult
from otel_handoff._payloads.values import MAX_BYTES


class Checked(Struct, frozen=True, gc=False):
    result: CheckResult
    path: str = ""
    """Such as `items[2].name`, with `*` for a key that the contract does not declare. Empty for the whole payload."""
    detail: str = ""
    """Rules and types, never values."""
    gross: bool = False
    """A container or an object stands where text or a number should."""


PASSED: Final = Checked("passed")
UNCHECKED: Final = Checked("unchecked")


class Contract:
    """The shape that a payload should have. This base class knows none, so it leaves every payload unchecked."""

    keys: frozenset[str] = frozenset()
    """If it describes a mapping: the keys that it names."""

    def check(self, value: Any, max_bytes: int = MAX_BYTES, *, optional: Collection[str] = ()) -> Checked:
        """Never raises. Top-level keys in `optional` may be missing, whatever the contract says."""
        return UNCHECKED


def path_text(steps: Iterable[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
