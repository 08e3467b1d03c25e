"""Each alert, silent and firing, under `promtool test rules`. A case lists all that fires: the rest is silent."""

import json
import re
from dataclasses import dataclass, field

import pytest

from otel_handoff import _names as names
from otel_handoff._rules import RULES
from tests.stack.files import RULE_FILES, alerts, load, run, save, write_stack

pytestmark = pytest.mark.stack

LABELS = {"job": "shop", "handoff_workflow": "support"}
TOOL = ("KeyError", "tool")
MODEL = ("RateLimitError", "model")


def spell(name, labels):
    return name + "{" + ", ".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"


def series(metric, values, *label_values, instance="a", job="shop"):
    given = ["support", *label_values] if names.WORKFLOW in metric.labels else label_values
    labels = dict(zip(map(names.prometheus_label, metric.labels), given, strict=True))
    return {"series": spell(metric.prometheus_name, labels | {"job": job, "instance": instance}), "values": values}


def cell(transitions, failures, pair=("plan", "write"), instance="a", error=TOOL):
    return [
        series(names.TRANSITIONS, transitions, *pair, instance=instance),
        series(names.FAILURES, failures, *pair, "error", *error, instance=instance),
    ]


def runs(values, result="ok", **more):
    return [series(names.RUNS, values, result, **more)]


def finding(rule, values, **more):
    return [series(names.FINDINGS, values, "invite", rule, **more)]


def faults(resolution, values):
    return [
        series(names.TRANSITIONS, "0+10x60", "plan", "search"),
        series(names.FAULTS, values, "plan", "search", "error", resolution, *TOOL),
    ]


def swallowed(values):
    return [*faults("absorbed", values), series(names.SWALLOWED, values, "plan", "search")]


def outcomes(values, result="failed", workflow="support"):
    counter = series(names.OUTCOMES, values, "(unknown)", result)
    return [counter | {"series": counter["series"].replace("support", workflow)}]


def taking_turns(first, second):
    """Failures of one cell under two errors, whose counts in a window overtake each other every minute."""
    ahead = " ".join(str(4 * ((minute + 1) // 2)) for minute in range(31))
    behind = " ".join(str(4 * (minute // 2)) for minute in range(31))
    return [*cell("0+10x30", ahead, error=first), cell("", behind, error=second)[1]]


def lost(reason, values, **more):
    return [series(names.LOST, values, reason, **more)]


def waiting(values, **more):
    return [series(names.SHIFT_OLDEST_WAIT, values, "calendar", "draft", **more)]


def workers(count, transitions, failures):
    """One process a minute, each of which exports once and exits."""
    return [
        item
        for n in range(count)
        for item in cell(f"_x{n + 1} {transitions}", f"_x{n + 1} {failures}", instance=f"w{n}")
    ]


@dataclass
class Case:
    series: list
    firing: dict  # minute -> the names of all alerts that fire then, without "Handoff"
    step: int = 1  # minutes between samples, and between evaluations
    counts: list = field(default_factory=list)  # (minute, expression, value)


FAILURES = "sum(cell:handoff_failures:count15m)"
DAY = 96  # steps of 15 minutes

CASES = {
    "a hotspot fires, and ends after its repair": Case(
        cell("0+10x70", "0+4x30 120x39"), {4: [], 20: ["TransitionFailing"], 60: []}, counts=[(20, FAILURES, 60)]
    ),
    "a usual share of failures": Case(cell("0+100x40", "0+5x40"), {20: [], 40: []}),
    "too little traffic to page": Case(cell("0+1x40", "0+1x40"), {12: [], 40: ["RareTransitionFailing"]}),
    "too few failures": Case(cell("0+1x20", "_x5 4x15"), {14: [], 19: []}),
    "a cell's very first failure is counted": Case(
        cell("0+10x30", "_x10 1x20"), {20: []}, counts=[(10, FAILURES, 1), (20, FAILURES, 1), (30, FAILURES, 0)]
    ),
    "a first burst fires": Case(cell("_x10 30x20", "_x10 30x20"), {9: [], 17: ["TransitionFailing"]}),
    "failing workers that export once": Case(workers(25, 2, 1), {22: ["TransitionFailing"]}),
    "healthy workers that export once": Case(workers(25, 20, 1), {22: []}),
    "a worker's last export is counted": Case(cell("10 _x15 20", "1 _x15 4"), {20: []}, counts=[(20, FAILURES, 3)]),
    "one bad worker among many good ones": Case(
        cell("0+5x30", "0+5x30") + cell("0+100x30", "0x30", instance="b"), {30: []}
    ),
    "a restart under a new identity": Case(
        cell("0+100x29", "0+5x29") + cell("_x30 100+100x30", "_x30 5+5x30", instance="b"),
        {35: [], 45: [], 60: []},
        counts=[(35, "sum(cell:handoff_failures:count15m) / sum(cell:handoff_traffic:count15m)", 0.05)],
    ),
    "a restart under the old identity": Case(
        cell("0+100x29 100+100x30", "0+5x29 5+5x30"), {31: [], 38: [], 45: [], 60: []}
    ),
    "a hotspot outlasts a restart": Case(
        cell("0+10x29 10+10x30", "0+5x29 5+5x30"), {m: ["TransitionFailing"] for m in (29, 31, 38, 45, 46)}
    ),
    "old failures are not recounted after a gap": Case(
        cell("1000x30 _x40 1000x20", "500x30 _x40 500x20"), {80: []}, counts=[(80, FAILURES, 0)]
    ),
    "a few faults in no step are no 100% rate": Case(
        cell("0+1x40", "0+1x40", ("write", "(workflow)"))
        + cell("0+3x40", "0+3x40", ("plan", "(workflow)"))
        + runs("0+100x40")
        + runs("0+4x40", "failed"),
        {20: [], 40: []},
    ),
    "a fault in no step that fails most runs": Case(
        cell("0+3x12", "0+3x12", ("plan", "(workflow)")) + runs("0+1x12") + runs("0+3x12", "failed"),
        {12: ["TransitionFailing"]},
    ),
    "(unknown) and (other) have no rate, but their runs have": Case(
        cell("0+5x30", "0+5x30", ("(unknown)", "(unknown)"))
        + cell("0+5x30", "0+5x30", ("plan", "(other)"))
        + cell("0+5x30", "0+5x30", ("(other)", "write"))
        + runs("0+15x30")
        + runs("0+15x30", "failed"),
        {10: [], 30: ["RunsFailing"]},
    ),
    "a rare transition that always fails": Case(
        cell("0+1x20", "0+1x20"), {60: [], 180: ["RareTransitionFailing"]}, step=15
    ),
    "a rare transition that mostly works": Case(cell("0+4x24", "0+1x24"), {360: []}, step=15),
    "an outage before an idle night is over": Case(
        cell("0 100 200x20", "0 90 180x20"), {30: ["TransitionFailing"], 120: [], 300: []}, step=15
    ),
    "one in a hundred becomes one in ten": Case(
        cell(f"0+500x{DAY + 4}", f"0+5x{DAY} {5 * DAY + 50}+50x3"),
        {1440: [], 1485: ["TransitionRegressed"]},
        step=15,
    ),
    "a cell that never failed starts to": Case(
        cell("0+200x24", "_x21 20+20x3"), {300: [], 345: ["TransitionRegressed"]}, step=15
    ),
    "a rise that chance explains": Case(cell("0+100x24", "0+2x20 46+6x3"), {345: []}, step=15),
    "a rise that does not matter": Case(cell("0+100000x24", "0+10x20 700+500x3"), {345: []}, step=15),
    "a new cell has no past": Case(cell("_x20 200+200x3", "_x20 20+20x3"), {345: []}, step=15),
    "a tool whose errors are absorbed": Case(faults("absorbed", "0+6x60"), {10: [], 30: ["FaultsAbsorbed"]}),
    "a tool that works at the second try": Case(faults("healed", "0+5x60"), {30: ["FaultsAbsorbed"]}),
    "a tool that needs a retry now and then": Case(faults("healed", "0+1x60"), {30: []}),
    "errors that are often swallowed": Case(swallowed("0+3x12"), {4: [], 12: ["ErrorsSwallowed"]}),
    "an error that is swallowed now and then": Case(swallowed("0+1x30"), {30: []}),
    "no other quiet finding raises anything": Case(
        [
            item
            for rule in sorted({*RULES, "suspected_loop"} - {"loop", "duplicate_effect"})
            for item in finding(rule, "0+50x30")
        ]
        + runs("0+50x30"),
        {30: []},
    ),
    "a provider's outage, and its end": Case(
        cell("0+10x70", "0+4x30 120x39", error=MODEL), {4: [], 7: ["ModelFailing", "TransitionFailing"], 60: []}
    ),
    "an outage becomes a regression only if its errors go on": Case(
        cell("0+2000x25", "_x20 500 1000+200x4", error=MODEL),
        {315: ["ModelFailing", "TransitionFailing"], 345: [], 375: ["TransitionRegressed"]},
        step=15,
    ),
    "nor by each seldom used transition that met it": Case(
        cell("0+200x16", "0 150 300x14", error=MODEL) + cell("0 4 8x14", "0 4 8x14", ("plan", "rare"), error=MODEL),
        {30: ["ModelFailing", "TransitionFailing"], 120: [], 240: []},
        step=15,
    ),
    "an outage spread too thin for any one cell": Case(
        [item for n in range(4) for item in cell("0+10x12", "0+1x12", ("plan", f"agent{n}"), error=MODEL)]
        + runs("0+6x12")
        + runs("0+4x12", "failed"),
        {12: ["ModelFailing"]},
    ),
    "a model call that fails now and then": Case(cell("0+100x30", "0+5x30", error=MODEL) + runs("0+100x30"), {30: []}),
    "two errors that take turns to lead": Case(
        taking_turns(("429", "model"), ("503", "model")), {12: ["ModelFailing", "TransitionFailing"]}
    ),
    "two origins that take turns to lead": Case(
        taking_turns(MODEL, TOOL), {12: ["TransitionFailing"], 29: ["TransitionFailing"]}
    ),
    "many a thumbs-down": Case(runs("0+10x20") + outcomes("0+2x20"), {8: [], 20: ["OutcomesFailing"]}),
    "feedback that reaches another worker": Case(
        runs("0+10x20") + outcomes("0+2x20", workflow="(unknown)"), {20: ["OutcomesFailing"]}
    ),
    "an app that records only its few thumbs-down": Case(runs("0+100x20") + outcomes("0+2x20"), {20: []}),
    "outcomes that pass": Case(runs("0+10x20") + outcomes("0+10x20", "passed"), {20: []}),
    "one duplicate side effect": Case(
        finding("duplicate_effect", "_x10 1x30"), {9: [], 10: ["DuplicateEffect"], 30: []}
    ),
    "a duplicate in a worker that exits at once": Case(
        finding("duplicate_effect", "_x10 1"), {20: ["DuplicateEffect"], 30: []}
    ),
    "an old duplicate after a night without telemetry": Case(
        finding("duplicate_effect", "1x4 _x40 1x4"), {675: [], 690: []}, step=15
    ),
    "findings that did no harm": Case(
        finding("possible_duplicate", "0+1x20") + finding("blocked_resend", "0+1x20"), {20: []}
    ),
    "a loop": Case(finding("loop", "_x10 1x30"), {9: [], 11: ["Loop"], 30: []}),
    "exports keep failing": Case(runs("0+10x20") + lost("export_failed", "0+5x20"), {20: ["TelemetryLost"]}),
    "one export fails": Case(runs("0+1x20") + lost("export_failed", "_x5 1x15"), {15: []}),
    "a trickle of losses in heavy traffic": Case(runs("0+10000x20") + lost("span_never_ended", "0+5x20"), {20: []}),
    "a bad config, until its process is replaced": Case(lost("bad_config", "1x60"), {60: ["TelemetryLost"], 80: []}),
    "an internal error": Case(lost("internal_error", "0x10 1x30"), {10: [], 20: ["TelemetryLost"], 40: []}),
    "serve refuses a request": Case(
        [series(names.REFUSALS, "_x10 1x30", "full")], {9: [], 11: ["ServeRefusing"], 30: []}
    ),
    "a steady service stops": Case(runs(f"0+50x{DAY + 4}"), {1500: [], 1560: ["TelemetryQuiet"]}, step=15),
    "an idle night with a restart in it": Case(
        runs(f"0+50x{DAY} {50 * DAY}x8") + lost("internal_error", f"_x{DAY + 9} 0x20", instance="b"),
        {1560: [], 1800: []},
        step=15,
    ),
    "a service that scales to zero at night": Case(runs("0+50x56 _x39 0+50x56"), {900: [], 2400: []}, step=15),
    "two processes under one identity": Case(
        runs(" ".join(["1000 30"] * 20)) + cell(" ".join(["1000 30"] * 20), " ".join(["10 9"] * 20)),
        {30: ["CountersCollide"]},
    ),
    "an item waits too long, whoever reports it": Case(
        waiting("0+60x70") + waiting("0+60x70", instance="b", job="night"), {55: [], 65: ["DeskItemWaiting"]}
    ),
    "a dead process's last report is not believed": Case(
        waiting("3000+60x20") + waiting("3000+60x20 0x10", instance="b"), {20: ["DeskItemWaiting"], 22: []}
    ),
    "a desk whose worker runs twice an hour": Case(
        waiting("4000 _x29 5800 _x29 0"), {20: ["DeskItemWaiting"], 50: ["DeskItemWaiting"], 61: []}
    ),
}


def promtool_test(folder, step, rule_files=RULE_FILES, **test):
    document = {
        "rule_files": [str(path) for path in rule_files],
        "evaluation_interval": f"{step}m",
        "group_eval_order": ["otel-handoff-thresholds", "otel-handoff"],
        "tests": [{"interval": f"{step}m", **test}],
    }
    run("promtool", "test", "rules", save(folder / "test.yml", document))


@pytest.mark.parametrize("name", CASES)
def test_alerts_fire_when_they_should_and_only_then(name, tmp_path):
    case = CASES[name]
    checks = [
        {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": spell("", {"alertname": f"Handoff{alert}"}), "value": 1} for alert in firing],
        }
        for minute, firing in case.firing.items()
    ] + [
        {"expr": expression, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": value}]}
        for minute, expression, value in case.counts
    ]
    promtool_test(tmp_path, case.step, input_series=case.series, promql_expr_test=checks)


def test_every_alert_fires_in_some_case():
    fired = {f"Handoff{alert}" for case in CASES.values() for firing in case.firing.values() for alert in firing}
    assert fired == {rule["alert"] for rule in alerts()}


def test_a_notification_names_the_pair_and_links_to_its_traces(tmp_path):
    pair = ('say "hi"', "R&D/(x)")
    expected = {
        "exp_labels": LABELS | {"handoff_from": pair[0], "handoff_to": pair[1], "severity": "critical"},
        "exp_annotations": {
            "summary": 'say "hi" -> R&D/(x) fails 40% of the time (shop, workflow support). '
            "Commonest error: KeyError, origin tool.",
            "runbook": "docs/runbooks.md#handofftransitionfailing",
            "traces": "https://jaeger.example/search?service=shop&operation=handoff.verdict&lookback=6h&tags="
            "%7B%22handoff.workflow%22%3A%22support%22%2C%22handoff.run.result%22%3A%22failed%22%2C"
            "%22handoff.from%22%3A%22say+%5C%22hi%5C%22%22%2C%22handoff.to%22%3A%22R%26D%2F%28x%29%22%7D",
        },
    }
    promtool_test(
        tmp_path,
        1,
        input_series=cell("0+10x20", "0+4x20", pair),
        external_labels={"jaeger_url": "https://jaeger.example"},
        alert_rule_test=[{"eval_time": "20m", "alertname": "HandoffTransitionFailing", "exp_alerts": [expected]}],
    )


@pytest.mark.parametrize(
    ("options", "annotation", "start"),
    [
        (["--no-suffixes"], "traces", "http://localhost:16686/search?service=shop&"),
        (["--traces-url", "https://t.example/ui/"], "traces", "https://t.example/ui/search?service=shop&"),
        (["--traces", "tempo"], "traces", "http://localhost:3000/explore?schemaVersion=1&panes="),
        (
            ["--runbooks-url", "https://w.example/p?id=7"],
            "runbook",
            "https://w.example/p?id=7#handofftransitionfailing",
        ),
    ],
)
def test_each_option_alone_leaves_rules_that_fire(options, annotation, start, tmp_path):
    rule_files = sorted(write_stack(tmp_path / "ops", *options).glob("prometheus/rules/*"))
    counters = cell("0+10x20", "0+4x20")
    if "--no-suffixes" in options:
        counters = [each | {"series": each["series"].replace("_total", "")} for each in counters]
    # promtool compares annotations whole, so the one that is wanted is read from its complaint.
    test = [{"eval_time": "20m", "alertname": "HandoffTransitionFailing", "exp_alerts": []}]
    with pytest.raises(AssertionError, match=re.escape(f'{annotation}="{start}')):
        promtool_test(tmp_path, 1, rule_files, input_series=counters, alert_rule_test=test)


def test_thresholds_from_before_an_upgrade_still_serve_the_newer_alerts(tmp_path):
    old = load(RULE_FILES[0])
    [group] = old["groups"]
    group["rules"] = [rule for rule in group["rules"] if not re.search("swallowed|outcome", rule["record"])]
    check = {
        "expr": 'count(ALERTS{alertname=~"HandoffErrorsSwallowed|HandoffOutcomesFailing", alertstate="firing"})',
        "eval_time": "20m",
        "exp_samples": [{"labels": "{}", "value": 2}],
    }
    counters = swallowed("0+3x20") + runs("0+10x20") + outcomes("0+3x20")
    rule_files = [save(tmp_path / "thresholds.yml", old), RULE_FILES[1]]
    promtool_test(tmp_path, 1, rule_files, input_series=counters, promql_expr_test=[check])
