"""Grafana Tempo. A search gives ids, in no set order and with no cursor. Each trace is then fetched by its id."""

import json
from collections.abc import Iterator

from msgspec import Raw, Struct, field

from otel_handoff._pull.backend_client import BackendClient, BadAnswer, spans_in
from otel_handoff._pull.pull_query import Query
from otel_handoff._readers import fields
from otel_handoff._span import Span

CHOOSES_BY = "service"
VARIABLES = ()

PAGE = 1000
CUT_BYTES = 2048
"""By default Tempo cuts attribute values here as it takes them in, and leaves no mark."""

_SECOND = 10**9
_WIDEST = 7 * 24 * 3600 * _SECOND


class _Match(Struct):
    trace_id: str = field(name="traceID")


class _Matches(Struct):
    traces: list[_Match] | None = None


class _Trace(Struct):
    trace: Raw = Raw(b"{}")
    status: str | int = ""
    message: str = ""


def credentials() -> dict[str, str]:
    return {}


def traces(client: BackendClient, query: Query) -> Iterator[list[Span]]:
    selector = f"{{resource.service.name = {json.dumps(query.name, ensure_ascii=False)}}}" if query.name else "{}"

    def search(start: int, end: int, limit: int) -> tuple[list[str], int]:
        asked = {"q": selector, "start": start // _SECOND, "end": end // _SECOND, "limit": limit}
        try:
            matches = client.ask_for(_Matches, "/api/search", asked).traces or []
        except BadAnswer as error:
            if error.status == 400 and b"range specified by start and end exceeds" in error.body:
                return [], limit  # as if it were full, so that it is halved
            raise
        return [fields.trace_id(match.trace_id) for match in matches], len(matches)

    for trace_ids in query.halved(search, PAGE, _SECOND, _WIDEST):
        for trace_id in query.wanted(trace_ids):
            with query.getting(f"trace {trace_id}"):
                spans = _trace(client, query, trace_id)
                query.cut += sum(_is_cut(value) for span in spans for value in span.attributes.values())
                yield spans


def _trace(client: BackendClient, query: Query, trace_id: str) -> list[Span]:
    """It passes no times, since with them Tempo may leave spans out."""
    try:
        answer = client.ask_for(_Trace, f"/api/v2/traces/{trace_id}")
    except BadAnswer as error:
        if error.status != 404:
            raise
        return spans_in(client.ask(f"/api/traces/{trace_id}"))  # before Tempo 2.6
    if answer.status in ("PARTIAL", 1):
        query.partial.add(trace_id)
        query.missed.append(f"part of trace {trace_id}: {answer.message[:200] or 'Tempo calls it partial'}")
    return spans_in(bytes(answer.trace))


def _is_cut(value: object) -> bool:
    # A character that the cut falls into comes back as up to three U+FFFD, or not at all.
    return isinstance(value, str) and CUT_BYTES - 3 <= len(value.rstrip("\ufffd").encode()) <= CUT_BYTES
