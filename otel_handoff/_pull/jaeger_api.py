"""Jaeger's query API: v3, or v1 where the server has no usable v3. A search gives whole traces, and has no cursor."""

import contextlib
import functools
from collections.abc import Iterator

from msgspec import Raw, Struct

from otel_handoff._pull.backend_client import BackendClient, BadAnswer, spans_in
from otel_handoff._pull.pull_query import Query, iso
from otel_handoff._span import Span

CHOOSES_BY = "service"
VARIABLES = ()

PAGE = 100
"""Jaeger's own default, so a full answer is seen as full even where a server does not know the limit's name."""

_MICROSECOND = 1000


class _Services(Struct):
    services: list[str] | None = None
    data: list[str] | None = None


class _Error(Struct):
    msg: str = ""


class _V1Answer(Struct):
    data: list[Raw] | None = None
    errors: list[_Error] | None = None


def credentials() -> dict[str, str]:
    return {}


def traces(client: BackendClient, query: Query) -> Iterator[list[Span]]:
    has_v3 = True

    def search(service: str, start: int, end: int, limit: int) -> tuple[list[Span], int]:
        nonlocal has_v3
        spans = _search_v3(client, service, start, end, limit) if has_v3 else None
        if spans is None:
            has_v3 = False
            spans = _search_v1(client, query, service, start, end, limit)
        return spans, len({span.trace_id for span in spans})

    for service in _services(client, query):
        for spans in query.halved(functools.partial(search, service), PAGE, _MICROSECOND):
            wanted = set(query.wanted(span.trace_id for span in spans))
            yield [span for span in spans if span.trace_id in wanted]


def _services(client: BackendClient, query: Query) -> list[str]:
    with contextlib.suppress(BadAnswer):
        return query.chosen(client.ask_for(_Services, "/api/v3/services").services or (), "service")
    return query.chosen(client.ask_for(_Services, "/api/services").data or (), "service")


def _search_v3(client: BackendClient, service: str, start: int, end: int, limit: int) -> list[Span] | None:
    """None if the server has no v3, or an early one, with other parameters and an OTLP from before 1.0."""
    asked = {"serviceName": service, "startTimeMin": iso(start), "startTimeMax": iso(end), "searchDepth": limit}
    asked["rawTraces"] = "true"  # adjusting for clock skew would move the steps
    try:
        answer = client.ask("/api/v3/traces", {f"query.{key}": value for key, value in asked.items()})
    except BadAnswer as error:
        if error.status == 404 and error.body.lstrip().startswith(b"{") and b'"error"' in error.body:
            return []  # its answer when nothing matches
        if error.status in (400, 404, 501):
            return None
        raise
    is_early = b'"instrumentationLibrarySpans"' in answer or not answer.lstrip().startswith(b"{")
    return None if is_early else spans_in(answer)


def _search_v1(client: BackendClient, query: Query, service: str, start: int, end: int, limit: int) -> list[Span]:
    asked = {"service": service, "start": start // _MICROSECOND, "end": end // _MICROSECOND, "limit": limit}
    answer = client.ask_for(_V1Answer, "/api/traces", asked)
    for error in answer.errors or ():
        query.miss(f"some traces of {service}: {error.msg[:200]}")
    return spans_in(answer.data or [])
