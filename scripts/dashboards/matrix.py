"""The dashboard that shows where runs break."""

import json
from urllib.parse import quote

from grafana_foundation_sdk.builders import dashboard, table
from grafana_foundation_sdk.models import dashboard as model

from otel_handoff import _names as names
from otel_handoff._names import prometheus_label as label

from .panels import IN_SERVICE, bars, grid, label_variable, number, page, properties, ranking, rows, total, transform
from .promql import FROM, SERVICE, TO, block, none_of

ROW = "last_success"
COLUMN = "first_failure"
TOTAL = "(total)"
CORNER = "Last success ↓  First failure →"
# By heading, since an index would find a state called "0" first.
CLICKED_ROW = f'__data.fields["{CORNER}"]'
PAIR = f"{FROM}, {TO}"
RESULT = label(names.RUN_RESULT)

# How many quotes and backslashes a state's name may hold, and its link still work.
MAX_ESCAPES = 4


def linkable(cells: str) -> str:
    """Names each cell by its states as they stand inside a JSON string.

    Jaeger takes its tags as JSON inside a URL. Grafana can escape a value for one of the two, so the query does the
    other. Each `label_replace` puts a backslash before the first quote or backslash that has none yet.
    """
    steps = []
    for source, target in ((FROM, ROW), (TO, COLUMN)):
        steps.append(f'"{target}", "$1", "{source}", "(.*)"')
        steps += [rf'"{target}", `$1\$2`, "{target}", `((?:[^"\\]|\\["\\])*)(".*|\\(?:[^"\\].*)?)`'] * MAX_ESCAPES
    escaped = "label_replace(" * len(steps) + block(cells) + "".join(f",\n{step})" for step in steps)
    return f"max by ({ROW}, {COLUMN}) {block(escaped)}"


def search(last_success: str, first_failure: str = "") -> list[dict[str, object]]:
    """A link to Jaeger's search for a cell's verdicts, given the Grafana variables that hold its states."""
    tags = {names.RUN_RESULT: "failed", names.FROM: "ROW"} | ({names.TO: "COLUMN"} if first_failure else {})
    encoded = quote(json.dumps(tags, separators=(",", ":")))
    for mark, variable in (("ROW", last_success), ("COLUMN", first_failure)):
        encoded = encoded.replace(mark, f"${{{variable}:percentencode}}")
    url = (
        f"${{jaeger:raw}}/search?service=${{jaeger_service:percentencode}}&operation={names.VERDICT_SPAN}"
        f"&tags={encoded}&lookback=custom&start=${{__from}}000&end=${{__to}}000&limit=100"
    )
    return [{"title": "Find these runs in Jaeger", "url": url, "targetBlank": True}]


def failures() -> str:
    return f"{total(names.FAILURES, PAIR)} > 0"


def rates() -> str:
    # A run enters (workflow) only by failing, so that column is measured against all runs.
    rated = (none_of(FROM, names.UNKNOWN), none_of(TO, names.UNKNOWN, names.WORKFLOW_STATE))
    in_no_step = total(names.FAILURES, PAIR, f'{TO}="{names.WORKFLOW_STATE}"')
    return (
        f"{total(names.FAILURES, PAIR)} / {total(names.TRANSITIONS, PAIR, *rated)} > 0\n"
        f"or {in_no_step} / scalar({total(names.RUNS)}) > 0"
    )


def heat_map(title: str, description: str, cells: str, look: dict[str, object]) -> table.Panel:
    blank = {"type": "special", "options": {"match": "null", "result": {"text": " ", "color": "transparent"}}}
    heat = {
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
        "custom.align": "center",
        "custom.minWidth": 170,
        "custom.wrapHeaderText": True,
        "color": {"mode": "continuous-YlRd"},
        "min": 0,
        "mappings": [blank],
        "links": search(CLICKED_ROW, "__field.name"),
    }
    return (
        grid(title, description)
        # groupingToMatrix does nothing unless it is given exactly one frame: one instant query, as a table.
        .with_target(rows(linkable(cells)))
        .with_transformation(transform("sortBy", sort=[{"field": COLUMN}]))
        .with_transformation(
            transform("groupingToMatrix", rowField=ROW, columnField=COLUMN, valueField="Value", emptyValue="null")
        )
        .with_transformation(transform("sortBy", sort=[{"field": f"{ROW}\\{COLUMN}"}]))
        .override_by_field_type("number", properties(heat | look))
        .override_by_field_type("string", properties({"displayName": CORNER, "custom.width": 230}))
        .no_value("No failed runs")
        .span(24)
        .height(13)
    )


def count_matrix() -> table.Panel:
    plain = {"custom.cellOptions": {"type": "auto"}, "custom.width": 90, "links": search(CLICKED_ROW)}
    return (
        heat_map(
            "Failed runs",
            "Each failed run is in one cell: the row is the last state that ended well, the column is the first that "
            "failed. Click a cell for its traces.",
            failures(),
            {"decimals": 0, "custom.footer.reducers": ["sum"]},
        )
        .with_transformation(transform("calculateField", mode="reduceRow", reduce={"reducer": "sum"}, alias=TOTAL))
        .override_by_name(TOTAL, properties(plain))
    )


def hotspots() -> table.Panel:
    return (
        ranking(
            "Hotspots",
            "The cells of the matrix, hottest first. Click a count for its traces.",
            {ROW: "Last success", COLUMN: "First failure"},
            {"Failed runs": linkable(failures()), "Failure rate": linkable(rates())},
        )
        .override_by_name(
            "Failed runs", properties({"links": search(f"__data.fields.{ROW}", f"__data.fields.{COLUMN}")})
        )
        .override_by_name("Failure rate", properties({"unit": "percentunit", "decimals": 1}))
        .height(10)
    )


def build() -> dashboard.Dashboard:
    runs = total(names.RUNS)
    failed = total(names.RUNS, "", f'{RESULT}="failed"') + f" or 0 * {runs}"
    recovered = total(names.RUNS, "", f'{RESULT}="recovered"') + f" or 0 * {runs}"
    jaeger = "http://localhost:16686"
    # Jaeger searches one service at a time, so this dashboard shows one.
    return (
        page("otel-handoff-matrix", "Transition failure matrix", "Where multi-agent runs break.", many_services=False)
        .with_variable(
            label_variable("jaeger_service", "Service in Jaeger", SERVICE, IN_SERVICE, many=False)
            .description("The service that links search in. Type another if the counters carry a different name.")
            # Prometheus puts service.namespace and a slash before the name.
            .regex(r"/^(?:[^\/]*\/)?(.*)$/")
            .allow_custom_value(True)
            # Each refresh would undo a name that was typed in.
            .refresh(model.VariableRefresh.ON_DASHBOARD_LOAD)
        )
        .with_variable(
            dashboard.TextBoxVariable("jaeger")
            .label("Jaeger")
            .default_value(jaeger)
            .current(model.VariableOption(text=jaeger, value=jaeger))
        )
        .with_panel(number("Runs", names.RUNS.meaning, runs))
        .with_panel(number("Failed", "Runs with a fault that nothing healed or absorbed.", failed, alarming=True))
        .with_panel(
            number("Share failed", "Failed runs among all.", f"{block(failed)} / ({runs} > 0)")
            .unit("percentunit")
            .decimals(1)
        )
        .with_panel(
            number("Recovered", "Runs whose every fault was healed or absorbed. They are in no cell.", recovered)
        )
        .with_panel(count_matrix())
        .with_panel(hotspots())
        .with_panel(
            bars(
                "Failed runs by cause",
                "Each dot is an example, and links to its trace.",
                names.FAILURES,
                label(names.CAUSE),
                exemplars=True,
            ).height(10)
        )
        .with_panel(
            heat_map(
                "Failure rate",
                f"Failed runs per transition. The column {names.WORKFLOW_STATE} is per run, and {names.UNKNOWN} has "
                "no rate. Check a high rate against its count above.",
                rates(),
                {"unit": "percentunit", "decimals": 1},
            )
        )
    )
