"""Langfuse 4's observations API. A light listing names the traces, which are then fetched many to a request.

The free plan allows 30 requests a minute. The keys choose the project, and `--service` is applied here.
"""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from otel_handoff._pull.backend_client import BackendClient, BadAnswer, basic, spans_in, variable
from otel_handoff._pull.pull_query import Query, batches, iso, paged, traces_named
from otel_handoff._readers import fields
from otel_handoff._span import Span

CHOOSES_BY = "service"
VARIABLES = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")

PAGE = 1000
TRACES_AT_ONCE = 50
KEYS_AT_ONCE = 50
CUT_CHARACTERS = 200
"""A metadata value stops here, unless its key is named in the request."""

_FIELDS = "core,basic,io,metadata,usage,trace_context"

_Row = dict[str, Any]


class _Meta(Struct):
    cursor: str | None = None


class _Page(Struct):
    data: list[_Row]
    meta: _Meta | None = None


def credentials() -> dict[str, str]:
    return basic(*map(variable, VARIABLES))


def traces(client: BackendClient, query: Query) -> Iterator[list[Span]]:
    listed = _rows(client, fields="core", fromStartTime=iso(query.since), toStartTime=iso(query.until))
    own_ids = (row["traceId"] for row in listed if query.wanted([fields.trace_id(row.get("traceId"))]))
    for trace_ids in batches(own_ids, TRACES_AT_ONCE):
        with query.getting(traces_named(trace_ids)):
            spans = spans_in(msgspec.json.encode(_whole(client, query, trace_ids)))
            if query.name:
                chosen = {span.trace_id for span in spans if span.resource.get("service.name") == query.name}
                query.seen -= {span.trace_id for span in spans} - chosen
                spans = [span for span in spans if span.trace_id in chosen]
            yield spans


def _whole(client: BackendClient, query: Query, trace_ids: list[str]) -> list[_Row]:
    """The traces' observations, with the metadata values that were cut asked for once more."""
    chosen = json.dumps([{"type": "stringOptions", "column": "traceId", "operator": "any of", "value": trace_ids}])
    found = _rows(client, fields=_FIELDS, filter=chosen)
    rows = {(row["traceId"], row.get("id")): row for row in found if row.get("traceId") in trace_ids}
    long_keys = {key for row in rows.values() for key, value in _metadata(row).items() if _is_long(value)}
    for keys in batches(sorted(long_keys), KEYS_AT_ONCE):
        for fuller in _rows(client, fields="core,metadata", filter=chosen, expandMetadata=",".join(keys)):
            if row := rows.get((fuller.get("traceId"), fuller.get("id"))):
                row["metadata"] = _metadata(row) | {
                    key: value for key, value in _metadata(fuller).items() if key in keys
                }
    values = (value for row in rows.values() for key, value in _metadata(row).items() if "," in key)
    query.cut += sum(map(_is_long, values))  # a key with a comma cannot be named
    return list(rows.values())


def _rows(client: BackendClient, **asked: str) -> Iterator[_Row]:
    def page(cursor: str | None) -> tuple[list[_Row], str | None]:
        try:
            answer = client.ask_for(_Page, "/api/public/v2/observations", asked | {"limit": PAGE, "cursor": cursor})
        except BadAnswer as error:
            if error.status == 404:
                raise BadAnswer(f"{error}. Pulling needs Langfuse 4; from Langfuse 3, export the traces") from None
            raise
        return [row for row in answer.data if row.get("traceId")], answer.meta.cursor if answer.meta else None

    return paged(page)


def _metadata(row: _Row) -> _Row:
    return fields.as_mapping(row.get("metadata"))


def _is_long(value: object) -> bool:
    return isinstance(value, str) and len(value) >= CUT_CHARACTERS
