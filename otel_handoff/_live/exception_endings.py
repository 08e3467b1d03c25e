"""What an exception object says about how a span ended. Its class hierarchy is known only inside the process."""

from otel_handoff._engine.records import Ending
from otel_handoff._pipeline import Pipeline

_MAX_GROUP_DEPTH = 8


def type_name(kind: type) -> str:
    """As the SDK writes `exception.type`."""
    module = kind.__module__
    return kind.__qualname__ if module in ("builtins", None) else f"{module}.{kind.__qualname__}"


def ending_of(pipeline: Pipeline, error: BaseException, depth: int = 0) -> Ending:
    """A subclass of a pause, a jump, a time-out or a cancellation is one too."""
    if isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit):
        return "well"
    if isinstance(error, SystemExit):
        return "error" if error.code else "well"
    if isinstance(error, KeyboardInterrupt):
        return "cancelled"
    for kind in type(error).__mro__[:-1]:
        ending = pipeline.ending_of(type_name(kind))
        if ending != "error":
            return ending
    if isinstance(error, BaseExceptionGroup) and depth < _MAX_GROUP_DEPTH:
        inner = {ending_of(pipeline, each, depth + 1) for each in error.exceptions}
        worst_first: tuple[Ending, ...] = ("error", "timeout", "paused", "cancelled", "well")
        return next(ending for ending in worst_first if ending in inner)
    return "error"
