"""What a desk raises. An app's spans may record these messages, so none holds note text, arguments or results."""


class ShiftError(Exception):
    """The base of every error that a desk raises."""

    def __init__(self, message: str, *, key: str | None = None, subject: str | None = None) -> None:
        super().__init__(message)
        self.key = key
        self.subject = subject


class LeaseHeld(ShiftError):
    """Another instance holds the desk."""


class LeaseLost(ShiftError):
    """This shift is over, and may neither write nor act."""


class Quarantined(ShiftError):
    """The action's subject is unclear, and waits for a person."""


class OutcomeUnknown(ShiftError):
    """An earlier call under this key may or may not have taken effect."""


class NeedsApproval(ShiftError):
    """The action is stored as a draft, and waits for a person."""


class Rejected(ShiftError):
    """A person has rejected the action, so it never runs under this key."""


class KeyConflict(ShiftError, ValueError):
    """The key is already in use by another function, or with other arguments."""


class NotFound(ShiftError, LookupError):
    """There is no such desk, or no item that waits for this decision."""


class DeskUnavailable(ShiftError):
    """The database cannot be used, so nothing acts."""


# Spans name an exception by its module, and the verdict rules know these by their public one.
for _error in (ShiftError, *ShiftError.__subclasses__()):
    _error.__module__ = "otel_handoff.shift"
