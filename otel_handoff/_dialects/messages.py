"""Chat messages as payloads: what contracts are held against, and what is searched for garbling."""

from collections.abc import Iterable
from typing import Any

from otel_handoff._conversation import Conversation, History, Message, may_hold_messages, read_message
from otel_handoff._dialects.base import Content, Payload, decoded
from otel_handoff._engine.records import Record
from otel_handoff._payloads import ABSENT
from otel_handoff._span import Span

_SHORT_HISTORY = 12
"""Messages. Of a longer history, only those that are new to a model call are read."""


def _texts(messages: Iterable[Message]) -> list[str]:
    texts = []
    for message in messages:
        for result in message.results:
            if result.value and isinstance(result.value, str):
                texts.append(result.value)
        if message.text:
            texts.append(message.text)
    return texts


def _payload(texts: list[str], context: list[str], limit: int) -> Payload | None:
    value = decoded(texts[-1].strip(), limit) if texts else ABSENT
    return None if value is ABSENT else Payload(value, texts + context)


def _may_be_garbled(text: str) -> bool:
    # A search for one character is far quicker than one for a word.
    return (
        ("[" in text and "[object " in text)
        or ("<" in text and " at 0x" in text)
        or ("'" in text and "{" in text and "{'" in text)
    )


def prompt(messages: Any, limit: int, instructions: Any = ABSENT) -> Payload | None:
    """Its value is the last message's. All the text counts for garbling."""
    return _payload(_texts(History.of(messages, limit)), _texts([read_message(instructions)]), limit)


def reply(message: Message | None, record: Record, limit: int) -> Payload | None:
    """What the assistant said."""
    if message is None:
        return None
    if record.role == "model" and record.requests is None:
        record.requests = bool(message.calls)
    return _payload([message.text] if message.text else [], [], limit)


def of_conversation(span: Span, record: Record, limit: int) -> Content:
    """The prompt and the reply of a model call, or of an agent whose span records them in the same way."""
    call = Conversation(span, limit)
    if not may_hold_messages(span):
        return Content(conversation=call)
    said, history, latest = call.reply, call.history, call.latest
    count = len(history)
    # A reply may only repeat what an old message held, and a step's first prompt may hold garbling anywhere.
    reads_all = (said is not None and _may_be_garbled(said.text)) or (
        len(latest) < count <= _SHORT_HISTORY and _may_be_garbled(call.written_history())
    )
    texts = _texts([message for message in (history if reads_all else latest) if message.role != "system"])
    instructions = [call.instructions] if call.instructions else []
    if texts and not (reads_all or count < 3 or _may_be_garbled(call.instructions)):
        instructions = []
    return Content(_payload(texts or instructions, instructions, limit), reply(said, record, limit), call)
