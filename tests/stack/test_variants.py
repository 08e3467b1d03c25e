"""The files that `otel-handoff stack` writes with every option at once, on real servers and against their schemas."""

import json
import re
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from otel_handoff import _names as names
from tests.stack import grafana, incident_app, odd_app
from tests.stack.backends import Backends, wait_for
from tests.stack.files import dashboard, load, node, panels, run, write_stack

pytestmark = pytest.mark.stack

GRAFANA = "https://grafana.example/g"
RUNBOOKS = "https://wiki.example/runbooks"
UID = "traces-1"
OPTIONS = ("--traces=tempo", f"--tempo-uid={UID}", f"--traces-url={GRAFANA}", f"--runbooks-url={RUNBOOKS}")
CONDITION = re.compile(r'(?:resource\.|span\.|event\.)?([\w.]+) = (`[^`]*`|"(?:[^"\\]|\\.)*")')


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_stack(tmp_path_factory.mktemp("ops"), *OPTIONS, "--no-suffixes", "--kubernetes")


@pytest.fixture(scope="module")
def stack(config, tmp_path_factory):
    with Backends(tmp_path_factory.mktemp("variant"), config) as backends:
        backends.start()
        backends.run_apps(
            ("service.name=demo", "-m", "otel_handoff", "demo", "--runs=100", "--fault-rate=0.9"),
            ('service.name=say "hi"', incident_app.__file__, "crash"),
            odd_app.COMMAND,
        )
        backends.have_serve_refuse_a_request()
        expected = {"demo": 100, 'say "hi"': incident_app.RUNS, odd_app.JOB: odd_app.RUNS}
        wait_for(lambda: backends.by("handoff_runs", "job") == expected, "the apps' counters")
        backends.load_rules()
        yield backends


def traceql(link):
    address = urlsplit(link)
    [pane] = json.loads(parse_qs(address.query)["panes"][0]).values()
    [query] = pane["queries"]
    assert address.path.endswith("/explore") and set(pane["range"]) == {"from", "to"}
    assert (pane["datasource"], query["datasource"]["uid"], query["queryType"]) == (UID, UID, "traceql")
    return query["query"]


def found_by(stack, link):
    """There is no Tempo to ask, so Jaeger is given the query's conditions."""
    tags = {key: text[1:-1] if text[0] == "`" else json.loads(text) for key, text in CONDITION.findall(traceql(link))}
    search = {"service": tags.pop("service.name"), "operation": tags.pop("name", ""), "limit": 100}
    return stack.find_traces("/search?" + urlencode(search | {"tags": json.dumps(tags)}))


def test_every_panel_has_data_under_names_without_suffixes(stack, config):
    stored = {name for name in stack.api("label/__name__/values") if name.startswith("handoff_")}
    assert stored == {names.prometheus_label(metric.name) for metric in names.COUNTERS + names.GAUGES}
    assert [title for title, panel in panels(config).items() if not all(grafana.results(stack, panel).values())] == []
    assert not any(grafana.results(stack, panels()["Runs"]).values())


def test_alerts_fire_and_link_to_tempo_and_the_runbooks(stack):
    for receiver, name, job, traces in (
        ("page", "HandoffTransitionFailing", 'say "hi"', incident_app.RUNS),
        ("ticket", "HandoffLoop", odd_app.JOB, 1),
    ):
        [alert, *_] = wait_for(lambda: stack.notified(receiver, name, job), name)  # noqa: B023
        link = alert["annotations"]["traces"]
        assert alert["annotations"]["runbook"] == f"{RUNBOOKS}#{name.lower()}"
        assert link.startswith(f"{GRAFANA}/explore?") and node("traceql.cjs", [traceql(link)]) == [True]
        wait_for(lambda: len(found_by(stack, link)) == traces, f"the traces of {name}")  # noqa: B023
    assert not stack.rule_errors()


def test_cells_link_to_their_traces_in_tempo(stack, config):
    variables = {variable["name"]: variable for variable in dashboard("matrix", config)["templating"]["list"]}
    [service] = grafana.options(stack, variables["tempo_service"], service=odd_app.JOB)
    wanted = [panels(config)[title] for title in ("Failed runs", "Hotspots")]
    counts, hotspots = grafana.tables(stack, wanted, service, service=odd_app.JOB)
    cells = [*grafana.cells(counts).values(), *(row[2] for row in hotspots["rows"])]
    assert len(cells) > 2 * len(odd_app.CELLS)
    queries = [traceql(cell["link"]) for cell in cells]
    assert node("traceql.cjs", [*queries, "{ span.a = `b` && }"]) == [True] * len(queries) + [False]
    for cell in cells:
        wait_for(lambda: len(found_by(stack, cell["link"])) == int(cell["text"]), cell["link"])  # noqa: B023


def test_compose_runs_tempo_in_jaegers_place(config):
    services = set(run("docker-compose", "--profile=serve", "config", "--services", cwd=config.parent).split())
    assert "tempo" in services and "jaeger" not in services
    assert [path.name for path in config.rglob("*.*") if "jaeger" in path.read_text(encoding="utf-8").lower()] == []
    [prometheus, tempo] = load(config / "grafana/provisioning/datasources/otel-handoff.yaml")["datasources"]
    assert prometheus["jsonData"]["exemplarTraceIdDestinations"][0]["datasourceUid"] == tempo["uid"] == UID


def test_the_manifests_fit_their_schemas(config):
    manifests = [load(path) for path in sorted(config.parent.glob("kubernetes/*"))]
    assert sorted(manifest["kind"] for manifest in manifests) == 2 * ["ConfigMap"] + 2 * ["PrometheusRule"]
    # `kubectl apply` keeps a copy of each in an annotation, and those may come to 256 KiB.
    assert max(len(json.dumps(manifest)) for manifest in manifests) < 200_000
    unquoted = load(config.parent / "kubernetes/thresholds.yaml") | {
        "spec": load(config / "prometheus/rules/thresholds.yml")
    }
    *ours, wrong = node("kubernetes.cjs", [*manifests, unquoted])
    assert ours == [None] * 4 and "expr" in wrong


def test_the_manifests_hold_the_files_that_were_run(config):
    for name in ("thresholds", "alerts"):
        [group] = load(config / f"prometheus/rules/{name}.yml")["groups"]
        group["rules"] = [rule | {"expr": str(rule["expr"])} for rule in group["rules"]]
        assert load(config.parent / f"kubernetes/{name}.yaml")["spec"] == {"groups": [group]}
    for name in ("matrix", "health"):
        [text] = load(config.parent / f"kubernetes/{name}-dashboard.yaml")["data"].values()
        assert json.loads(text) == dashboard(name, config)
