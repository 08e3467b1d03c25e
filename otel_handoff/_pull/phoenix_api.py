"""Arize Phoenix's REST API. The spans that began in the range name the traces, which are then fetched by their ids."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from msgspec import Raw, Struct

from otel_handoff._pull.backend_client import BackendClient, bearer, listed_headers, spans_in, variable
from otel_handoff._pull.pull_query import Query, batches, iso, paged, traces_named
from otel_handoff._span import Span

CHOOSES_BY = "project"
VARIABLES = ("PHOENIX_API_KEY", "PHOENIX_CLIENT_HEADERS")

PAGE = 1000
TRACES_AT_ONCE = 50

_T = TypeVar("_T")


class _Page(Struct, Generic[_T]):
    data: list[_T]
    next_cursor: str | None = None


class _Project(Struct):
    name: str
    id: str = ""


class _Context(Struct):
    trace_id: str


class _Listed(Struct):
    context: _Context


def credentials() -> dict[str, str]:
    return bearer(variable("PHOENIX_API_KEY")) | listed_headers("PHOENIX_CLIENT_HEADERS")


def traces(client: BackendClient, query: Query) -> Iterator[list[Span]]:
    def rows(shape: type[_Page[_T]], path: str, **asked: Any) -> Iterator[_T]:
        def page(cursor: str | None) -> tuple[list[_T], str | None]:
            answer = client.ask_for(shape, path, asked | {"cursor": cursor})
            return answer.data, answer.next_cursor

        return paged(page)

    projects = {project.name: project.id for project in rows(_Page[_Project], "/v1/projects")}
    for name in query.chosen(projects, "project"):
        # A name with a slash, `?` or `#` is not taken in a path.
        path = f"/v1/projects/{quote(projects[name] if set(name) & set('/?#') else name, safe='')}/spans"
        listed = rows(_Page[_Listed], path, start_time=iso(query.since), end_time=iso(query.until), limit=PAGE)
        new = (trace_id for row in listed for trace_id in query.wanted([row.context.trace_id]))
        for trace_ids in batches(new, TRACES_AT_ONCE):
            with query.getting(traces_named(trace_ids)):
                spans = spans_in(list(rows(_Page[Raw], path, trace_id=trace_ids, limit=PAGE)))
                resource = {"service.name": name}  # Phoenix keeps no resource
                for span in spans:
                    span.resource = resource
                yield [span for span in spans if span.trace_id in trace_ids]
