"""OTLP JSON, as the specification has it and as protobuf's own JSON mapping writes it."""

import base64
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from otel_handoff._errors import UnreadableInput
from otel_handoff._readers import fields
from otel_handoff._readers.lenient_json import loads
from otel_handoff._readers.read_limits import MAX_NESTING, TOO_DEEP
from otel_handoff._span import Event, Link, Span

_Id = str | int | None
_Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]  # `_regular` brings the rarer spellings to this
_Scalar = str | int | float | bool | None  # one mistyped attribute is no reason to lose a whole batch


class _Message(Struct, rename="camel", frozen=True, gc=False):
    pass


class _Value(_Message, frozen=True):
    string_value: _Scalar = None
    int_value: _Scalar = None
    bool_value: _Scalar = None
    double_value: _Scalar = None
    array_value: "_Array | None" = None
    kvlist_value: "_Map | None" = None
    bytes_value: str | None = None


class _Pair(_Message, frozen=True):
    key: str = ""
    value: _Value = _Value()


class _Array(_Message, frozen=True):
    values: tuple[_Value, ...] = ()


class _Map(_Message, frozen=True):
    values: tuple[_Pair, ...] = ()


class _Event(_Message, frozen=True):
    name: str = ""
    time_unix_nano: _Time = 0
    attributes: tuple[_Pair, ...] = ()


class _Link(_Message, frozen=True):
    trace_id: _Id = ""
    span_id: _Id = ""


class _Status(_Message, frozen=True):
    code: int | str = 0
    message: str = ""


class _Span(_Message, frozen=True):
    trace_id: _Id = ""
    span_id: _Id = ""
    parent_span_id: _Id = ""
    name: str = ""
    kind: int | str = 0
    flags: int | str = 0
    trace_state: str = ""
    start_time_unix_nano: _Time = 0
    end_time_unix_nano: _Time = 0
    attributes: tuple[_Pair, ...] = ()
    events: tuple[_Event, ...] = ()
    links: tuple[_Link, ...] = ()
    status: _Status = _Status()


class _Scope(_Message, frozen=True):
    name: str = ""


class _ScopeSpans(_Message, frozen=True):
    scope: _Scope = _Scope()
    instrumentation_library: _Scope = _Scope()  # the name before OTLP 0.15, which Tempo still writes
    spans: tuple[_Span, ...] = ()


class _Resource(_Message, frozen=True):
    attributes: tuple[_Pair, ...] = ()


class _ResourceSpans(_Message, frozen=True):
    resource: _Resource = _Resource()
    scope_spans: tuple[_ScopeSpans, ...] = ()
    instrumentation_library_spans: tuple[_ScopeSpans, ...] = ()


class _Request(_Message, frozen=True):
    resource_spans: tuple[_ResourceSpans, ...]


_REQUEST = msgspec.json.Decoder(_Request, strict=False)  # OTLP writes its 64-bit numbers as text
_SPAN_KEYS = ("resourceSpans", "resource_spans")
_TIME_KEYS = frozenset({"startTimeUnixNano", "endTimeUnixNano", "timeUnixNano"})
_METRIC_KEYS = ("resourceMetrics", "resource_metrics")
_BARE_SPAN_KEYS = frozenset({"startTimeUnixNano", "start_time_unix_nano"})
KEYS = (*_SPAN_KEYS, *_METRIC_KEYS, "spanId", "span_id")
_TRACE_ID = re.compile("(?!0{32})[0-9a-f]{32}").fullmatch
_SPAN_ID = re.compile("(?!0{16})[0-9a-f]{16}").fullmatch
_KINDS = dict[object, Any](enumerate(fields.KINDS))
_STATUSES = dict[object, Any](enumerate(fields.STATUSES))


def decode_request(body: bytes) -> list[Span]:
    """The spans of one export request. Raises UnreadableInput."""
    spans = read_regular(body)
    return read_request(body, "trace", _SPAN_KEYS, read) if spans is None else spans


def read_request(body: bytes, signal: str, keys: Sequence[str], read: Callable[[Any], list[Span]]) -> list[Span]:
    """What `read` finds in a request that is empty or has one of the `keys`. Raises UnreadableInput."""
    try:
        request = loads(body)
        if not isinstance(request, dict) or (request and request.keys().isdisjoint(keys)):
            raise ValueError(f"it is not an object with `{keys[0]}`")
        return read(request)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        reason = TOO_DEEP if isinstance(error, RecursionError) else error
        raise UnreadableInput(f"not an OTLP JSON {signal} request: {reason}") from None


def read_regular(data: bytes | memoryview) -> list[Span] | None:
    """The quick way, straight from the bytes. None for anything irregular: `read` then takes it, or says why not."""
    try:
        return _spans(_REQUEST.decode(data))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def claims(document: dict[str, Any]) -> bool:
    """Metrics are claimed too, and give no spans: the Collector writes them into the same file."""
    return not document.keys().isdisjoint(_SPAN_KEYS + _METRIC_KEYS) or _is_bare_span(document)


def _is_bare_span(document: dict[str, Any]) -> bool:
    return not _BARE_SPAN_KEYS.isdisjoint(document) and ("spanId" in document or "span_id" in document)


def read(document: dict[str, Any]) -> list[Span]:
    if _is_bare_span(document):
        return read_batches([{"scopeSpans": [{"spans": [document]}]}])
    return read_batches(document.get("resourceSpans") or document.get("resource_spans") or [])


def read_batches(batches: object) -> list[Span]:
    """The spans of a list of `ResourceSpans`."""
    return _spans(msgspec.convert({"resourceSpans": _regular(batches)}, _Request, strict=False))


def read_attributes(pairs: object) -> dict[str, Any]:
    """A list of `KeyValue`, or None, as a dict."""
    return _attributes(msgspec.convert(_regular(pairs or []), tuple[_Pair, ...], strict=False))


def _regular(value: object) -> object:
    """The same in camelCase, without nulls, which protobuf's JSON mapping allows, and with times as integers."""
    if isinstance(value, list):
        return [_regular(item) for item in value if item is not None]
    if isinstance(value, dict):
        named = ((fields.camel_case(key), item) for key, item in value.items() if item is not None)
        return {key: fields.nanoseconds(item) if key in _TIME_KEYS else _regular(item) for key, item in named}
    return value


def _spans(request: _Request) -> list[Span]:
    # This loop sets the speed of reading, so the usual spelling of each field is tested here, without a call.
    spans = []
    trace_as_written: _Id = ""
    trace = ""
    for batch in request.resource_spans:
        resource = _attributes(batch.resource.attributes)
        for group in batch.scope_spans or batch.instrumentation_library_spans:
            scope = group.scope.name or group.instrumentation_library.name
            for span in group.spans:
                if span.trace_id != trace_as_written:
                    trace_as_written = span.trace_id
                    trace = _trace_id(trace_as_written)
                own, parent, status = span.span_id, span.parent_span_id, span.status
                spans.append(
                    Span(
                        trace,
                        own if type(own) is str and _SPAN_ID(own) else fields.span_id(own),
                        parent if type(parent) is str and (not parent or _SPAN_ID(parent)) else fields.span_id(parent),
                        span.name,
                        span.start_time_unix_nano,
                        span.end_time_unix_nano,
                        _attributes(span.attributes),
                        resource,
                        scope,
                        _KINDS.get(span.kind) or fields.kind(span.kind),
                        _STATUSES.get(status.code) or fields.status(status.code),
                        status.message,
                        [_event(event) for event in span.events] if span.events else (),
                        [_link(link) for link in span.links] if span.links else (),
                        (flags := int(span.flags)) & fields.REMOTE_PARENT != 0,
                        span.trace_state,
                        flags & fields.SAMPLED_OR_RANDOM == fields.RANDOM,
                    )
                )
    return spans


def _trace_id(value: _Id) -> str:
    return value if type(value) is str and _TRACE_ID(value) else fields.trace_id(value)


def _event(event: _Event) -> Event:
    return Event(event.name, event.time_unix_nano, _attributes(event.attributes))


def _link(link: _Link) -> Link:
    return Link(_trace_id(link.trace_id), fields.span_id(link.span_id))


def _attributes(pairs: Sequence[_Pair], depth: int = 0) -> dict[str, Any]:
    return {pair.key: pair.value.string_value or _value(pair.value, depth) for pair in pairs}


def _value(value: _Value, depth: int) -> Any:
    if value.int_value is not None:
        return _number(int, value.int_value) if isinstance(value.int_value, str) else value.int_value
    if value.string_value is not None:
        return value.string_value
    if value.bool_value is not None:
        return value.bool_value in (True, "true", "True")
    if value.double_value is not None:
        return _number(float, value.double_value)
    if value.bytes_value is not None:
        return base64.urlsafe_b64decode(value.bytes_value + "==")
    if depth >= MAX_NESTING and (value.array_value is not None or value.kvlist_value is not None):
        raise ValueError(TOO_DEEP)
    if value.array_value is not None:
        return [item.string_value or _value(item, depth + 1) for item in value.array_value.values]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values, depth + 1)
    return None


def _number(convert: type[int] | type[float], value: float | str) -> float | str:
    try:
        return convert(value)
    except (ValueError, OverflowError):
        return value
