"""MLflow 3's REST API. A search gives the traces that began in the range, which are then fetched by their ids."""

from collections.abc import Iterator

from msgspec import Raw, Struct

from otel_handoff._pull.backend_client import BackendClient, basic, bearer, spans_in, variable
from otel_handoff._pull.pull_query import Query, batches, paged, traces_named
from otel_handoff._readers import fields
from otel_handoff._span import Span

CHOOSES_BY = "project"
VARIABLES = ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")

PAGE = 500
TRACES_AT_ONCE = 20

_MILLISECOND = 10**6


class _Experiment(Struct):
    experiment_id: str
    name: str


class _Info(Struct):
    trace_id: str


class _Page(Struct):
    experiments: list[_Experiment] = []
    traces: list[_Info] = []
    next_page_token: str | None = None


class _Traces(Struct):
    traces: list[Raw] = []


def credentials() -> dict[str, str]:
    token, user, password = map(variable, VARIABLES)
    return basic(user, password) if user and password else bearer(token)  # in the order of MLflow's own client


def traces(client: BackendClient, query: Query) -> Iterator[list[Span]]:
    for name, experiment_id in _experiments(client, query).items():
        for found in batches(_search(client, query, experiment_id), PAGE):
            own_ids = {fields.trace_id(trace_id.removeprefix("tr-")): trace_id for trace_id in found}
            for trace_ids in batches(query.wanted(own_ids), TRACES_AT_ONCE):
                with query.getting(traces_named(trace_ids)):
                    asked = {"trace_ids": [own_ids[trace_id] for trace_id in trace_ids]}
                    spans = spans_in(client.ask_for(_Traces, "/api/3.0/mlflow/traces/batchGet", asked).traces)
                    resource = {"service.name": name}
                    for span in spans:
                        span.resource = span.resource or resource
                    yield spans


def _experiments(client: BackendClient, query: Query) -> dict[str, str]:
    """The ids of those to pull, by name. `--project` takes a name or an id."""

    def page(token: str | None) -> tuple[list[_Experiment], str | None]:
        asked = {"max_results": PAGE} | ({"page_token": token} if token else {})
        answer = client.ask_for(_Page, "/api/2.0/mlflow/experiments/search", post=asked)
        return answer.experiments, answer.next_page_token

    ids = {experiment.name: experiment.experiment_id for experiment in paged(page)}
    by_id = [name for name in ids if ids[name] == query.name and query.name not in ids]
    return {name: ids[name] for name in by_id or query.chosen(ids, "experiment")}


def _search(client: BackendClient, query: Query, experiment_id: str) -> Iterator[str]:
    since, until = query.since // _MILLISECOND, -(-query.until // _MILLISECOND)
    asked = {
        "locations": [{"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": experiment_id}}],
        "filter": f"trace.timestamp_ms >= {since} AND trace.timestamp_ms < {until}",
        "order_by": ["timestamp_ms ASC"],  # its cursor is an offset, so new traces must come last
        "max_results": PAGE,
    }

    def page(token: str | None) -> tuple[list[str], str | None]:
        post = asked | ({"page_token": token} if token else {})
        answer = client.ask_for(_Page, "/api/3.0/mlflow/traces/search", post=post)
        return [info.trace_id for info in answer.traces], answer.next_page_token

    return paged(page)
