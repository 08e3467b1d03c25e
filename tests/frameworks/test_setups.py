"""What is said when there is nothing to see, and `opentelemetry-instrument` with real distributions."""

import pytest

import otel_handoff as oh
from tests.frameworks.environments import ROOT, call
from tests.zero_code.helpers import APP, exported

pytestmark = pytest.mark.frameworks

EXAMPLES = ROOT / "examples"


def run(framework, folder, *options, **variables):
    example = EXAMPLES / f"{framework}_app.py"
    done = call(framework, folder, "otel-handoff", "run", *options, "--", "python", example, **variables)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_a_missing_instrumentor_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['openinference'] = None")
    said = run("langgraph", tmp_path, PYTHONPATH=str(tmp_path))
    assert "No agent span was seen" in said
    assert "pip install openinference-instrumentation-langchain" in said


def test_hidden_content_is_named(tmp_path):
    said = run("langgraph", tmp_path, OPENINFERENCE_HIDE_INPUTS="true", OPENINFERENCE_HIDE_OUTPUTS="true")
    assert "No step had content to check" in said
    assert "OPENINFERENCE_HIDE_INPUTS" in said


def test_tracing_that_the_app_disabled_stays_off_and_is_named(tmp_path):
    said = run("openai_agents", tmp_path, OPENAI_AGENTS_DISABLE_TRACING="1")
    assert "No agent span was seen" in said
    assert "OPENAI_AGENTS_DISABLE_TRACING" in said


def test_content_is_kept_if_asked_for(tmp_path):
    run("pydantic_ai", tmp_path, "--content")
    assert "the payment gateway refused ana@example.com/2" in next((tmp_path / ".otel-handoff").iterdir()).read_text()


def test_an_installed_framework_that_the_app_does_not_use_is_not_imported(tmp_path):
    code = "import sys; print([m for m in sys.modules if m.startswith(('langchain', 'langgraph', 'openinference'))])"
    assert call("langgraph", tmp_path, "otel-handoff", "run", "--", "python", "-c", code).stdout == "[]\n"


def test_opentelemetry_instrument_loads_an_instrumentor_once(tmp_path):
    example = EXAMPLES / "langgraph_app.py"
    exporters = {"OTEL_TRACES_EXPORTER": "console", "OTEL_METRICS_EXPORTER": "none"}
    done = call("langgraph", tmp_path, "opentelemetry-instrument", "python", example, **exporters)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count('"name": "issue_refund"') == 3
    assert done.stdout.count('"name": "handoff.verdict"') == 1


def test_opentelemetry_instrument_with_the_distro_joins_its_provider(tmp_path):
    (tmp_path / "app.py").write_text(APP + "main()")
    exporters = {"OTEL_TRACES_EXPORTER": "console", "OTEL_METRICS_EXPORTER": "console", "OTEL_LOGS_EXPORTER": "none"}
    done = call("distro", tmp_path, "opentelemetry-instrument", "python", "app.py", **exporters)
    assert (done.returncode, done.stderr) == (0, "")
    (run,) = oh.analyze([exported(done.stdout, tmp_path)], config={})
    assert (run.last_success, run.first_failure, run.counted) == ("research", "writer", True)
    assert '"name": "handoff.transition.failures"' in done.stdout
