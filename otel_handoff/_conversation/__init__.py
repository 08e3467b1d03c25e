"""What a model call was given and what it gave, in one form for every instrumentation.

`Conversation(span, limit)` finds the messages on a span, under whichever convention they were written. It reads
nothing until it is asked, and then only that part. Instrumentors repeat the whole history on every model call, so
`Conversation.latest` reads from the end back to the model's previous reply: over a chat, each message is parsed once,
and nothing is kept from one span to the next.

`chat_messages` knows the shapes of a message, `history` the places where a list of them is kept, `offers` the shapes
of a tool's definition, and `model_calls` the attributes that hold all three. For a person to read, `span_words` takes
all of a span at once, with `printed` for messages that were recorded as reprs.
"""

from otel_handoff._conversation.chat_messages import Message, ToolCall, ToolResult, is_message, read_message, read_reply
from otel_handoff._conversation.history import History
from otel_handoff._conversation.model_calls import MAX_CALLS, Conversation, may_hold_messages
from otel_handoff._conversation.offers import Tool, read_tools
from otel_handoff._conversation.printed import read_printed
from otel_handoff._conversation.recorded import first, holds_redaction, last_event, read_recorded
from otel_handoff._conversation.span_words import as_text, lines_of, words_of

__all__ = [
    "MAX_CALLS",
    "Conversation",
    "History",
    "Message",
    "Tool",
    "ToolCall",
    "ToolResult",
    "as_text",
    "first",
    "holds_redaction",
    "is_message",
    "last_event",
    "lines_of",
    "may_hold_messages",
    "read_message",
    "read_printed",
    "read_recorded",
    "read_reply",
    "read_tools",
    "words_of",
]
