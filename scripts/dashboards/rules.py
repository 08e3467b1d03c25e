"""The recording rules and alerts. Their thresholds are in thresholds.yml, which is not generated."""

from typing import Any

import yaml

from otel_handoff import _names as names
from otel_handoff._names import Metric
from otel_handoff._names import prometheus_label as label

from .promql import (
    DESK_ITEMS,
    FROM,
    LONG_LOOK_BACK,
    LOOK_BACK,
    SERVICE,
    TO,
    WORKFLOW,
    block,
    counted,
    freshest,
    none_of,
    series,
    sum_by,
)

Rule = dict[str, Any]

WINDOW = "15m"
# A series that falls more often than this in a window has several writers, and its increase is noise.
MAX_RESETS = 3

RULE = label(names.RULE)
REASON = label(names.REASON)
PER_WORKFLOW = f"{SERVICE}, {WORKFLOW}"
PER_STATE = f"{PER_WORKFLOW}, {TO}"
PER_CELL = f"{PER_WORKFLOW}, {FROM}, {TO}"

RUNS = f"workflow:handoff_runs:count{WINDOW}"
TRANSITIONS = f"cell:handoff_transitions:count{WINDOW}"
FAILURES = f"cell:handoff_failures:count{WINDOW}"
TRAFFIC = f"cell:handoff_traffic:count{WINDOW}"
HIDDEN_FAULTS = f"state:handoff_hidden_faults:count{WINDOW}"
FINDINGS = f"state:handoff_findings:count{WINDOW}"
LOST = f"job:handoff_lost:count{WINDOW}"
REFUSALS = f"job:handoff_refusals:count{WINDOW}"
REPORTING = "job:handoff_reporting:present"
STEADY = "job:handoff_reporting:steady"
OLDEST_WAIT = "desk:handoff_shift_oldest_wait_seconds:latest"

# `(unknown)` is no state and `(other)` is many, so neither has a rate.
NO_RATE = (names.UNKNOWN, names.OTHER)


def threshold(name: str) -> str:
    return f"scalar(handoff:threshold:{name})"


def count(name: str, labels: str, metric: Metric, *matchers: str, look_back: str = LOOK_BACK) -> Rule:
    selector = series(metric, *matchers)
    gained = block(counted(selector, WINDOW, look_back))
    return {"record": name, "expr": sum_by(labels, f"{gained}\nunless resets({selector}[{WINDOW}]) > {MAX_RESETS}")}


def over(recorded: str, span: str, offset: str = "") -> str:
    """Adds up windows laid end to end, whatever the evaluation interval is."""
    return f"sum_over_time({recorded}[{span}:{WINDOW}]{f' offset {offset}' if offset else ''})"


def recordings() -> list[Rule]:
    heard = " or ".join(f"last_over_time({series(metric)}[{WINDOW}])" for metric in (names.RUNS, names.LOST))
    rated = f"{none_of(FROM, *NO_RATE)}, {none_of(TO, *NO_RATE, names.WORKFLOW_STATE)}"
    return [
        count(RUNS, f"{PER_WORKFLOW}, {label(names.RUN_RESULT)}", names.RUNS),
        count(TRANSITIONS, PER_CELL, names.TRANSITIONS),
        count(FAILURES, PER_CELL, names.FAILURES),
        count(HIDDEN_FAULTS, PER_STATE, names.FAULTS, f'{label(names.RESOLUTION)}=~"healed|absorbed"'),
        count(
            FINDINGS,
            f"{PER_STATE}, {RULE}",
            names.FINDINGS,
            f'{RULE}=~"duplicate_effect|loop"',
            look_back=LONG_LOOK_BACK,
        ),
        count(LOST, f"{SERVICE}, {REASON}", names.LOST, look_back=LONG_LOOK_BACK),
        count(REFUSALS, f"{SERVICE}, {REASON}", names.REFUSALS, look_back=LONG_LOOK_BACK),
        {
            "record": TRAFFIC,
            "expr": "# The denominator of a cell's rate. A run enters (workflow) only by failing,\n"
            "# so that cell is measured against all runs.\n"
            f"{TRANSITIONS}{{{rated}}}\n"
            f'or (\n  0 * {FAILURES}{{{TO}="{names.WORKFLOW_STATE}"}}\n'
            f"  + on ({PER_WORKFLOW}) group_left () sum by ({PER_WORKFLOW}) ({RUNS})\n)",
        },
        {"record": REPORTING, "expr": f"group by ({SERVICE}) ({heard})"},
        {
            "record": STEADY,
            "expr": f"{REPORTING}\nand count_over_time({REPORTING}[1d:15m]) / 96 >= {threshold('steady_share')}",
        },
        {"record": OLDEST_WAIT, "expr": freshest(series(names.SHIFT_OLDEST_WAIT))},
    ]


def text(name: str) -> str:
    return "{{ $labels." + name + " }}"


def search_link(operation: str, tags: dict[str, str]) -> str:
    """A template for Jaeger's search. `tags` maps attributes to template values, which are quoted and then encoded."""
    pattern = "{" + ",".join(f'"{key}":%q' for key in tags) + "}"
    return (
        '{{ or $externalLabels.jaeger_url "http://localhost:16686" }}/search'
        '?service={{ reReplaceAll "^[^/]*/" "" $labels.job | urlquery }}'
        f"{f'&operation={operation}' if operation else ''}&lookback=6h"
        f"&tags={{{{ printf `{pattern}` {' '.join(tags.values())} | urlquery }}}}"
    )


def alert(name: str, severity: str, conditions: list[str], summary: str, wait: str = "", traces: str = "") -> Rule:
    rule: Rule = {"alert": name, "expr": "\nand ".join(conditions)}
    if wait:
        # A value that hovers at its threshold stays one alert.
        rule |= {"for": wait, "keep_firing_for": "5m"}
    annotations = {"summary": summary, "runbook": f"docs/runbooks.md#{name.lower()}"}
    if traces:
        annotations["traces"] = traces
    return rule | {"labels": {"severity": severity}, "annotations": annotations}


WHERE = f"{text(SERVICE)}, workflow {text(WORKFLOW)}"
PAIR = f"{text(FROM)} -> {text(TO)}"
SHARE = "{{ $value | humanizePercentage }}"
NUMBER = '{{ $value | printf "%.0f" }}'
IN_WORKFLOW = {names.WORKFLOW: f"$labels.{WORKFLOW}"}
FAILED = IN_WORKFLOW | {names.RUN_RESULT: '"failed"'}


def failure_alerts() -> list[Rule]:
    traces = search_link(names.VERDICT_SPAN, FAILED | {names.FROM: f"$labels.{FROM}", names.TO: f"$labels.{TO}"})
    floors = [f"{FAILURES} >= {threshold('min_failures')}", f"{TRAFFIC} >= {threshold('min_traffic')}"]

    # The past ends an hour ago, so that a regression is not its own baseline. A cell that never failed has no series.
    entered = f'{TRAFFIC}{{{TO}!="{names.WORKFLOW_STATE}"}}'
    past_traffic = over(entered, "1d", "1h")
    past_rate = block(f"{over(FAILURES, '1d', '1h')} / {past_traffic}\nor 0 * {past_traffic}")

    runs = f"sum by ({PER_WORKFLOW}) ({RUNS})"
    failed_runs = f'sum by ({PER_WORKFLOW}) ({RUNS}{{{label(names.RUN_RESULT)}="failed"}})'
    return [
        alert(
            "HandoffTransitionFailing",
            "critical",
            [f"{FAILURES} / {TRAFFIC} > {threshold('failure_rate')}", *floors],
            f"{PAIR} fails {SHARE} of the time ({WHERE}).",
            wait="5m",
            traces=traces,
        ),
        alert(
            "HandoffRareTransitionFailing",
            "warning",
            [
                f"{over(FAILURES, '6h')} / {over(entered, '6h')} > {threshold('rare_failure_rate')}",
                f"{over(FAILURES, '6h')} >= {threshold('min_failures')}",
                f"max_over_time({TRAFFIC}[6h]) < {threshold('min_traffic')}",
            ],
            f"{PAIR} seldom runs, and failed {SHARE} of the time in 6 hours ({WHERE}).",
            wait="5m",
            traces=traces,
        ),
        alert(
            "HandoffTransitionRegressed",
            "warning",
            [
                f"{FAILURES} / {TRAFFIC} > {threshold('regression_min_rate')}",
                *floors,
                f"{past_traffic} >= {threshold('regression_min_past_traffic')}",
                f"{FAILURES} / {TRAFFIC} > {threshold('regression_factor')} * {past_rate}",
                # The square root of a Poisson count has a standard deviation of one half.
                f"sqrt({FAILURES}) - sqrt({TRAFFIC} * {past_rate}) > {threshold('regression_sigmas')} / 2",
            ],
            f"{PAIR} fails {SHARE} of the time, far more than in the day before ({WHERE}).",
            wait="10m",
            traces=traces,
        ),
        alert(
            "HandoffRunsFailing",
            "warning",
            [
                f"{failed_runs} / {runs} > {threshold('failure_rate')}",
                f"{failed_runs} >= {threshold('min_failures')}",
                f"{runs} >= {threshold('min_traffic')}",
            ],
            f"{SHARE} of runs fail ({WHERE}).",
            wait="15m",
            traces=search_link(names.VERDICT_SPAN, FAILED),
        ),
    ]


def finding_alerts() -> list[Rule]:
    traces = search_link("", IN_WORKFLOW | {names.TO: f"$labels.{TO}"})
    steps = f"sum by ({PER_STATE}) ({TRANSITIONS}{{{none_of(TO, *NO_RATE, names.WORKFLOW_STATE)}}})"
    # Jaeger matches the fields of a span's events as it does tags.
    finding = search_link("", {names.RULE: f"$labels.{RULE}"})
    return [
        alert(
            "HandoffFaultsAbsorbed",
            "warning",
            [
                f"{HIDDEN_FAULTS} / {steps} > {threshold('absorbed_rate')}",
                f"{HIDDEN_FAULTS} >= {threshold('min_failures')}",
                f"{steps} >= {threshold('min_traffic')}",
            ],
            f"{text(TO)} fails {SHARE} of the time, though runs carry on ({WHERE}).",
            wait="15m",
            traces=traces,
        ),
        alert(
            "HandoffDuplicateEffect",
            "critical",
            [f'{FINDINGS}{{{RULE}="duplicate_effect"}} >= {threshold("duplicate_effects")}'],
            f"{text(TO)} repeated a side effect that had succeeded: {NUMBER} in 15 minutes ({WHERE}).",
            traces=finding,
        ),
        alert(
            "HandoffLoop",
            "warning",
            [f'{FINDINGS}{{{RULE}="loop"}} >= {threshold("loops")}'],
            f"Runs go round in circles at {text(TO)}: {NUMBER} in 15 minutes ({WHERE}).",
            traces=finding,
        ),
        alert(
            "HandoffDeskItemWaiting",
            "warning",
            [f"last_over_time({OLDEST_WAIT}[1h]) > {threshold('desk_wait_seconds')}"],
            "An item on desk {} ({}) has waited {{{{ $value | humanizeDuration }}}} for a person.".format(
                *map(text, DESK_ITEMS.split(", "))
            ),
        ),
    ]


def telemetry_alerts() -> list[Rule]:
    # A bad config is counted once and lasts as long as its process.
    bad_config = series(names.LOST, f'{REASON}="bad_config"')
    losing = (
        f"sum by ({SERVICE}, {REASON}) ({bad_config}) > 0\n"
        f'or {LOST}{{{REASON}="internal_error"}} > 0\n'
        f"or (\n  {LOST} >= {threshold('min_losses')}\n"
        f"  unless {LOST} < on ({SERVICE}) group_left () {threshold('losses_per_run')} * sum by ({SERVICE}) ({RUNS})\n)"
    )
    return [
        alert(
            "HandoffTelemetryLost",
            "warning",
            [losing],
            f"{text(SERVICE)} loses telemetry ({text(REASON)}: {NUMBER}), so its matrix may be incomplete.",
            wait="5m",
        ),
        alert(
            "HandoffServeRefusing",
            "warning",
            [f"{REFUSALS} >= {threshold('refusals')}"],
            f"{text(SERVICE)} refused requests ({text(REASON)}: {NUMBER} in 15 minutes), so senders may drop spans.",
        ),
        alert(
            "HandoffTelemetryQuiet",
            "warning",
            [f"max_over_time({STEADY}[1d]) unless {REPORTING}"],
            f"{text(SERVICE)} reported round the clock and has stopped, so no other alert can fire for it.",
            wait="5m",
        ),
        alert(
            "HandoffCountersCollide",
            "warning",
            [f"max by ({SERVICE}) (resets({series(names.RUNS)}[{WINDOW}])) > {MAX_RESETS}"],
            f"Several processes of {text(SERVICE)} report under one identity, so the alerts leave their counts out.",
            wait="5m",
        ),
    ]


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml() -> str:
    # One group, so that each alert reads what was recorded in the same pass.
    group = {"name": "otel-handoff", "rules": recordings() + failure_alerts() + finding_alerts() + telemetry_alerts()}
    header = "# Generated by `python -m scripts.dashboards`. The numbers to tune are in thresholds.yml.\n"
    return header + yaml.dump({"groups": [group]}, Dumper=_Dumper, sort_keys=False, width=1000)
