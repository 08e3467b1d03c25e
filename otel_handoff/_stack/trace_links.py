"""The searches that cells and alerts link to, and how each is spelled for Jaeger and for Tempo.

A cell's link is a Grafana data link, and an alert's is a Prometheus template. Both are filled in with users' names, so
each spelling escapes them for the place where they land.
"""

import json
import re
from typing import NamedTuple
from urllib.parse import quote

from otel_handoff import _names as names
from otel_handoff._names import prometheus_label

JAEGER_URL = "http://localhost:16686"
GRAFANA_URL = "http://localhost:3000"

ROW = "last_success"
COLUMN = "first_failure"
CORNER = "Last success ↓  First failure →"
# By heading, since an index would find a state called "0" first.
_CLICKED_ROW = f'__data.fields["{CORNER}"]'


class Search(NamedTuple):
    """Finds spans of one service by their attributes."""

    filled: dict[str, str]
    """Attributes whose value is the clicked cell's or the alert's: the variable that holds each."""
    fixed: dict[str, str]
    verdicts: bool = False
    """Whether it looks at verdict spans alone."""


def _labels(*attributes: str) -> dict[str, str]:
    return {attribute: f"$labels.{prometheus_label(attribute)}" for attribute in attributes}


_FAILED = {names.RUN_RESULT: "failed"}

CELL_SEARCHES = {
    "cell": Search({names.FROM: _CLICKED_ROW, names.TO: "__field.name"}, _FAILED, verdicts=True),
    "row": Search({names.FROM: _CLICKED_ROW}, _FAILED, verdicts=True),
    "hotspot": Search({names.FROM: f"__data.fields.{ROW}", names.TO: f"__data.fields.{COLUMN}"}, _FAILED, True),
}
ALERT_SEARCHES = {
    "cell": Search(_labels(names.WORKFLOW, names.FROM, names.TO), _FAILED, verdicts=True),
    "workflow": Search(_labels(names.WORKFLOW), _FAILED, verdicts=True),
    "model": Search({}, _FAILED | {names.ORIGIN: "model"}, verdicts=True),
    "state": Search(_labels(names.WORKFLOW, names.TO), {}),
    "finding": Search(_labels(names.RULE), {}),
    "swallowed": Search(_labels(names.WORKFLOW), {names.RULE: "swallowed_error"}, verdicts=True),
}

# A scraped app names its service. From OTLP, `job` is service.namespace, a slash and the name.
_ALERTS_SERVICE = '(or $labels.service_name (reReplaceAll "^[^/]*/" "" $labels.job))'


def jaeger_cell_link(search: Search) -> str:
    """The query has escaped the states for JSON already."""
    tags = search.fixed | {key: _slot(variable) for key, variable in search.filled.items()}
    return (
        f"${{jaeger:raw}}/search?service=${{jaeger_service:percentencode}}&operation={names.VERDICT_SPAN}"
        f"&tags={_encoded(tags)}&lookback=custom&start=${{__from}}000&end=${{__to}}000&limit=100"
    )


def jaeger_alert_link(search: Search) -> str:
    """Jaeger matches the fields of a span's events as it does tags."""
    values = search.filled | {key: json.dumps(value) for key, value in search.fixed.items()}
    tags = dict(sorted(values.items(), key=lambda tag: tag[0] in (names.FROM, names.TO)))
    pattern = "{" + ",".join(f'"{key}":%q' for key in tags) + "}"
    return (
        f'{{{{ or $externalLabels.jaeger_url "{JAEGER_URL}" }}}}/search?service={{{{ {_ALERTS_SERVICE} | urlquery }}}}'
        f"{f'&operation={names.VERDICT_SPAN}' if search.verdicts else ''}&lookback=6h"
        f"&tags={{{{ printf `{pattern}` {' '.join(tags.values())} | urlquery }}}}"
    )


def tempo_cell_link(search: Search, datasource: str) -> str:
    """States stand in TraceQL's raw strings, so the escaping for JSON is all that they need."""
    values = [f"`{_slot(variable)}`" for variable in ("jaeger_service", *search.filled.values())]
    return _explore(_traceql(search, values), datasource, _slot("__from"), _slot("__to"))


def tempo_alert_link(search: Search, datasource: str) -> str:
    """The template quotes each value for TraceQL, and then the whole query for JSON."""
    values = [_ALERTS_SERVICE, *search.filled.values()]
    query = f"printf `{_traceql(search, ['%q'] * len(values))}` {' '.join(values)}"
    page = _explore("QUERY", datasource, "now-6h", "now")
    link = page.replace(_encoded("QUERY"), f'{{{{ {query} | printf "%q" | urlquery }}}}', 1)
    return f'{{{{ or $externalLabels.grafana_url "{GRAFANA_URL}" }}}}{link}'


def _traceql(search: Search, values: list[str]) -> str:
    """`values` are the service and then the search's filled attributes, as they stand in the query."""
    service, *filled = values
    tags = dict(zip(search.filled, filled, strict=True)) | {key: json.dumps(v) for key, v in search.fixed.items()}
    conditions = [f"resource.service.name = {service}"]
    conditions += [f'name = "{names.VERDICT_SPAN}"'] * search.verdicts
    conditions += [f"{'event' if key == names.RULE else 'span'}.{key} = {value}" for key, value in tags.items()]
    return "{ " + " && ".join(conditions) + " }"


def _explore(traceql: str, datasource: str, start: str, end: str) -> str:
    query = {"refId": "A", "query": traceql, "queryType": "traceql", "limit": 100}
    pane = {
        "queries": [query | {"datasource": {"type": "tempo", "uid": datasource}}],
        "datasource": datasource,
        "range": {"from": start, "to": end},
    }
    return f"/explore?schemaVersion=1&panes={_encoded({'a': pane})}"


_VARIABLES = ["jaeger_service", "__from", "__to", *(v for s in CELL_SEARCHES.values() for v in s.filled.values())]


def _slot(variable: str) -> str:
    """Stands for a Grafana variable until `_encoded` has escaped what is around it."""
    return f"~{_VARIABLES.index(variable)}~"


def _encoded(document: object) -> str:
    text = quote(json.dumps(document, separators=(",", ":")), safe="")
    return re.sub(r"~(\d+)~", lambda slot: f"${{{_VARIABLES[int(slot[1])]}:percentencode}}", text)
