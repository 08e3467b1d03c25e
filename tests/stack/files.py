"""The shipped files, and the programs that run them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.cli.helpers import cli

ROOT = Path(__file__).resolve().parents[2]
CONFIG = ROOT / "collector-config"
RULE_FILES = [CONFIG / "prometheus/rules/thresholds.yml", CONFIG / "prometheus/rules/alerts.yml"]
BACKENDS = ROOT / ".envs/backends"
NODE_MODULES = BACKENDS / "npm/node_modules"


def load(path):
    return yaml.safe_load(Path(path).read_text(encoding="utf-8"))


def save(path, document):
    path.write_text(yaml.safe_dump(document), encoding="utf-8")
    return path


def rules():
    return [rule for path in RULE_FILES for group in load(path)["groups"] for rule in group["rules"]]


def alerts():
    return [rule for rule in rules() if "alert" in rule]


def dashboard(name, config=CONFIG):
    return json.loads((config / f"grafana/dashboards/{name}.json").read_text(encoding="utf-8"))


def panels(config=CONFIG):
    every = [panel for name in ("matrix", "health") for panel in dashboard(name, config)["panels"]]
    return {panel["title"]: panel for panel in every if panel["type"] != "row"}


def write_stack(folder, *options):
    """The config that `otel-handoff stack` writes with these options."""
    cli("stack", folder, *options)
    return folder / "collector-config"


def find(program):
    return shutil.which(program, path=os.pathsep.join([str(BACKENDS / "bin"), os.environ.get("PATH", "")]))


def need(program):
    return find(program) or pytest.fail(f"{program} is missing: run scripts/get-backends .envs/backends")


def run(program, *arguments, **options):
    done = subprocess.run([need(program), *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def node(script, document):
    """What a script of this folder writes when it is given the document, both as JSON."""
    environment = os.environ | {"NODE_PATH": str(NODE_MODULES)}
    return json.loads(run("node", Path(__file__).with_name(script), input=json.dumps(document), env=environment))
