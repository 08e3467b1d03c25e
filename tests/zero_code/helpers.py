"""A small decorated app, and ways to start it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import otel_handoff as oh

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
MARKER = "zq-marker-7"

APP = f"""
import otel_handoff as oh

@oh.agent
def research(topic: str) -> str:
    return topic

@oh.agent
def writer(notes: str) -> str:
    raise ValueError(notes)

def main():
    try:
        with oh.run("newsroom"):
            writer(research("{MARKER}"))
    except ValueError:
        pass
"""

OWN_PROVIDER = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
"""


def start(folder, *command, env=None, **options):
    environment = {**os.environ, "PATH": PATH, "COLUMNS": "200", **(env or {})}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes | options)


def call(folder, *command, given="", **env):
    process = start(folder, *command, env=env)
    out, err = process.communicate(given, timeout=120)
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def recorded(folder):
    """The pair of each run in the default directory."""
    return [(run.last_success, run.first_failure) for run in oh.analyze([folder / ".otel-handoff"], config={})]


def written(folder):
    return "".join(path.read_text() for path in (folder / ".otel-handoff").glob("*.jsonl"))


def exported(stdout, folder):
    """A file of the spans that a console exporter printed, without its metrics."""
    documents = (json.loads(text + "}") for text in stdout.split("\n}\n") if text.strip())
    path = folder / "console.json"
    path.write_text("\n".join(json.dumps(document) for document in documents if "context" in document))
    return path
