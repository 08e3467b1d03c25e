"""What can be said of the shipped files without running them."""

import re
import shlex

import pytest

from otel_handoff import _names as names
from otel_handoff._cli import main
from otel_handoff._rules import RULES
from tests.stack.files import CONFIG, ROOT, alerts, dashboard, load, panels, rules

SERVICES = load(ROOT / "docker-compose.yml")["services"]
METRICS = names.COUNTERS + names.GAUGES


# The SDK recommends the v2 dashboard format, which older Grafanas cannot import.
@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_generated_files_are_current():
    from scripts.dashboards import generate

    stale = [path.name for path, text in generate().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `python -m scripts.dashboards`"


def test_ports_are_published_on_loopback_only_and_once():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert all(re.fullmatch(r"127\.0\.0\.1:\d+:\d+", port) for port in ports)
    assert len({port.split(":")[1] for port in ports}) == len(ports) > 0


def test_images_are_pinned():
    assert all("build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]) for service in SERVICES.values())


@pytest.mark.parametrize("name", SERVICES)
def test_mounted_paths_exist_and_hold_the_files_that_are_named(name):
    service = SERVICES[name]
    mounts = {}
    for source, target, *mode in (volume.split(":") for volume in service.get("volumes", [])):
        if source.startswith("."):
            assert (ROOT / source).exists() and (ROOT / source).is_relative_to(CONFIG) and mode == ["ro"]
            mounts[target] = ROOT / source
    for path in re.findall(r"/etc/[\w./-]+", f"{service.get('command')} {service.get('environment')}"):
        assert any((source / path.removeprefix(f"{target}/")).is_file() for target, source in mounts.items()), path


def test_configs_name_only_hosts_that_compose_starts():
    texts = [path.read_text(encoding="utf-8") for path in [ROOT / "docker-compose.yml", *CONFIG.rglob("*.y*ml")]]
    hosts = {host for text in texts for host in re.findall(r"(?<![\w.:-])([a-z][\w-]*):\d{4,5}\b", text)}
    assert {"jaeger", "serve-2"} <= hosts <= {*SERVICES, "localhost"}


@pytest.mark.parametrize("name", [name for name, service in SERVICES.items() if "build" in service])
def test_compose_gives_our_commands_flags_that_they_take(name):
    words = SERVICES[name]["command"]
    verb, *arguments = shlex.split(words) if isinstance(words, str) else words
    command = pytest.importorskip(f"otel_handoff._cli.{verb}_command").command
    assert command.make_context(verb, arguments).args == []


def test_the_balancer_routes_by_trace_to_every_replica():
    exporter = load(CONFIG / "otelcol/load-balancing.yaml")["exporters"]["load_balancing"]
    replicas = {name: service for name, service in SERVICES.items() if name.startswith("serve-")}
    assert exporter["routing_key"] == "traceID"
    assert exporter["resolver"]["static"]["hostnames"] == [f"{name}:4317" for name in replicas]
    assert all(f"--allow-host {name} " in service["command"] for name, service in replicas.items())


def test_queries_use_the_catalogue():
    on_panels = " ".join(target["expr"] for panel in panels().values() for target in panel["targets"])
    in_rules = " ".join(str(rule["expr"]) for rule in rules())
    in_alertmanager = (CONFIG / "alertmanager/alertmanager.yml").read_text()
    metrics = {metric.prometheus_name for metric in METRICS}
    labels = {names.prometheus_label(label) for metric in METRICS for label in metric.labels}
    assert set(re.findall(r"(?<![:\w])handoff_\w+", f"{on_panels} {in_rules} {in_alertmanager}")) <= metrics | labels
    assert all(metric in on_panels for metric in metrics)
    for label, known in (("handoff_rule", RULES), ("handoff_reason", names.LOST_REASONS)):
        used = re.findall(rf'{label}[=!~]+"([^"]+)"', f"{on_panels} {in_rules}")
        assert used and set("|".join(used).split("|")) <= set(known)


def test_rules_read_what_is_recorded_and_nothing_is_recorded_in_vain():
    read = set(re.findall(r"\b[a-z]+:\w+:\w+", " ".join(str(rule["expr"]) for rule in rules())))
    assert read == {rule["record"] for rule in rules() if "record" in rule}


def test_panels_use_only_their_dashboards_variables():
    for name in ("matrix", "health"):
        board = dashboard(name)
        used = set(re.findall(r"\$\{([a-z]\w*)", str(board)))
        assert used == {variable["name"] for variable in board["templating"]["list"]}


def test_each_alert_has_a_runbook_that_names_its_thresholds():
    text = (ROOT / "docs/runbooks.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL))
    assert set(sections) == {rule["alert"] for rule in alerts()}
    for rule in alerts():
        assert rule["annotations"]["runbook"] == f"docs/runbooks.md#{rule['alert'].lower()}"
        assert sections[rule["alert"]].startswith("\n```console\n$ otel-handoff explain")
        for threshold in re.findall(r"handoff:threshold:(\w+)", rule["expr"]):
            assert f"`{threshold}`" in text.partition("\n## ")[0] + sections[rule["alert"]]
    assert all(f"`{reason}`" in sections["HandoffTelemetryLost"] for reason in names.LOST_REASONS)
    assert all(f"`{reason}`" in sections["HandoffServeRefusing"] for reason in names.REFUSAL_REASONS)


def test_the_runbooks_give_our_commands_flags_that_they_take():
    lines = re.findall(r"(?m)^\$ otel-handoff (.+)", (ROOT / "docs/runbooks.md").read_text(encoding="utf-8"))
    assert len(lines) > len(alerts())
    for verb, *arguments in map(shlex.split, lines):
        assert main.get_command(None, verb).make_context(verb, arguments).args == []


def test_only_four_alerts_page():
    paging = {rule["alert"] for rule in alerts() if rule["labels"]["severity"] == "critical"}
    assert paging == {
        f"Handoff{n}" for n in ("TransitionFailing", "ModelFailing", "ErrorsSwallowed", "DuplicateEffect")
    }
