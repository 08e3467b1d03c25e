"""The counters on an app's own `/metrics`, fetched over HTTP as Prometheus would."""

import http.client

import pytest
from prometheus_client import parser
from prometheus_client.openmetrics import parser as open_metrics

import otel_handoff as oh
from otel_handoff import _names as names
from tests.live.production.helpers import run_app, serving, write_app
from tests.live.rig import wait_until

GUNICORN = ["-m", "gunicorn", "--preload", "-b", "fd://{fd}", "app"]
APP = """
from prometheus_client import REGISTRY, CollectorRegistry, Counter, make_wsgi_app, multiprocess

oh.instrument(directory="traces")
REQUESTS, registry = Counter("requests", "The app's own."), REGISTRY
if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
    multiprocess.MultiProcessCollector(registry := CollectorRegistry())
    work(True)

def application(environ, start_response):
    if environ["PATH_INFO"] == "/metrics":
        return make_wsgi_app(registry)(environ, start_response)
    REQUESTS.inc()
    work(True)
    start_response("200 OK", [])
    return [b""]
"""
SETTINGS = {"OTEL_HANDOFF_PROMETHEUS": "true", "OTEL_SERVICE_NAME": "shop"}


def get(port, path, accept="*/*"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("GET", path, headers={"Accept": accept})
        return connection.getresponse().read().decode()
    finally:
        connection.close()


def samples(families, name):
    return [sample for family in families for sample in family.samples if sample.name == name]


@pytest.fixture
def app(tmp_path):
    write_app(tmp_path, APP)
    (tmp_path / "gunicorn.conf.py").write_text("control_socket_disable = True\n")
    return tmp_path


def test_a_scrape_gets_the_series_with_the_service_and_an_exemplar_that_opens_the_run(app):
    with serving(app, GUNICORN, None, **SETTINGS) as port:
        get(port, "/")
        page = get(port, "/metrics", "application/openmetrics-text; version=1.0.0")

    families = list(open_metrics.text_string_to_metric_families(page))
    (failure,) = samples(families, names.FAILURES.prometheus_name)
    wanted = {"service_name": "shop", "handoff_from": "research", "handoff_to": "writer", "handoff_cause": "bad_input"}
    assert (failure.value, failure.labels.items() >= wanted.items()) == (1, True)
    assert [run.trace_id for run in oh.analyze([app / "traces"])] == [failure.exemplar.labels["trace_id"]]
    assert [sample.value for sample in samples(families, "requests_total")] == [1]


def test_in_multiprocess_mode_a_scrape_gets_every_workers_counts_once(app):
    def failures():
        families = parser.text_string_to_metric_families(get(port, "/metrics"))
        return {each.labels["service_name"]: each.value for each in samples(families, names.FAILURES.prometheus_name)}

    (app / "counts").mkdir()
    arguments = [*GUNICORN, "-w", "2", "--max-requests", "3"]  # So workers end, and are replaced.
    with serving(app, arguments, None, **SETTINGS, PROMETHEUS_MULTIPROC_DIR="counts") as port:
        for _ in range(6):
            get(port, "/")
        wait_until(lambda: failures().get("shop", 0) >= 7)
        assert failures() == {"shop": 7}


def test_without_the_library_the_setting_is_warned_about(tmp_path):
    done = run_app(tmp_path, "sys.modules['prometheus_client'] = None\noh.instrument()\nwork(True)", **SETTINGS)
    assert "needs the package prometheus-client" in done.stderr
