import signal
import socket
import textwrap

import pytest

import otel_handoff as oh
from otel_handoff import _names as names
from tests.live.production.helpers import Backend, grpc_backend, http_backend, run_app

CELL = ("article", "research", "writer", "bad_input", "contract", "agent")

OWN_PROVIDERS = """
from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
"""
OWN_METERS = "metrics.set_meter_provider(MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())]))\n"
SET_UPS = {
    "built": "oh.instrument()\n",
    "joined, with no meter provider": OWN_PROVIDERS + "oh.instrument()\n",
    "joined, meter provider set later": OWN_PROVIDERS + "oh.instrument()\n" + OWN_METERS,
    "by hand": OWN_PROVIDERS + "provider.add_span_processor(oh.HandoffSpanProcessor())\n" + OWN_METERS,
}


@pytest.mark.parametrize(("start", "protocol"), [(http_backend, "http/protobuf"), (grpc_backend, "grpc")])
def test_traces_and_counters_leave_by_otlp_and_the_exemplar_opens_a_trace(tmp_path, start, protocol):
    source = "oh.instrument()\nfor number in range(200): work(number % 50 == 0)"
    sampling = {"OTEL_TRACES_SAMPLER": "handoff", "OTEL_TRACES_SAMPLER_ARG": "0.01"}
    with start() as backend:
        done = run_app(tmp_path, source, backend, OTEL_EXPORTER_OTLP_PROTOCOL=protocol, **sampling)

    assert (backend.results, backend.totals(names.FAILURES), done.stderr) == ({"ok": 196, "failed": 4}, {CELL: 4}, "")
    (point,) = backend.series(names.FAILURES).values()
    opened = [span.name for span in backend.spans if span.trace_id == point.exemplars[0].trace_id.hex()]
    assert (len(opened), opened.count(names.VERDICT_SPAN)) == (4, 1)
    assert len({span.trace_id for span in backend.spans}) < 30
    assert not any(b"SECRET" in request.SerializeToString() for request in backend.traces)


@pytest.mark.parametrize("set_up", SET_UPS)
def test_exit_with_a_run_still_open(tmp_path, set_up):
    source = SET_UPS[set_up] + "work(True)\nopen_run = oh.run('article').__enter__()\nresearch('a')\nsys.exit(3)"
    with http_backend() as backend:
        done = run_app(tmp_path, source, backend, code=3)

    verdicts = [span.attributes[names.RUN_RESULT] for span in backend.spans if span.name == names.VERDICT_SPAN]
    assert (verdicts, len(backend.spans)) == (["failed", "incomplete"], 7)
    assert backend.results == {"failed": 1, "incomplete": 1}
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("flush", ["oh.flush(100)", "trace.get_tracer_provider().force_flush()"])
def test_a_flush_serves_a_process_that_is_then_frozen(tmp_path, flush):
    source = f"from opentelemetry import trace\noh.instrument()\nwork(True)\nos._exit(0 if {flush} else 1)"
    with http_backend() as backend:
        run_app(tmp_path, source, backend)
    assert (backend.results, len(backend.spans)) == ({"failed": 1}, 4)


@pytest.mark.parametrize("set_up", ["built", "by hand"])
def test_forked_workers_count_nothing_twice(tmp_path, set_up):
    source = """
import multiprocessing

def worker():
    for _ in range(3):
        work(True)

work(True)
with oh.run("article"), oh.step("fork"):
    workers = [multiprocessing.get_context("fork").Process(target=worker) for _ in range(2)]
    for each in workers:
        each.start()
    for each in workers:
        each.join()
"""
    with http_backend() as backend:
        run_app(tmp_path, SET_UPS[set_up] + source, backend)

    assert sorted(point.as_int for point in backend.series(names.FAILURES).values()) == [1, 3, 3]
    assert backend.results == {"failed": 7, "ok": 1}
    assert len(backend.spans) == len({span.span_id for span in backend.spans}) == 7 * 4 + 2


def test_a_backend_that_refuses_spans_shows_in_the_counters(tmp_path):
    with http_backend(traces_status=400) as backend:
        run_app(tmp_path, "oh.instrument()\nwork(True)", backend)
    assert backend.totals(names.LOST) == {("export_failed",): 4}


def test_a_backend_that_hangs_holds_up_neither_the_app_nor_its_exit(tmp_path):
    source = """
        from otel_handoff._live import installation, losses
        installation.EXIT_SECONDS = 0.1
        oh.instrument()
        for _ in range(100):
            work(False)
        print(oh.flush(0.1), [s.labels for s in losses.current_store().series(oh._names.LOST) if s.value])
    """
    with socket.create_server(("127.0.0.1", 0)) as silent:
        backend = Backend()
        backend.endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        done = run_app(tmp_path, source, backend, OTEL_BSP_MAX_QUEUE_SIZE="32", OTEL_EXPORTER_OTLP_TIMEOUT="1000")
    assert done.stdout == "False [('export_failed',)]\n"


def test_flushes_against_a_backend_that_hangs_share_their_threads_and_still_reach_the_directory(tmp_path):
    source = OWN_PROVIDERS + textwrap.dedent("""
        import glob, threading
        oh.instrument(directory="traces")
        for _ in range(40):
            work(False)
            assert not oh.flush(0.005)
        print(threading.active_count() < 12, flush=True)
        work(True)
        while not any("bad_input" in open(path).read() for path in glob.glob("traces/*")):
            oh.flush(0.05)
        os._exit(0)
    """)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        done = run_app(tmp_path, source, OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, OTEL_EXPORTER_OTLP_TIMEOUT="1000")
    assert done.stdout == "True\n"


@pytest.mark.parametrize(
    ("method", "pool"),
    [
        ("fork", "ProcessPoolExecutor(2, context,"),
        ("forkserver", "ProcessPoolExecutor(1, context,"),
        ("fork", "context.Pool(2,"),
        ("spawn", "context.Pool(2,"),
    ],
)
def test_pool_workers_that_instrument_themselves_export_their_runs(tmp_path, method, pool):
    source = f"""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            with {pool} oh.instrument, (None, "traces")) as pool:
                list(pool.map(work, [True, False] * 5))
    """
    with http_backend() as backend:
        run_app(tmp_path, source, backend)
    assert sorted(run.result for run in oh.analyze([tmp_path / "traces"])) == ["failed"] * 5 + ["ok"] * 5
    assert backend.results == {"failed": 5, "ok": 5}
    assert sum(span.name == names.VERDICT_SPAN for span in backend.spans) == 5


def test_a_pool_worker_waits_only_once_for_a_backend_that_hangs(tmp_path):
    source = """
        import multiprocessing
        from otel_handoff._live import installation

        def late(seconds, targets, flush=installation.flush_within):
            print(done := flush(seconds, targets), flush=True)
            return done

        installation.flush_within = late
        with multiprocessing.get_context("fork").Pool(1, oh.instrument) as pool:
            pool.map(work, [False] * 10)
    """
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = run_app(tmp_path, source, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert done.stdout == "False\n"


def test_an_exporter_is_found_by_its_name_and_one_that_is_not_is_warned_about(tmp_path):
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info" / "METADATA").write_text("Name: acme\nVersion: 1\n")
    points = "[opentelemetry_traces_exporter]\nacme = opentelemetry.sdk.trace.export:ConsoleSpanExporter\n"
    (tmp_path / "acme-1.dist-info" / "entry_points.txt").write_text(points)
    variables = {"OTEL_TRACES_EXPORTER": "Acme, zipkin,otlp", "OTEL_METRICS_EXPORTER": "console"}
    done = run_app(tmp_path, "oh.instrument()\nwork(True)", **variables)
    assert names.VERDICT_SPAN in done.stdout
    assert names.FAILURES.name in done.stdout
    zipkin, otlp = done.stderr.splitlines()
    assert "'zipkin' (OTEL_TRACES_EXPORTER): no installed package" in zipkin
    assert "OTEL_EXPORTER_OTLP_ENDPOINT is not set" in otlp


def test_a_kill_loses_no_trace_that_was_written(tmp_path):
    source = """
        import signal
        oh.instrument(directory="traces")
        for _ in range(20):
            work(True)
        oh.flush(100)

        def half_a_line(file, data, write=os.write):
            write(file, data[:200])
            os.kill(os.getpid(), signal.SIGKILL)

        os.write = half_a_line
        work(False)
        oh.flush(100)
    """
    run_app(tmp_path, source, code=-signal.SIGKILL)
    run_app(tmp_path, "oh.instrument(directory='traces')\nwork(False)")
    assert [run.result for run in oh.analyze([tmp_path / "traces"])] == ["failed"] * 20 + ["ok"]


def test_importing_loads_only_what_instrumenting_needs(tmp_path):
    heavy = ["click", "rich", "jinja2", "grpc", "requests", "google.protobuf", "jsonschema_rs", "pydantic"]
    heavy += ["opentelemetry.propagate", "otel_handoff._analysis", "otel_handoff._readers"]
    done = run_app(tmp_path, f"print([name for name in {heavy} if name in sys.modules], callable(oh.analyze))")
    assert done.stdout == "[] True\n"


def test_the_propagator_loads_from_its_entry_point(tmp_path):
    source = """
        from opentelemetry import propagate
        oh.instrument({"propagate": True})
        with oh.step("triage"):
            propagate.inject(headers := {})
        print(headers["handoff-from"])
    """
    assert run_app(tmp_path, source, OTEL_PROPAGATORS="tracecontext,handoff").stdout == "triage\n"
