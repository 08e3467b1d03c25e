import json
import os
import subprocess
import sys

from click.testing import CliRunner

from otel_handoff._cli import main

PROGRAM = [sys.executable, "-m", "otel_handoff"]
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
NOON = 1_772_366_400
"""2026-03-01T12:00:00Z"""


def cli(*args, code=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, args)), input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def cli_json(*args, code=0):
    return json.loads(cli(*args, "--json", code=code).stdout)


def refusal(*args, code=2):
    """The one line that a mistake earns."""
    result = cli(*args, code=code)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


def environment(**settings):
    return {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")} | settings


def process(*args, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([*PROGRAM, *map(str, args)], env=environment(**(env or {})), timeout=120, **options)


def span(name, number, parent=0, *, kind="agent", trace=TRACE, at=0, until=None, error=False):
    """A span as any language's GenAI instrumentation writes it. Times are in seconds after noon."""
    operation = {"agent": "invoke_agent", "tool": "execute_tool", "workflow": "invoke_workflow"}.get(kind)
    attributes = {"gen_ai.operation.name": operation, f"gen_ai.{kind}.name": name} if operation else {}
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"{operation} {name}" if operation else name,
        "kind": 1,
        "startTimeUnixNano": str((NOON + at) * 10**9),
        "endTimeUnixNano": str((NOON + (at + 1 if until is None else until)) * 10**9),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        "status": {"code": 2 if error else 0},
    }


def write_spans(path, *spans, service="shop"):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
    line = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "app"}, "spans": spans}]}]}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(line) + "\n")
    return path
