"""OpenTelemetry's private names: used in two modules only, and never the end of the app or of its runs."""

import ast
import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from opentelemetry import trace

import otel_handoff
from otel_handoff._live.sdk_internals import RELIANCES, vanished

PACKAGE = Path(otel_handoff.__file__).parent
ROOMS = [PACKAGE / "_live" / "sdk_internals.py", PACKAGE / "_live" / "sdk_patches.py"]
PRIVATE = re.compile(r"_[A-Za-z]\w*")
PROBED = {name for each in RELIANCES.values() for path in each.names for name in path.split(".") if PRIVATE.match(name)}
NOT_IN_EVERY_VERSION = {"_on_ending", "_handle_fork", "_tracers", "_logs"}
NOT_NEEDED = ["_on_ending", "_SPAN_KEY", "_ProxyMeterProvider", "_readable_span", "_root"]

APP = """
import json, re, sys
from importlib.machinery import SourceFileLoader

private, get_code = re.compile(rf"\\b({sys.argv[1]})\\b"), SourceFileLoader.get_code

def renaming(loader, module):
    source = loader.get_source(module) if module.startswith("opentelemetry") else ""
    renamed = private.sub(r"\\1_2", source)
    return get_code(loader, module) if renamed == source else compile(renamed, loader.path, "exec", dont_inherit=True)

SourceFileLoader.get_code = renaming
from opentelemetry import trace
import opentelemetry.instrumentation.instrumentor, opentelemetry.sdk.metrics
import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._live.losses import current_store

oh.instrument(directory="traces")
tracer = trace.get_tracer("framework")
step = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "b", "gen_ai.tool.call.arguments": "SECRET"}
try:
    with oh.run("w"):
        with oh.step("a"):
            pass
        with tracer.start_as_current_span("execute_tool b", attributes=step):
            raise ValueError("SECRET")
except ValueError:
    pass
oh.uninstrument()
print(json.dumps([{"/".join(each.labels): each.value for each in current_store().series(metric) if each.value}
                  for metric in (names.FAILURES, names.LOST)]))
"""


@cache
def private_to_opentelemetry():
    root = Path(trace.__file__).parent.parent
    folders = ("trace", "metrics", "context", "attributes", "sdk/trace", "sdk/metrics", "sdk/util", "sdk/resources")
    files = [file for folder in folders for file in (root / folder).rglob("*.py")]
    files.append(root / "instrumentation" / "instrumentor.py")
    return {name for file in files for name in re.findall(r"(?:\.|def |class |\n)(_[A-Za-z]\w*)", file.read_text())}


def foreign_private_names(file):
    """Those that the file takes from some object other than `self`, by attribute, string or import."""
    nodes = list(ast.walk(ast.parse(file.read_text())))
    own = {n.attr for n in nodes if isinstance(n, ast.Attribute) and getattr(n.value, "id", "") == "self"}
    own |= {n.name for n in nodes if isinstance(n, ast.FunctionDef)}
    found = set()
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
            found.add(node.attr)
        elif isinstance(node, ast.Call | ast.Subscript):
            found |= {part.value for part in ast.iter_child_nodes(node) if isinstance(part, ast.Constant)}
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("opentelemetry"):
            found |= {*node.module.split("."), *(alias.name for alias in node.names)}
    hook = {"_on_ending"} & own
    return (found - (own - PROBED) | hook) & private_to_opentelemetry()


def test_private_names_are_used_in_two_modules_only():
    files = [file for file in PACKAGE.rglob("*.py") if file not in ROOMS and "opentelemetry" in file.read_text()]
    files += (PACKAGE / "_live").glob("*.py")
    used = {file.name: names for file in files if file not in ROOMS and (names := foreign_private_names(file))}
    # Those are read from OpenInference's instrumentor and LangSmith's exporter.
    assert used == {"framework_parents.py": {"_instance", "_tracer"}, "langchain_tracers.py": {"_tracer"}}


def test_the_probe_covers_each_name_that_is_used_and_finds_them_all():
    assert set().union(*map(foreign_private_names, ROOMS)) - NOT_IN_EVERY_VERSION <= PROBED
    assert vanished() == []


@pytest.mark.parametrize("renamed", [*(sorted(PROBED)[first::4] for first in range(4)), sorted(PROBED), NOT_NEEDED])
def test_runs_survive_renamed_names_and_each_loss_is_named(renamed, tmp_path):
    command = [sys.executable, "-c", APP, "|".join(renamed)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    failures, lost = json.loads(done.stdout)
    assert [labels.split("/")[:3] for labels in failures] == [["w", "a", "b"]]
    assert set(lost) == (set() if renamed == NOT_NEEDED else {"sdk_changed"})
    assert [name for name in PROBED.intersection(renamed) if name not in done.stderr] == []
    (run,) = otel_handoff.analyze([tmp_path / "traces"])
    assert (run.last_success, run.first_failure) == ("a", "b")
    assert "SECRET" not in "".join(file.read_text() for file in (tmp_path / "traces").iterdir())
