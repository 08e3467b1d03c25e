"""What the two dashboards share: variables, queries and the look of their panels."""

import json
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from otel_handoff import _names as names
from otel_handoff._names import Metric

from .promql import LONG_LOOK_BACK, SCRAPED_SERVICE, SERVICE, VERSION, WORKFLOW, counted, series, sum_by

PROMETHEUS = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
TAG = "otel-handoff"


def chosen(label: str, variable: str) -> str:
    # In a raw string, quotes and backslashes need no second escaping, which Grafana's versions do differently.
    return f"{label}=~`${{{variable}:regex}}`"


IN_JOB = chosen(SERVICE, "service")
IN_SERVICE = f"{IN_JOB}, {chosen(SCRAPED_SERVICE, 'app')}"


def selected(metric: Metric, *matchers: str) -> str:
    in_workflow = [chosen(WORKFLOW, "workflow")] if names.WORKFLOW in metric.labels else []
    return series(metric, IN_SERVICE, chosen(VERSION, "version"), *in_workflow, *matchers)


def total(metric: Metric, by: str = "", *matchers: str) -> str:
    """The count over the dashboard's whole time range."""
    return sum_by(by, counted(selected(metric, *matchers), "$__range", LONG_LOOK_BACK))


def per_bar(metric: Metric, by: str, *matchers: str) -> str:
    return sum_by(by, counted(selected(metric, *matchers), "$__interval"))


def rows(expression: str, ref_id: str = "A") -> prometheus.Dataquery:
    query = prometheus.Dataquery().datasource(PROMETHEUS).ref_id(ref_id).expr(expression)
    return query.instant().format(PromQueryFormat.TABLE)


def transform(name: str, **settings: object) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(id_val=name, options=settings)


def properties(settings: dict[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(id_val=key, value=value) for key, value in settings.items()]


def number(title: str, description: str, expression: str, alarming: bool = False) -> stat.Panel:
    steps = [model.Threshold(value=None, color="text")]
    if alarming:
        steps.append(model.Threshold(value=1, color="red"))
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(PROMETHEUS)
        .with_target(prometheus.Dataquery().datasource(PROMETHEUS).ref_id("A").expr(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .decimals(0)
        .span(6)
        .height(4)
    )


def lines(title: str, description: str, expression: str, legend: str, exemplars: bool = False) -> timeseries.Panel:
    query = prometheus.Dataquery().datasource(PROMETHEUS).ref_id("A").expr(expression).range()
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(PROMETHEUS)
        .with_target(query.legend_format(legend).exemplar(exemplars))
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(options.LegendDisplayMode.LIST)
            .placement(options.LegendPlacement.BOTTOM)
        )
        .interval("1m")
        .max_data_points(120)
        .min(0)
        .decimals(0)
        .no_value("None in this time range")
        .span(12)
        .height(8)
    )


def bars(
    title: str, description: str, metric: Metric, by: str, *matchers: str, exemplars: bool = False
) -> timeseries.Panel:
    legend = " ".join("{{" + name + "}}" for name in by.split(", "))
    panel = (
        lines(title, description, per_bar(metric, by, *matchers), legend, exemplars)
        .draw_style(options.GraphDrawStyle.BARS)
        .fill_opacity(80)
        .stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
    )
    for value, colour in COLOURS.get(by, {}).items():
        panel.override_by_name(value, properties({"color": {"mode": "fixed", "fixedColor": colour}}))
    return panel


# Grafana's own palette goes by position, and would paint failures green.
COLOURS = {
    names.prometheus_label(attribute): colours
    for attribute, colours in {
        names.RUN_RESULT: {
            "ok": "green",
            "recovered": "yellow",
            "failed": "red",
            "paused": "blue",
            "cancelled": "purple",
            "incomplete": "gray",
        },
        names.CAUSE: {
            "error": "red",
            "timeout": "orange",
            "bad_input": "purple",
            "bad_output": "blue",
            "outcome": "yellow",
        },
        names.RESOLUTION: {"healed": "green", "absorbed": "yellow", "unresolved": "red"},
        names.PAYLOAD_RESULT: {"passed": "green", "violated": "red", "unchecked": "gray"},
        names.OUTCOME_RESULT: {"passed": "green", "failed": "red", "unknown": "yellow", "skipped": "gray"},
    }.items()
}


def grid(title: str, description: str) -> table.Panel:
    return table.Panel().title(title).description(description).datasource(PROMETHEUS).span(12).height(8)


def ranking(title: str, description: str, columns: dict[str, str], values: dict[str, str]) -> table.Panel:
    """A table with a column for each label and for each query, sorted by the first query."""
    panel = grid(title, description).no_value("-")
    headings = dict(columns)
    for ref_id, (heading, expression) in zip("ABCD", values.items(), strict=False):
        panel.with_target(rows(expression, ref_id))
        headings["Value" if len(values) == 1 else f"Value #{ref_id}"] = heading
    order = {name: index for index, name in enumerate(headings)}
    return (
        panel.with_transformation(transform("merge"))
        .with_transformation(
            transform("organize", excludeByName={"Time": True}, indexByName=order, renameByName=headings)
        )
        .with_transformation(transform("sortBy", sort=[{"field": next(iter(values)), "desc": True}]))
        .override_by_field_type("number", properties({"decimals": 0}))
    )


def counts(title: str, description: str, metric: Metric, columns: dict[str, str], *matchers: str) -> table.Panel:
    return ranking(title, description, columns, {"Count": f"{total(metric, ', '.join(columns), *matchers)} > 0"})


def reporting(*matchers: str) -> str:
    """Selects series that every process has. A desk's process may report its gauges and close no run."""
    sources = f'__name__=~"{names.RUNS.prometheus_name}|{names.SHIFT_WAITING.prometheus_name}"'
    return f"{{{', '.join([sources, *matchers])}}}"


def label_variable(name: str, title: str, label: str, *matchers: str, many: bool = True) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(name)
        .label(title)
        .datasource(PROMETHEUS)
        .query(f"label_values({reporting(*matchers)}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )
    if many:
        # `.*` also matches a series without the label.
        everything = model.VariableOption(text="All", value="$__all")
        variable.multi(True).include_all(True).all_value(".*").current(everything)
    return variable


def page(uid: str, title: str, description: str, many_services: bool) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Agent handoffs").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags([TAG])
        .time("now-1h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(label_variable("service", "Service", SERVICE, many=many_services))
        .with_variable(
            label_variable("app", "Scraped app", SCRAPED_SERVICE, IN_JOB).description(
                "Tells apart the services that one scrape job reads."
            )
        )
        .with_variable(label_variable("workflow", "Workflow", WORKFLOW, IN_SERVICE))
        .with_variable(label_variable("version", "Version", VERSION, IN_SERVICE))
    )


def to_json(builder: dashboard.Dashboard) -> str:
    document: dict[str, Any] = json.loads(JSONEncoder().encode(builder.build()))
    for index, panel in enumerate(document["panels"], 1):
        panel["id"] = index
        # The SDK still writes the table's footer as a panel option. Since Grafana 12.2 it belongs to the fields.
        if panel["type"] == "table":
            panel.get("options", {}).pop("footer", None)
        # Nor does it know frozen columns, which keep a wide matrix's row names in view.
        if any(step["id"] == "groupingToMatrix" for step in panel.get("transformations", [])):
            panel.setdefault("options", {})["frozenColumns"] = {"left": 1}
    # It also gives every variable the settings of an interval variable, which Grafana's schema refuses.
    for variable in document["templating"]["list"]:
        for key in ("auto", "auto_count", "auto_min"):
            variable.pop(key, None)
    # And it hides links in a menu.
    for link in document["links"]:
        del link["placement"]
    return json.dumps(document, indent=2, sort_keys=True) + "\n"
