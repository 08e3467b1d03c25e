"""The tools that the recorded Python apps share. SECRET marks all that must not survive stripping."""

FACT = {"topic": "Everest SECRET", "fact": "is the tallest mountain above sea level"}


def lookup_order(order_id: str) -> dict:
    """Fetch an order. SECRET"""
    return {"order_id": order_id, "total": 42.0, "note": "SECRET"}


def issue_refund(order_id: str) -> str:
    """Refund an order."""
    raise ConnectionError("payment gateway unreachable SECRET")


def create_event(day: str) -> str:
    """Create an event."""
    if day == "tomorrow":
        raise ValueError("use an ISO date SECRET")
    return "created SECRET"


LOOKUP = ("lookup_order", {"order_id": "A1 SECRET"})
REFUND = ("issue_refund", {"order_id": "A1 SECRET"})
BAD_EVENT = ("create_event", {"day": "tomorrow"})
GOOD_EVENT = ("create_event", {"day": "2031-03-04"})
