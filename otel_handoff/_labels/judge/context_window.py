"""Whether a request fits the model's context. Some servers cut one that does not, and answer as if it had."""

from collections import Counter
from collections.abc import Sequence

from otel_handoff._reports.plain import counted

LOCAL_CONTEXT_TOKENS = 4096
"""Ollama's default on most machines. Any server of one's own is taken to have no more, unless the user says so."""

_CHARS_PER_TOKEN = 3
"""For JSON with ids and numbers. A character that is not ASCII counts as a token."""
_ANSWER_TOKENS = 200
_MOST_CHARS_PER_TOKEN = 7
"""No tokenizer gets more out of a run."""
_SMALLEST_CONTEXT = 2048


def tokens_in(messages: Sequence[dict[str, str]]) -> int:
    """An estimate, on the high side."""
    text = "".join(message["content"] for message in messages)
    plain = len(text.encode("ascii", errors="ignore"))
    return plain // _CHARS_PER_TOKEN + len(text) - plain


def may_not_fit(sizes: Sequence[int], context: int | None, is_own_server: bool) -> str | None:
    """A warning, from each request's `tokens_in`."""
    room = context or (LOCAL_CONTEXT_TOKENS if is_own_server else None)
    if room is None or not (too_long := [size for size in sizes if size + _ANSWER_TOKENS > room]):
        return None
    lead = f"{counted(len(too_long), 'request')} may not fit a context of {room:,} tokens"
    need = f"the longest needs about {round(max(too_long) + _ANSWER_TOKENS, -2):,}"
    if context:
        return f"{lead}: {need}. Lower --budget."
    return (
        f"{lead}, which is Ollama's default: {need}. Ollama cuts such a prompt and does not say so. "
        "Raise the server's context (OLLAMA_CONTEXT_LENGTH) and pass it as --context, or lower --budget."
    )


class CutWatch:
    """Tells from the tokens that a server counted whether it has read less than it was sent."""

    def __init__(self) -> None:
        self._too_few = 0
        self._at_limit: Counter[int] = Counter()

    def add(self, messages: Sequence[dict[str, str]], prompt_tokens: int) -> None:
        # The instructions are left out, since a server may not count what it has cached.
        if 0 < prompt_tokens < len(messages[1]["content"]) / _MOST_CHARS_PER_TOKEN:
            self._too_few += 1
        elif prompt_tokens >= _SMALLEST_CONTEXT - 1 and 1 in (
            prompt_tokens.bit_count(),
            (prompt_tokens + 1).bit_count(),
        ):
            self._at_limit[prompt_tokens] += 1

    def warning(self) -> str | None:
        """One prompt may have a round size by chance, but hardly two."""
        if cut := self._too_few + sum(count for count in self._at_limit.values() if count > 1):
            return (
                f"By its count of tokens, the server read only a part of {counted(cut, 'request')}. Do not trust these "
                "labels: raise its context or lower --budget, and judge again with another --out."
            )
        return None
