"""LangSmith's v2 runs API. A light listing names the traces. Those that lie close in time are then fetched together.

Its rate limit counts requests, so only a trace that may reach outside the range has a request of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from otel_handoff._pull.backend_client import BackendClient, spans_in, variable
from otel_handoff._pull.pull_query import Query, batches, iso, paged, traces_named
from otel_handoff._readers import fields
from otel_handoff._span import Span

CHOOSES_BY = "project"
VARIABLES = ("LANGSMITH_API_KEY", "LANGSMITH_WORKSPACE_ID")

PAGE = 1000
PROJECTS_PAGE = 100
TRACES_AT_ONCE = 100

_SECOND = 10**9
_DAY = 24 * 3600 * _SECOND
_WIDEST = 400 * _DAY
_LISTED = ["ID", "TRACE_ID", "START_TIME", "END_TIME", "PROJECT_ID"]
_WHOLE = [
    *_LISTED,
    *("NAME", "RUN_TYPE", "STATUS", "ERROR", "PARENT_RUN_IDS", "DOTTED_ORDER", "INPUTS", "OUTPUTS"),
    *("EXTRA", "METADATA", "TAGS", "THREAD_ID", "PROMPT_TOKENS", "COMPLETION_TOKENS", "TOTAL_TOKENS"),
]

_Row = dict[str, Any]


class _Project(Struct):
    id: str
    name: str


class _Page(Struct):
    items: list[_Row] = []
    next_cursor: str | None = None


@dataclass
class _Extent:
    """When a trace's listed runs began and ended."""

    start: int
    end: int = 0
    is_closed: bool = False
    """Its root is among them, and has ended."""


def credentials() -> dict[str, str]:
    key, workspace = variable(VARIABLES[0], "LANGCHAIN_API_KEY"), variable(VARIABLES[1])
    return {name: value for name, value in (("x-api-key", key), ("X-Tenant-Id", workspace)) if value}


def traces(client: BackendClient, query: Query) -> Iterator[list[Span]]:
    client.url = client.url.removesuffix("/api/v1").removesuffix("/api")  # as in a self-hosted LANGSMITH_ENDPOINT
    names = _projects(client, query)

    def runs(selects: list[str], since: int, until: int, **more: str) -> Iterator[_Row]:
        for start in range(since, until, _WIDEST) if names else ():
            window = {"min_start_time": iso(start), "max_start_time": iso(min(start + _WIDEST, until))}
            yield from _runs(client, {"project_ids": list(names), "selects": selects, **window, **more})

    extents = _extents(runs(_LISTED, query.since, query.until))
    wanted = [own for own in sorted(extents, key=lambda own: extents[own].start) if query.wanted([_hex(own)])]
    closed = [own for own in wanted if extents[own].is_closed]
    for batch in [*batches(closed, TRACES_AT_ONCE), *([own] for own in wanted if not extents[own].is_closed)]:
        start, end = extents[batch[0]].start, max(extents[own].end for own in batch)
        with query.getting(traces_named(batch)):
            if batch[1:]:
                rows = runs(_WHOLE, start - _SECOND, end + _SECOND)
            else:
                rows = runs(_WHOLE, max(0, start - 30 * _DAY), end + 30 * _DAY, trace_id=batch[0])
            named = [{"session_name": names.get(r.get("project_id", ""))} | r for r in rows if r["trace_id"] in batch]
            yield spans_in(msgspec.json.encode(named))


def _projects(client: BackendClient, query: Query) -> dict[str, str]:
    """The names of those to pull, by id. `--project` takes a name or an id."""

    def page(offset: str | None) -> tuple[list[_Project], str | None]:
        found = client.ask_for(list[_Project], "/api/v1/sessions", {"limit": PROJECTS_PAGE, "offset": offset or 0})
        return found, str(int(offset or 0) + len(found)) if len(found) == PROJECTS_PAGE else None

    if query.name and len(_hex(query.name)) == 32 and query.name.count("-") == 4:
        return {query.name: query.name}
    ids = {project.name: project.id for project in paged(page)}
    return {ids[name]: name for name in query.chosen(ids, "project")}


def _runs(client: BackendClient, asked: _Row) -> Iterator[_Row]:
    def page(cursor: str | None) -> tuple[list[_Row], str | None]:
        post = asked | {"page_size": PAGE} | ({"cursor": cursor} if cursor else {})
        answer = client.ask_for(_Page, "/api/v2/runs/query", post=post)
        return [row for row in answer.items if row.get("trace_id")], answer.next_cursor

    return paged(page)


def _extents(rows: Iterator[_Row]) -> dict[str, _Extent]:
    extents: dict[str, _Extent] = {}
    for row in rows:
        start, end = (fields.nanoseconds(row.get(key)) for key in ("start_time", "end_time"))
        extent = extents.setdefault(row["trace_id"], _Extent(start))
        extent.start, extent.end = min(extent.start, start), max(extent.end, start, end)
        extent.is_closed |= row.get("id") == row["trace_id"] and end > 0
    return extents


def _hex(uuid: str) -> str:
    return fields.trace_id(uuid.replace("-", ""))
