"""What a check is."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from otel_handoff._config import Config
from otel_handoff._dialects.base import Content
from otel_handoff._engine.problems import RunCheck, StepCheck
from otel_handoff._engine.records import Record, Side, Sign
from otel_handoff._payloads import Digester
from otel_handoff._span import Span


class Tools(Struct, frozen=True):
    """What a check may use on content."""

    config: Config
    digester: Digester
    max_bytes: int


class Check(Struct, frozen=True, kw_only=True):
    """Each part is optional. The first two run in the app at every span, so they must give up quickly."""

    rules: tuple[str, ...]
    """The rules that it reports."""
    payload: Callable[[Any, Side, Record, Tools], Iterable[Sign]] | None = None
    """Sees the input or the output of any span, decorated or a framework's, as plain JSON data."""
    sides: tuple[Side, ...] = ("input", "output")
    """Those that `payload` is given."""
    span: Callable[[Span, Record, Content, Tools], Iterable[Sign]] | None = None
    """Sees a whole span of a framework, or from a file: a step, a model call, a turn, a container or a handoff."""
    step: StepCheck | None = None
    """Judges one step that has signs, model calls or a handoff. Live, it also decides the span's `handoff.cause`."""
    run: RunCheck | None = None
    """Judges a whole run, once it is over."""
