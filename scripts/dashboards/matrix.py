"""The dashboard that shows where runs break."""

from grafana_foundation_sdk.builders import dashboard, table, timeseries
from grafana_foundation_sdk.models import dashboard as model

from otel_handoff import _names as names
from otel_handoff._names import prometheus_label as label
from otel_handoff._stack.trace_links import CELL_SEARCHES, COLUMN, CORNER, JAEGER_URL, ROW, jaeger_cell_link

from .panels import (
    IN_SERVICE,
    bars,
    chosen,
    counts,
    grid,
    label_variable,
    lines,
    number,
    page,
    per_bar,
    properties,
    ranking,
    reporting,
    rows,
    total,
    transform,
)
from .promql import (
    ERROR_TYPE,
    FAILED_OUTCOME,
    FROM,
    ORIGIN,
    RESOLUTION,
    RULE,
    SCRAPED_SERVICE,
    SERVICE,
    TO,
    block,
    none_of,
)

TOTAL = "(total)"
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


def search(name: str) -> list[dict[str, object]]:
    return [{"title": "Find these runs in Jaeger", "url": jaeger_cell_link(CELL_SEARCHES[name]), "targetBlank": True}]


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
        "links": search("cell"),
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
        .override_by_name(f"{ROW}\\{COLUMN}", properties({"displayName": CORNER, "custom.width": 230}))
        .no_value("No failed runs")
        .span(24)
        .height(13)
    )


def count_map(title: str, description: str, cells: str, linked: bool) -> table.Panel:
    look = {"decimals": 0, "custom.footer.reducers": ["sum"], "links": search("cell") if linked else []}
    as_text = [{"targetField": TOTAL, "destinationType": "string"}]
    return (
        heat_map(title, description, cells, look)
        .with_transformation(transform("calculateField", mode="reduceRow", reduce={"reducer": "sum"}, alias=TOTAL))
        # Grafana's colour scale ends at the largest number in the table, which would be a total.
        .with_transformation(transform("convertFieldType", conversions=as_text))
        .override_by_name(
            TOTAL, properties({"custom.align": "right", "custom.width": 90, "links": search("row") if linked else []})
        )
    )


def fault_map() -> table.Panel:
    return count_map(
        "All faults",
        "Every fault, whether or not it failed its run. Choose the kinds under Faults, at the top.",
        f"{total(names.FAULTS, PAIR, chosen(RESOLUTION, 'resolution'))} > 0",
        # A verdict span names the pair of a failed run only.
        linked=False,
    ).no_value("No faults")


def recoveries() -> table.Panel:
    def faults(resolutions: str) -> str:
        return total(names.FAULTS, PAIR, f'{RESOLUTION}=~"{resolutions}"') + " > 0"

    return ranking(
        "Where recovered runs broke",
        "Faults that failed no run. A retry or fallback made good a healed one. An absorbed one was only caught, and "
        "a swallowed one is an absorbed error with no work after it.",
        {FROM: "From", TO: "To"},
        {
            "Faults": faults("healed|absorbed"),
            "Healed": faults("healed"),
            "Absorbed": faults("absorbed"),
            "Swallowed": f"{total(names.SWALLOWED, PAIR)} > 0",
        },
    )


def failed_outcomes() -> timeseries.Panel:
    runs = per_bar(names.RUNS, "")
    share = f"{block(per_bar(names.OUTCOMES, '', FAILED_OUTCOME) + f' or 0 * {runs}')} / ({runs} > 0)"
    description = "Failed evaluations and feedback, against the runs that closed in the same time."
    return lines("Failed outcomes per run", description, share, "failed").interval("5m").unit("percentunit").decimals(1)


def linked_service() -> dashboard.QueryVariable:
    """The name that the spans carry: a scraped app's own label, else `job` without its namespace."""
    in_range = f"last_over_time({reporting(IN_SERVICE)}[$__range])"
    from_job = f'label_replace({in_range}, "name", "$1", "{SERVICE}", "(?:[^/]*/)?(.*)")'
    named = f'label_replace({from_job}, "name", "$1", "{SCRAPED_SERVICE}", "(.+)")'
    return (
        label_variable("jaeger_service", "Service in Jaeger", SERVICE, many=False)
        .description("The service that links search in. Type another if the counters carry a different name.")
        .query(f"query_result(group by (name) ({named}))")
        .regex('/name="(.*)"/')
        .allow_custom_value(True)
        # Each refresh would undo a name that was typed in.
        .refresh(model.VariableRefresh.ON_DASHBOARD_LOAD)
    )


def hotspots() -> table.Panel:
    return (
        ranking(
            "Hotspots",
            "The cells of the matrix, hottest first. Click a count for its traces.",
            {ROW: "Last success", COLUMN: "First failure"},
            {"Failed runs": linkable(failures()), "Failure rate": linkable(rates())},
        )
        .override_by_name("Failed runs", properties({"links": search("hotspot")}))
        .override_by_name("Failure rate", properties({"unit": "percentunit", "decimals": 1}))
        .height(10)
    )


def build() -> dashboard.Dashboard:
    runs = total(names.RUNS)
    failed = total(names.RUNS, "", f'{RESULT}="failed"') + f" or 0 * {runs}"
    recovered = total(names.RUNS, "", f'{RESULT}="recovered"') + f" or 0 * {runs}"
    # Jaeger searches one service at a time, so this dashboard shows one.
    return (
        page("otel-handoff-matrix", "Transition failure matrix", "Where multi-agent runs break.", many_services=False)
        .with_variable(
            dashboard.CustomVariable("resolution")
            .label("Faults")
            .description("The faults that the panel All faults draws.")
            .values("unresolved,absorbed,healed")
            .multi(True)
            .include_all(True)
            .all_value(".*")
            .current(model.VariableOption(text="All", value="$__all"))
        )
        .with_variable(linked_service())
        .with_variable(
            dashboard.TextBoxVariable("jaeger")
            .label("Jaeger")
            .default_value(JAEGER_URL)
            .current(model.VariableOption(text=JAEGER_URL, value=JAEGER_URL))
        )
        .with_panel(number("Runs", names.RUNS.meaning, runs))
        .with_panel(number("Failed", "Runs with a fault that nothing healed or absorbed.", failed, alarming=True))
        .with_panel(
            number("Share failed", "Failed runs among all.", f"{block(failed)} / ({runs} > 0)")
            .unit("percentunit")
            .decimals(1)
        )
        .with_panel(number("Recovered", "Runs whose every fault was healed or absorbed.", recovered))
        .with_panel(
            count_map(
                "Failed runs",
                "Each failed run is in one cell: the row is the last state that ended well, the column is the first "
                "that failed. Click a cell for its traces.",
                failures(),
                linked=True,
            ).no_value("No failed runs. Faults that runs recovered from are below.")
        )
        .with_panel(recoveries())
        .with_panel(
            counts("Findings", "What the checks found, by rule and state.", names.FINDINGS, {RULE: "Rule", TO: "State"})
        )
        .with_panel(hotspots())
        .with_panel(
            counts(
                "What failed",
                "Failed runs by error. One error with the origin `model` in many states is the provider's.",
                names.FAILURES,
                {ERROR_TYPE: "Error", ORIGIN: "Origin", FROM: "Last success", TO: "First failure"},
            ).height(10)
        )
        .with_panel(
            bars(
                "Failed runs by cause",
                "Each dot is an example, and links to its trace.",
                names.FAILURES,
                label(names.CAUSE),
                exemplars=True,
            ).span(8)
        )
        .with_panel(
            bars(
                "Failed runs by error", "By origin and type of error.", names.FAILURES, f"{ORIGIN}, {ERROR_TYPE}"
            ).span(8)
        )
        .with_panel(failed_outcomes().span(8))
        .with_panel(fault_map())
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
