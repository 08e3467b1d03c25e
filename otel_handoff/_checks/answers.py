"""What a step said in the end, out of the many forms that a step's output takes."""

from typing import Any

from msgspec import Struct

from otel_handoff._conversation import ToolCall, is_message, read_message

_ANSWER_KEYS = ("output", "result", "answer", "response", "reply", "final_output")


class Answer(Struct, gc=False):
    text: str
    calls: tuple[ToolCall, ...] = ()
    """Calls that its last message asks for, and that no later message answers."""
    is_message: bool = False
    given: Any = None
    """The same step's input, or None."""


def answer_in(value: Any) -> Answer | None:
    """The answer in text, a message, a state that ends in an assistant's message, or an object that wraps one text.

    It is None for any other output, which is data.
    """
    if type(value) is str:
        return Answer(value)
    if type(value) is dict:
        if "messages" in value:
            value = value["messages"]
        elif len(value) == 1:
            (only,) = value.values()
            return Answer(only) if type(only) is str else None
        elif "role" not in value and "type" not in value:
            return _beside_input(value) if "input" in value else None
    last = value[-1] if type(value) is list and value else value
    if not is_message(last):
        return None
    message = read_message(last)
    return Answer(message.text, message.calls, True) if message.role == "assistant" and not message.has_more else None


def _beside_input(value: dict[str, Any]) -> Answer | None:
    said = next((value[key] for key in _ANSWER_KEYS if key in value), None)
    return Answer(said) if type(said) is str else None
