"""What the person on call receives for each kind of incident, from real apps, Prometheus and Alertmanager."""

import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.stack import grafana, incident_app
from tests.stack.backends import Backends, wait_for
from tests.stack.files import dashboard, panels
from tests.stack.incident_app import AGENTS, RUNS

pytestmark = pytest.mark.stack

PUSHED = {"web": "outage", "batch": "outage", "checkout": "swallowed", "helpdesk": "thumbs_down"}
SCRAPED = {"shop": "crash", "till": "swallowed"}
OUTAGE_RUNS = 2 * len(AGENTS) * RUNS


def serve_metrics(backends, service, address):
    settings = backends.app_environment(f"service.name={service}")
    settings |= {"OTEL_HANDOFF_PROMETHEUS": "true", "OTEL_METRICS_EXPORTER": "none"}
    command = [sys.executable, incident_app.__file__, SCRAPED[service], address.split(":")[1]]
    backends.enter_context(subprocess.Popen(command, cwd=backends.folder, env=settings, stdin=subprocess.PIPE))


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Backends(tmp_path_factory.mktemp("incidents")) as backends:
        addresses = {service: backends._address() for service in SCRAPED}
        # The wait counts from an alert's start, and after a reload Prometheus takes 5 seconds to find Alertmanager.
        backends.start(group_wait="12s", scrape=addresses.values())
        for service, address in addresses.items():
            serve_metrics(backends, service, address)
        backends.run_apps(*((f"service.name={name}", incident_app.__file__, what) for name, what in PUSHED.items()))
        expected = {"web": OUTAGE_RUNS, "batch": OUTAGE_RUNS, "checkout": RUNS, "helpdesk": RUNS, "pods": 2 * RUNS}
        wait_for(lambda: backends.by("handoff_runs_total", "job") == expected, "the apps' counters")
        backends.load_rules()
        wait_for(lambda: {*PUSHED, *SCRAPED} == {app(alert) for alert in sent(backends)}, "a word of each app")
        yield backends


def app(alert):
    return alert["labels"].get("service_name") or alert["labels"]["job"]


def sent(stack):
    return [alert for notification in list(stack.notifications) for alert in notification["alerts"]]


def about(stack, *apps):
    return [each for each in list(stack.notifications) if any(app(alert) in apps for alert in each["alerts"])]


def only_alert(stack, service, receiver, name):
    [notification] = about(stack, service)
    [alert] = notification["alerts"]
    assert (notification["receiver"], alert["labels"]["alertname"]) == (receiver, name)
    return alert["annotations"]


def test_swallowed_errors_page_once(stack):
    text = only_alert(stack, "checkout", "page", "HandoffErrorsSwallowed")
    assert text["summary"] == (
        "charge -> send_receipt ends in an error that is caught and never healed 100% of the time "
        "(checkout, workflow orders). Commonest error: ConnectionError, origin tool."
    )
    wait_for(lambda: len(stack.find_traces(text["traces"] + "&limit=100")) == RUNS, "the traces")


def test_late_feedback_moves_a_panel_and_opens_a_ticket(stack):
    text = only_alert(stack, "helpdesk", "ticket", "HandoffOutcomesFailing")
    assert text["summary"].startswith("Failed outcomes come to 100% of runs (helpdesk, ")
    [line] = grafana.results(stack, panels()["Failed outcomes per run"], service="helpdesk")["A"]
    assert [value for _, value in line["values"]] == ["1"]


def test_a_scraped_apps_alert_names_and_links_to_the_app_and_not_the_scrape_job(stack):
    text = only_alert(stack, "shop", "page", "HandoffTransitionFailing")
    assert text["summary"].startswith("charge -> send_receipt fails 100% of the time (shop, workflow orders).")
    assert parse_qs(urlsplit(text["traces"]).query)["service"] == ["shop"]
    wait_for(lambda: len(stack.find_traces(text["traces"] + "&limit=100")) == RUNS, "the traces")
    assert "(till, " in only_alert(stack, "till", "page", "HandoffErrorsSwallowed")["summary"]


def test_a_scraped_apps_cells_link_to_the_app(stack):
    variables = {variable["name"]: variable for variable in dashboard("matrix")["templating"]["list"]}
    assert grafana.options(stack, variables["app"], service="pods") == sorted(SCRAPED)
    [linked] = grafana.options(stack, variables["jaeger_service"], service="pods", app="shop")
    [table] = grafana.tables(stack, [panels()["Failed runs"]], linked, service="pods", app="shop")
    cell = grafana.cells(table)["charge", "send_receipt"]
    wait_for(lambda: len(stack.find_traces(cell["link"])) == int(cell["text"]) == RUNS, "the traces")


def test_a_providers_outage_is_one_notification_for_every_agent_and_service(stack):
    cells = stack.query('ALERTS{alertname="HandoffTransitionFailing", handoff_origin="model"}')
    assert len(cells) == 2 * 2 * len(AGENTS)

    [notification] = about(stack, "web", "batch")
    assert notification["receiver"] == "page"
    alerts = {(alert["labels"]["alertname"], app(alert)): alert for alert in notification["alerts"]}
    assert len(notification["alerts"]) == 2
    text = alerts["HandoffModelFailing", "web"]["annotations"]
    assert text["summary"].startswith(f"Failed model calls broke {OUTAGE_RUNS} runs of web in 15 minutes")
    assert text["summary"].endswith("Commonest error: RateLimitError, origin model.")
    assert all(f" {agent} ({2 * RUNS})" in text["summary"] for agent in AGENTS)
    wait_for(lambda: len(stack.find_traces(text["traces"] + "&limit=1000")) == OUTAGE_RUNS, "the traces")
    assert not stack.rule_errors()
