"""Keyed digests, which tell whether two steps had equal arguments and tell nothing else."""

import hmac
import os
from typing import Any

from otel_handoff._guard import guarded
from otel_handoff._payloads.values import ABSENT, MAX_BYTES, encode_sorted, survey

_PROCESS_KEY = os.urandom(32)


class Digester:
    """HMAC-SHA-256 under `key`, or under a random key that lasts as long as the process and its forks."""

    def __init__(self, key: bytes | None = None) -> None:
        self._keyed = hmac.new(key or _PROCESS_KEY, digestmod="sha256")
        self.key_id = self._hmac(b"\0key id")[:8]

    def of(self, value: Any, max_bytes: int = MAX_BYTES) -> str:
        """`KEY_ID:HMAC` of the canonical JSON; empty if `value` is absent, too big or holds what has no JSON form."""
        if value is ABSENT:
            return ""
        seen = survey(value, max_bytes)
        if seen.cut or seen.opaque:
            return ""
        try:
            return f"{self.key_id}:{self._hmac(seen.json())[:24]}"
        except guarded():  # An integer too long to print, or another thread changed the payload.
            return ""

    def of_plain(self, value: Any) -> str:
        """The same as `of`, for a value that `glance` has accepted."""
        try:
            return f"{self.key_id}:{self._hmac(encode_sorted(value))[:24]}"
        except guarded():
            return self.of(value)

    def of_text(self, text: str) -> str:
        return self._hmac(b"\0text" + text[:MAX_BYTES].encode("utf-8", "surrogatepass"))[:12]

    def _hmac(self, message: bytes) -> str:
        keyed = self._keyed.copy()
        keyed.update(message)
        return keyed.hexdigest()
