"""From real apps through real Prometheus, Alertmanager and Jaeger to the panels, links and notifications."""

import json
from collections import Counter
from urllib.parse import urlencode

import pytest

from tests.cli.helpers import cli_json
from tests.stack import grafana, odd_app
from tests.stack.backends import Backends, get, wait_for
from tests.stack.files import CONFIG, dashboard, load, panels
from tests.stack.grafana import TOTAL, cells, numbers

pytestmark = pytest.mark.stack

# service: (runs, share with a fault) of each of its processes
DEMOS = {"broken": [(200, 0.9), (100, 0.9)], "healthy": [(200, 0)]}
ODD = odd_app.JOB


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Backends(tmp_path_factory.mktemp("stack")) as backends:
        backends.start()
        demos = [
            (
                f"service.name={service},service.version=v{seed}",
                *("-m", "otel_handoff", "demo", f"--directory={service}-{seed}"),
                *(f"--runs={runs}", f"--seed={seed}", f"--fault-rate={rate}"),
            )
            for service, processes in DEMOS.items()
            for seed, (runs, rate) in enumerate(processes)
        ]
        backends.run_apps(*demos, odd_app.COMMAND)
        backends.have_serve_refuse_a_request()

        expected = {service: sum(runs for runs, _ in processes) for service, processes in DEMOS.items()}
        expected[ODD] = odd_app.RUNS
        wait_for(lambda: backends.by("handoff_runs_total", "job") == expected, "the apps' counters")
        backends.load_rules()
        wait_for(lambda: backends.query("job:handoff_reporting:present"), "a pass of the rules")
        yield backends


def from_files(stack, command, pattern="broken-*"):
    return cli_json(command, *stack.folder.glob(pattern))


@pytest.fixture(scope="module")
def matrix(stack):
    return from_files(stack, "matrix")


@pytest.fixture(scope="module")
def traces(stack):
    """The failed runs' trace ids, by cell."""
    found = {}
    for run in from_files(stack, "search")["runs"]:
        if run["result"] == "failed":
            found.setdefault((run["last_success"], run["first_failure"]), set()).add(run["trace_id"])
    return found


def column(matrix, name):
    return {(cell["from"], cell["to"]): cell[name] for cell in matrix["cells"] if cell[name]}


def shown(stack, service, **chosen):
    """The two matrices as {(row, column): cell}, and the rows of the hotspots."""
    [variable] = [item for item in dashboard("matrix")["templating"]["list"] if item["name"] == "jaeger_service"]
    [in_jaeger] = grafana.options(stack, variable, service=service)
    wanted = [panels()[title] for title in ("Failed runs", "Failure rate", "Hotspots")]
    counts, rates, hotspots = grafana.tables(stack, wanted, in_jaeger, service=service, **chosen)
    return cells(counts), cells(rates), hotspots


def test_prometheus_counts_what_matrix_counts(stack, matrix):
    for name, metric in (
        ("failures", "handoff_transition_failures_total"),
        ("faults", "handoff_transition_faults_total"),
        ("transitions", "handoff_transitions_total"),
        ("failures", "cell:handoff_failures:count15m"),
        ("transitions", "cell:handoff_transitions:count15m"),
    ):
        assert stack.by(f'{metric}{{job="broken"}}', "handoff_from", "handoff_to") == column(matrix, name), metric
    results = {result: count for result, count in matrix["runs"].items() if count and result != "total"}
    assert stack.by('handoff_runs_total{job="broken"}', "handoff_run_result") == results
    assert results["failed"] > 100


def test_hotspots_page_with_their_pair_and_a_link_to_their_traces(stack, matrix, traces):
    hot = {
        (cell["from"], cell["to"])
        for cell in matrix["cells"]
        if cell["from"] != "(unknown)" and cell["transitions"] >= 20 and cell["failures"] / cell["transitions"] > 0.2
    }
    assert hot and hot < set(traces)

    def paged():
        alerts = stack.notified("page", "HandoffTransitionFailing", "broken")
        return {(a["labels"]["handoff_from"], a["labels"]["handoff_to"]): a for a in alerts if a["status"] == "firing"}

    wait_for(lambda: hot <= set(paged()), "the pages")
    firing = 'ALERTS{alertname="HandoffTransitionFailing", job="broken"}'
    wait_for(lambda: set(stack.by(firing, "handoff_from", "handoff_to")) == hot, "those alerts and no others")
    for pair in hot:
        link = paged()[pair]["annotations"]["traces"] + "&limit=100"
        wait_for(lambda: stack.find_traces(link) == traces[pair], f"the traces of {pair}")  # noqa: B023


def test_findings_reach_their_receivers_with_a_link_that_finds_them(stack):
    for receiver, name, job in (("page", "HandoffDuplicateEffect", "broken"), ("ticket", "HandoffLoop", ODD)):
        [alert, *_] = wait_for(lambda: stack.notified(receiver, name, job), name)  # noqa: B023
        wait_for(lambda: stack.find_traces(alert["annotations"]["traces"]), f"the traces of {name}")  # noqa: B023


def test_a_hotspot_silences_the_alert_for_its_whole_workflow(stack):
    def states():
        alerts = get(f"{stack.alertmanager}/api/v2/alerts", filter='alertname="HandoffRunsFailing"')
        return [alert["status"]["state"] for alert in alerts if alert["labels"]["job"] == "broken"]

    wait_for(lambda: states() == ["suppressed"], "the inhibition")


def test_healthy_traffic_raises_nothing(stack):
    wait_for(lambda: stack.notified("ticket", "HandoffLoop", ODD), "an alert of the app that ran last")
    assert stack.by("workflow:handoff_runs:count15m", "job")["healthy"] == 200
    assert stack.query('last_over_time(ALERTS{job="healthy"}[1h])') == []
    assert "healthy" not in {alert["labels"].get("job") for sent in stack.notifications for alert in sent["alerts"]}
    assert not stack.rule_errors()


@pytest.mark.parametrize("title", panels())
def test_every_panel_has_data(stack, title):
    answers = grafana.results(stack, panels()[title])
    assert all(answers.values())


def test_a_healthy_service_shows_zeros_and_an_unknown_one_shows_no_data(stack):
    for title in ("Failed", "Share failed", "Duplicate side effects", "Telemetry lost"):
        assert [row["value"][1] for row in grafana.results(stack, panels()[title], service="healthy")["A"]] == ["0"]
        assert grafana.results(stack, panels()[title], service="nobody")["A"] == []


def test_bars_add_up_to_the_failed_runs(stack, matrix):
    series = grafana.results(stack, panels()["Failed runs by cause"], service="broken")["A"]
    assert sum(float(value) for cause in series for _, value in cause["values"]) == matrix["runs"]["failed"]


def test_every_table_has_headings_in_words(stack):
    tables = grafana.tables(stack, [panel for panel in panels().values() if panel["type"] == "table"])
    for table in tables:
        assert table["rows"] and not [
            text for text in table["headings"] if text.startswith(("handoff", "Value", "Time"))
        ]


def test_grafana_draws_the_matrix_of_the_files(stack, matrix):
    counts, rates, hotspots = shown(stack, "broken")
    failures, transitions = column(matrix, "failures"), column(matrix, "transitions")
    assert numbers(counts) == failures
    assert {row: int(cell["text"]) for (row, to), cell in counts.items() if to == TOTAL} == +Counter(
        matrix["row_totals"]
    )
    assert {pair: float(cell["text"].removesuffix("%")) for pair, cell in rates.items()} == pytest.approx(
        {pair: 100 * count / transitions[pair] for pair, count in failures.items() if "(unknown)" not in pair},
        abs=0.051,
    )
    assert hotspots["headings"] == ["Last success", "First failure", "Failed runs", "Failure rate"]
    ranked = {(row[0]["text"], row[1]["text"]): int(row[2]["text"]) for row in hotspots["rows"]}
    assert ranked == failures and list(ranked.values()) == sorted(failures.values(), reverse=True)


def test_the_hottest_cell_is_the_darkest_though_a_total_is_larger(stack):
    counts, _, _ = shown(stack, ODD, workflow=odd_app.WORKFLOW)
    hottest = max(numbers(counts).values())
    assert max(int(cell["text"]) for cell in counts.values()) > hottest
    assert {pair: counts[pair]["heat"] for pair in numbers(counts)} == pytest.approx(
        {pair: count / hottest for pair, count in numbers(counts).items()}
    )


def test_grafana_shows_what_failed_no_run_and_what_the_errors_were(stack, matrix):
    titles = ("All faults", "Where recovered runs broke", "Findings", "What failed")
    faults, *lists = grafana.tables(stack, [panels()[title] for title in titles], service="broken")
    assert numbers(cells(faults)) == column(matrix, "faults")
    recovered, findings, errors = ([[cell["text"] for cell in row] for row in table["rows"]] for table in lists)

    for resolution in ("healed", "absorbed"):
        counted = f'handoff_transition_faults_total{{job="broken", handoff_resolution="{resolution}"}}'
        expected = stack.by(counted, "handoff_from", "handoff_to")
        place = lists[0]["headings"].index(resolution.title())
        assert expected and {(row[0], row[1]): int(row[place]) for row in recovered if row[place].isdigit()} == expected
        [chosen] = grafana.tables(stack, [panels()["All faults"]], service="broken", resolution=resolution)
        assert numbers(cells(chosen)) == expected

    expected = stack.by('handoff_findings_total{job="broken"}', "handoff_rule", "handoff_to")
    assert expected and {(rule, state): int(count) for rule, state, count in findings} == expected
    failed = [run for run in from_files(stack, "search")["runs"] if run["result"] == "failed"]
    assert {tuple(row[:4]): int(row[4]) for row in errors} == Counter(
        (run["error_type"], run["origin"], run["last_success"], run["first_failure"]) for run in failed
    )


def test_each_cells_link_finds_that_cells_traces(stack, traces):
    counts, _, _ = shown(stack, "broken")
    for pair, ids in traces.items():
        wait_for(lambda: stack.find_traces(counts[pair]["link"]) == ids, f"the traces of {pair}")  # noqa: B023


def test_awkward_names_stay_text_in_queries_and_links(stack):
    counts, rates, hotspots = shown(stack, ODD, workflow=odd_app.WORKFLOW)
    in_no_step = ("(start)", "(workflow)")
    assert numbers(counts) == odd_app.CELLS | {in_no_step: odd_app.IN_NO_STEP}
    runs = sum(failures + 2 for failures in odd_app.CELLS.values()) + odd_app.IN_NO_STEP
    assert rates[in_no_step]["text"] == f"{odd_app.IN_NO_STEP / runs:.1%}"
    for cell in [*counts.values(), *(row[2] for row in hotspots["rows"])]:
        wait_for(lambda: len(stack.find_traces(cell["link"])) == int(cell["text"]), cell["link"])  # noqa: B023


def test_variables_list_and_filter(stack):
    variables = {variable["name"]: variable for variable in dashboard("matrix")["templating"]["list"]}
    assert grafana.options(stack, variables["service"]) == [ODD, "broken", "healthy"]
    assert grafana.options(stack, variables["workflow"], service=ODD) == [odd_app.WORKFLOW, odd_app.OTHER_WORKFLOW]
    assert grafana.options(stack, variables["version"], service="broken") == ["v0", "v1"]
    counts, _, _ = shown(stack, "broken", version="v1")
    assert numbers(counts) == column(from_files(stack, "matrix", "broken-1"), "failures")


def test_the_attribute_that_tail_sampling_keeps_marks_every_troubled_run(stack):
    [policy, _] = load(CONFIG / "otelcol/tail-sampling.yaml")["processors"]["tail_sampling"]["policies"]
    [value] = policy["string_attribute"]["values"]
    query = urlencode(
        {"service": "broken", "limit": 1000, "tags": json.dumps({policy["string_attribute"]["key"]: value})}
    )
    runs = from_files(stack, "search")["runs"]
    troubled = {run["trace_id"] for run in runs if run["result"] != "ok" or run["findings"]}
    assert 0 < len(troubled) < len(runs)
    wait_for(lambda: stack.find_traces(f"/search?{query}") == troubled, "the traces with a verdict")
