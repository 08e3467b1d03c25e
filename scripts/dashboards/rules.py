"""The alerts, and the file that holds them. Their thresholds are in thresholds.yml, which is not generated."""

import yaml

from otel_handoff import _names as names
from otel_handoff._names import prometheus_label as label
from otel_handoff._stack.trace_links import ALERT_SEARCHES, jaeger_alert_link

from .promql import (
    DESK_ITEMS,
    ERROR_TYPE,
    FROM,
    ORIGIN,
    RULE,
    SCRAPED_SERVICE,
    SERVICE,
    TO,
    WORKFLOW,
    block,
    none_of,
    series,
)
from .recordings import (
    ABSORBED,
    FAILED_OUTCOMES,
    FAILURES,
    FAILURES_BY_ERROR,
    FINDINGS,
    HIDDEN_BY_ERROR,
    HIDDEN_FAULTS,
    LOST,
    MAX_RESETS,
    MODEL_ERROR,
    MODEL_LED_ABSORBED,
    MODEL_LED_CELL,
    MODEL_LED_HIDDEN,
    MODEL_LED_WORKFLOW,
    NO_RATE,
    OLDEST_WAIT,
    PER_CELL,
    PER_SERVICE,
    PER_STATE,
    PER_WORKFLOW,
    REASON,
    REFUSALS,
    REPORTING,
    RUNS,
    STEADY,
    SWALLOWED,
    TRAFFIC,
    TRANSITIONS,
    WINDOW,
    Rule,
    having,
    over,
    recordings,
    threshold,
)

MODEL_ALERT = "HandoffModelFailing"


def text(name: str) -> str:
    return "{{ $labels." + name + " }}"


def for_each(query: str, recorded: str, labels: str, matchers: tuple[str, ...], body: str) -> str:
    """A template that repeats `body` for each result of `query`, whose `{}` is `recorded` under the alert's labels."""
    own = labels.split(", ")
    selector = having(recorded, *(f"{name}=%q" for name in own), *matchers)
    values = " ".join(f"$labels.{name}" for name in own)
    return f"{{{{ range printf `{query.format(selector)}` {values} | query }}}}{body}{{{{ end }}}}"


def commonest_error(recorded: str, labels: str, *matchers: str, span: str = "") -> str:
    """A sentence for the summary. As a label, the error would restart the alert whenever another took the lead."""
    counts = over("{}", span) if span else "{}"
    query = f"topk(1, sum by ({ERROR_TYPE}, {ORIGIN}) ({counts}) > 0)"
    sentence = f" Commonest error: {{{{ .Labels.{ERROR_TYPE} }}}}, origin {{{{ .Labels.{ORIGIN} }}}}."
    return for_each(query, recorded, labels, (*matchers, f'{ERROR_TYPE}!=""'), sentence)


def with_origin(model_led: str, value: str, *conditions: str) -> list[str]:
    """An alert's conditions, labelled with the origin where failed model calls lead, for Alertmanager to join them."""
    labelled = f"({value})\n+ ignoring ({ORIGIN}) group_left ({ORIGIN}) 0 * {model_led}\nor ignoring ({ORIGIN}) {value}"
    return [block(labelled), *(f"ignoring ({ORIGIN}) {condition}" for condition in conditions)]


def outside_an_outage(conditions: list[str], span: str) -> list[str]:
    """An alert that looks back over `span` outlasts an outage, and would report it again once its page has ended."""
    paged = f'last_over_time(ALERTS{{alertname="{MODEL_ALERT}", alertstate="firing"}}[{span}])'
    return [*conditions[:-1], f"{conditions[-1]}\nunless on ({PER_SERVICE}, {ORIGIN}) {paged}"]


def alert(name: str, severity: str, conditions: list[str], summary: str, wait: str = "", traces: str = "") -> Rule:
    """`traces` is a key of `ALERT_SEARCHES`."""
    rule: Rule = {"alert": name, "expr": "\nand ".join(conditions)}
    if wait:
        # A value that hovers at its threshold stays one alert.
        rule |= {"for": wait, "keep_firing_for": "5m"}
    annotations = {"summary": summary, "runbook": f"docs/runbooks.md#{name.lower()}"}
    if traces:
        annotations["traces"] = jaeger_alert_link(ALERT_SEARCHES[traces])
    return rule | {"labels": {"severity": severity}, "annotations": annotations}


APP = f"{{{{ or $labels.{SCRAPED_SERVICE} $labels.{SERVICE} }}}}"
WHERE = f"{APP}, workflow {text(WORKFLOW)}"
PAIR = f"{text(FROM)} -> {text(TO)}"
SHARE = "{{ $value | humanizePercentage }}"
NUMBER = '{{ $value | printf "%.0f" }}'


def often(faults: str, traffic: str, *rate: str) -> list[str]:
    """The share is past its threshold, on enough traffic to be believed."""
    return [
        f"{faults} / {traffic} > {threshold(*rate)}",
        f"{faults} >= {threshold('min_failures')}",
        f"{traffic} >= {threshold('min_traffic')}",
    ]


def model_alert() -> Rule:
    """One alert for a service, however many of its agents meet the outage. It fires whenever a cell's would."""
    failed = f"sum by ({PER_SERVICE}, {ORIGIN}) ({having(FAILURES_BY_ERROR, *MODEL_ERROR)})"
    in_a_cell = "\nand ".join([*often(FAILURES, TRAFFIC, "failure_rate"), f"ignoring ({ORIGIN}) {MODEL_LED_CELL}"])
    in_all = often(f"sum without ({ORIGIN}) ({failed})", f"sum by ({PER_SERVICE}) ({RUNS})", "failure_rate")
    states = f"sort_desc(topk(5, sum by ({TO}) ({{}}) > 0))"
    where = for_each(
        states, FAILURES_BY_ERROR, PER_SERVICE, MODEL_ERROR, f" {{{{ .Labels.{TO} }}}} ({{{{ .Value | humanize }}}})"
    )
    return alert(
        MODEL_ALERT,
        "critical",
        [failed, f"on ({PER_SERVICE}) " + block(f"{block(in_a_cell)}\nor " + block("\nand ".join(in_all)))],
        f"Failed model calls broke {NUMBER} runs of {APP} in 15 minutes, most at{where}."
        + commonest_error(FAILURES_BY_ERROR, PER_SERVICE, *MODEL_ERROR),
        wait="5m",
        traces="model",
    )


def outcome_alert() -> Rule:
    """Measured against runs, since many apps record only a thumbs-down."""
    # Feedback that reaches another process than its run did has no workflow, and is held against all of them.
    everywhere = f'label_replace(sum by ({PER_SERVICE}) ({RUNS}), "{WORKFLOW}", "{names.UNKNOWN}", "", "")'
    runs = f"({everywhere} or sum by ({PER_WORKFLOW}) ({RUNS}))"
    return alert(
        "HandoffOutcomesFailing",
        "warning",
        often(FAILED_OUTCOMES, runs, "failed_outcome_rate", "failure_rate"),
        f"Failed outcomes come to {SHARE} of runs ({WHERE}).",
        wait="10m",
    )


def failure_alerts() -> list[Rule]:
    error = commonest_error(FAILURES_BY_ERROR, PER_CELL)

    # The past ends an hour ago, so that a regression is not its own baseline. A cell that never failed has no series.
    entered = f'{TRAFFIC}{{{TO}!="{names.WORKFLOW_STATE}"}}'
    past_traffic = over(entered, "1d", "1h")
    past_rate = block(f"{over(FAILURES, '1d', '1h')} / {past_traffic}\nor 0 * {past_traffic}")

    runs = f"sum by ({PER_WORKFLOW}) ({RUNS})"
    failed_runs = f'sum by ({PER_WORKFLOW}) ({RUNS}{{{label(names.RUN_RESULT)}="failed"}})'
    return [
        # First, so that it reaches Alertmanager before the alerts that it holds back.
        model_alert(),
        alert(
            "HandoffTransitionFailing",
            "critical",
            with_origin(MODEL_LED_CELL, *often(FAILURES, TRAFFIC, "failure_rate")),
            f"{PAIR} fails {SHARE} of the time ({WHERE}).{error}",
            wait="5m",
            traces="cell",
        ),
        alert(
            "HandoffRareTransitionFailing",
            "warning",
            outside_an_outage(
                with_origin(
                    f"max_over_time({MODEL_LED_CELL}[6h])",
                    f"{over(FAILURES, '6h')} / {over(entered, '6h')} > {threshold('rare_failure_rate')}",
                    f"{over(FAILURES, '6h')} >= {threshold('min_failures')}",
                    f"max_over_time({TRAFFIC}[6h]) < {threshold('min_traffic')}",
                ),
                "6h",
            ),
            f"{PAIR} seldom runs, and failed {SHARE} of the time in 6 hours ({WHERE})."
            + commonest_error(FAILURES_BY_ERROR, PER_CELL, span="6h"),
            wait="5m",
            traces="cell",
        ),
        alert(
            "HandoffTransitionRegressed",
            "warning",
            outside_an_outage(
                with_origin(
                    MODEL_LED_CELL,
                    *often(FAILURES, TRAFFIC, "regression_min_rate"),
                    f"{past_traffic} >= {threshold('regression_min_past_traffic')}",
                    f"{FAILURES} / {TRAFFIC} > {threshold('regression_factor')} * {past_rate}",
                    # The square root of a Poisson count has a standard deviation of one half.
                    f"sqrt({FAILURES}) - sqrt({TRAFFIC} * {past_rate}) > {threshold('regression_sigmas')} / 2",
                ),
                WINDOW,
            ),
            f"{PAIR} fails {SHARE} of the time, far more than in the day before ({WHERE}).{error}",
            wait="10m",
            traces="cell",
        ),
        alert(
            "HandoffRunsFailing",
            "warning",
            with_origin(MODEL_LED_WORKFLOW, *often(failed_runs, runs, "failure_rate")),
            f"{SHARE} of runs fail ({WHERE}).{commonest_error(FAILURES_BY_ERROR, PER_WORKFLOW)}",
            wait="15m",
            traces="workflow",
        ),
        outcome_alert(),
    ]


def finding_alerts() -> list[Rule]:
    steps = f"sum by ({PER_STATE}) ({TRANSITIONS}{{{none_of(TO, *NO_RATE, names.WORKFLOW_STATE)}}})"
    return [
        alert(
            "HandoffErrorsSwallowed",
            "critical",
            with_origin(MODEL_LED_ABSORBED, *often(SWALLOWED, TRAFFIC, "swallowed_rate", "failure_rate")),
            f"{PAIR} ends in an error that is caught and never healed {SHARE} of the time ({WHERE})."
            + commonest_error(HIDDEN_BY_ERROR, PER_CELL, ABSORBED),
            wait="5m",
            traces="swallowed",
        ),
        alert(
            "HandoffFaultsAbsorbed",
            "warning",
            with_origin(MODEL_LED_HIDDEN, *often(HIDDEN_FAULTS, steps, "absorbed_rate")),
            f"{text(TO)} fails {SHARE} of the time, though runs carry on ({WHERE})."
            + commonest_error(HIDDEN_BY_ERROR, PER_STATE),
            wait="15m",
            traces="state",
        ),
        alert(
            "HandoffDuplicateEffect",
            "critical",
            [f'{FINDINGS}{{{RULE}="duplicate_effect"}} >= {threshold("duplicate_effects")}'],
            f"{text(TO)} repeated a side effect that had succeeded: {NUMBER} in 15 minutes ({WHERE}).",
            traces="finding",
        ),
        alert(
            "HandoffLoop",
            "warning",
            [f'{FINDINGS}{{{RULE}="loop"}} >= {threshold("loops")}'],
            f"Runs go round in circles at {text(TO)}: {NUMBER} in 15 minutes ({WHERE}).",
            traces="finding",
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
    return header + yaml.dump({"groups": [group]}, Dumper=_Dumper, sort_keys=False, width=10_000)
