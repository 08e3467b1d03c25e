"""Why a request is turned away, and what each protocol answers then. Nothing of a refused request is taken."""

from typing import NamedTuple


class RefusalStatus(NamedTuple):
    http: int
    grpc: str
    """The name of a status code."""


TRY_AGAIN = RefusalStatus(503, "UNAVAILABLE")

ANSWERS = {
    "full": TRY_AGAIN,
    "busy": TRY_AGAIN,
    "shutting_down": TRY_AGAIN,
    "too_slow": TRY_AGAIN,
    "too_large": RefusalStatus(413, "RESOURCE_EXHAUSTED"),
    "unreadable": RefusalStatus(400, "INVALID_ARGUMENT"),
    "unauthenticated": RefusalStatus(401, "UNAUTHENTICATED"),
    "unknown_host": RefusalStatus(403, "PERMISSION_DENIED"),
}
"""By the reason that `handoff.refusals` counts."""


class Refusal(Exception):
    """Raised anywhere on the way in. The transport counts it, and answers with its status and message."""

    def __init__(self, reason: str, message: str, http: int = 0) -> None:
        """`http` is for a status that says more than the reason's own."""
        super().__init__(reason, message, http)
        self.reason, self.message = reason, message
        self.answer = ANSWERS[reason]._replace(http=http or ANSWERS[reason].http)


def too_large(most_bytes: int) -> Refusal:
    limit = f"A request may hold {most_bytes // 2**20} MiB, inflated or not."
    return Refusal("too_large", f"{limit} Send smaller batches, or raise --max-request.")
