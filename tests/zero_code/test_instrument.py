"""`opentelemetry-instrument` without a distro, and the one line. tests/frameworks has the distro."""

import pytest

import otel_handoff as oh
from tests.zero_code.helpers import APP, OWN_PROVIDER, call, exported

VENDOR = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

class Vendors(TracerProvider):
    "As Phoenix's does, it drops its default exporter when it is given a processor."
    def __init__(self):
        super().__init__()
        super().add_span_processor(BatchSpanProcessor(ConsoleSpanExporter()))
    def add_span_processor(self, processor):
        self._active_span_processor._span_processors = (processor,)

class Wrapper(trace.TracerProvider):
    "As Logfire's does, it holds the SDK's provider."
    provider = Vendors()
    def get_tracer(self, *args, **kwargs):
        return self.provider.get_tracer(*args, **kwargs)

trace.set_tracer_provider(Wrapper())
"""
CONSOLE = {"OTEL_TRACES_EXPORTER": "console"}


@pytest.mark.parametrize(
    ("command", "setup", "variables"),
    [
        (["opentelemetry-instrument"], "", CONSOLE),
        (["opentelemetry-instrument"], OWN_PROVIDER, CONSOLE),
        (["opentelemetry-instrument"], VENDOR, {"OTEL_PROPAGATORS": "tracecontext,handoff"}),
        ([], "oh.instrument()\n", CONSOLE),
    ],
    ids=["no provider", "the app's, later", "a vendor's, later", "one line"],
)
def test_each_span_is_tagged_and_exported_once(tmp_path, command, setup, variables):
    (tmp_path / "app.py").write_text(APP + setup + "main()")
    done = call(tmp_path, *command, "python", "app.py", **variables, OTEL_METRICS_EXPORTER="none")
    assert (done.returncode, done.stderr) == (0, "")
    (run,) = oh.analyze([exported(done.stdout, tmp_path)], config={})
    assert (run.last_success, run.first_failure, run.counted) == ("research", "writer", True)
    assert done.stdout.count('"handoff.to": "research"') == done.stdout.count('"name": "handoff.verdict"') == 1
