"""The shipped files, held against their programs' own validators."""

import json

import jsonschema_rs
import pytest

from tests.stack.files import CONFIG, NODE_MODULES, ROOT, RULE_FILES, dashboard, find, load, panels, run, save

pytestmark = pytest.mark.stack
needs_collector = pytest.mark.skipif(not find("otelcol"), reason="run scripts/get-backends .envs/backends collector")

DEFAULT = f"--config={CONFIG / 'otelcol/default.yaml'}"


@pytest.mark.parametrize(("profile", "extra"), [([], set()), (["--profile", "serve"], {"balancer", "serve-1"})])
def test_compose_accepts_its_file(profile, extra):
    services = set(run("docker-compose", *profile, "config", "--services", cwd=ROOT).split())
    assert {"collector", "jaeger", "prometheus", "alertmanager", "grafana", "demo"} <= services
    assert services & {"balancer", "serve-1"} == extra


def test_promtool_and_amtool_accept_theirs():
    run("promtool", "check", "rules", "--lint-fatal", *RULE_FILES)
    run("amtool", "check-config", CONFIG / "alertmanager/alertmanager.yml")


@needs_collector
def test_the_default_collector_config_needs_core_components_only():
    run("otelcol", "validate", DEFAULT)


@needs_collector
def test_the_balancers_exporter_settings_are_those_of_the_core_exporter(tmp_path):
    overlay = load(CONFIG / "otelcol/load-balancing.yaml")
    settings = overlay["exporters"].pop("load_balancing")["protocol"]["otlp"]
    overlay["exporters"]["otlp_grpc"] = settings | {"endpoint": "127.0.0.1:4317"}
    overlay["service"]["pipelines"]["traces"]["exporters"] = ["otlp_grpc"]
    run("otelcol", "validate", DEFAULT, f"--config={save(tmp_path / 'overlay.yaml', overlay)}")


@pytest.fixture(scope="module")
def validators():
    raw = NODE_MODULES / "@grafana/schema/dist/types/raw"
    sources = {
        "dashboard": (raw / "dashboard/x/types.gen.d.ts", "Dashboard"),
        "table": (raw / "composable/table/panelcfg/x/types.gen.d.ts", "*"),
        "stat": (raw / "composable/stat/panelcfg/x/types.gen.d.ts", "*"),
        "timeseries": (raw / "composable/timeseries/panelcfg/x/types.gen.d.ts", "*"),
    }
    generator = NODE_MODULES / ".bin/ts-json-schema-generator"
    return {
        name: json.loads(run("node", generator, "--path", path, "--type", root, "--no-type-check"))
        for name, (path, root) in sources.items()
    }


def errors(schema, document):
    return [f"{error.instance_path}: {error.message[:200]}" for error in jsonschema_rs.iter_errors(schema, document)]


def partial(schema):
    """Grafana fills in the options that a panel leaves out."""
    if isinstance(schema, dict):
        return {key: partial(value) for key, value in schema.items() if key != "required"}
    return [partial(item) for item in schema] if isinstance(schema, list) else schema


@pytest.mark.parametrize("name", ["matrix", "health"])
def test_dashboards_fit_grafanas_schema(name, validators):
    assert errors(validators["dashboard"], dashboard(name)) == []
    assert errors(validators["dashboard"], dashboard(name) | {"panel": []})


def test_panel_options_fit_grafanas_schema(validators):
    for title, panel in panels().items():
        schema = partial(validators[panel["type"]])
        assert errors(schema | {"$ref": "#/definitions/Options"}, panel.get("options", {})) == [], title
        custom = panel["fieldConfig"]["defaults"].get("custom", {})
        for setting in (item for override in panel["fieldConfig"]["overrides"] for item in override["properties"]):
            first, *path = setting["id"].split(".")
            if first == "custom":
                value = setting["value"]
                for key in reversed(path):
                    value = {key: value}
                custom |= value
        if custom:
            assert errors(schema | {"$ref": "#/definitions/FieldConfig"}, custom) == [], title
