"""What a check is."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from otel_handoff._checks.answers import Answer
from otel_handoff._config import Config
from otel_handoff._conversation import Conversation
from otel_handoff._dialects.base import Content
from otel_handoff._engine.problems import RunCheck, StepCheck
from otel_handoff._engine.records import Record, Rules, Side, Sign
from otel_handoff._payloads import Digester
from otel_handoff._span import Span


class Tools(Struct, frozen=True):
    """What a check may use on content."""

    config: Config
    digester: Digester
    max_bytes: int


class Check(Struct, frozen=True, kw_only=True):
    """Each part is optional. Those that see content run in the app at every span, so they must give up quickly."""

    rules: tuple[str, ...] = ()
    """The rules that are its own. One that has none only adds to others' work, and comes after them."""

    # These see content, and leave signs
    output: Callable[[Any, Any, Record, Tools], Iterable[Sign]] | None = None
    """Sees the output and then the input (or None) of a step, decorated or a framework's, as plain JSON data."""
    answer: Callable[[Answer, Record, Tools], Iterable[Sign]] | None = None
    """Sees a step's output where that is something said, and not data."""
    text: Callable[[Any, str, Side, Any, Record, Tools], Iterable[Sign]] | None = None
    """Sees a payload whose text holds a `{`: its value, all its text, its side, and the input behind an output."""
    call: Callable[[Conversation, Record, Tools], Iterable[Sign]] | None = None
    """Sees a model call that ended well."""
    transcript: Callable[[Conversation, Record, Tools], Iterable[Sign]] | None = None
    """Sees an agent whose model calls have no spans, but whose span, or its carrier, keeps a `transcript`."""
    span: Callable[[Span, Record, Content, Tools], Iterable[Sign]] | None = None
    """Sees any other whole span of a framework, or from a file: a step, a turn, a container or a handoff."""

    # These see only records and their signs
    records: Callable[[list[Record], Rules], None] | None = None
    """Amends a trace's records before they are judged."""
    step: StepCheck | None = None
    """Judges one step that has signs, model calls or a handoff. Live, it also decides the span's `handoff.cause`."""
    run: RunCheck | None = None
    """Judges a whole run, once it is over."""
    needs_signs: tuple[str, ...] = ()
    """`run` can find nothing in a run that has no sign of one of these rules, and is skipped there."""
