"""The recording rules: what each counter gained in the last window, which is all that the alerts read."""

from typing import Any

from otel_handoff import _names as names
from otel_handoff._names import Metric
from otel_handoff._names import prometheus_label as label

from .promql import (
    ERROR_TYPE,
    FAILED_OUTCOME,
    FROM,
    LONG_LOOK_BACK,
    LOOK_BACK,
    ORIGIN,
    RESOLUTION,
    RULE,
    SCRAPED_SERVICE,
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

REASON = label(names.REASON)
PER_SERVICE = f"{SERVICE}, {SCRAPED_SERVICE}"
PER_WORKFLOW = f"{PER_SERVICE}, {WORKFLOW}"
PER_STATE = f"{PER_WORKFLOW}, {TO}"
PER_CELL = f"{PER_WORKFLOW}, {FROM}, {TO}"
PER_ERROR = f"{PER_CELL}, {label(names.CAUSE)}, {ERROR_TYPE}, {ORIGIN}"

RUNS = f"workflow:handoff_runs:count{WINDOW}"
TRANSITIONS = f"cell:handoff_transitions:count{WINDOW}"
FAILURES = f"cell:handoff_failures:count{WINDOW}"
TRAFFIC = f"cell:handoff_traffic:count{WINDOW}"
HIDDEN_FAULTS = f"state:handoff_hidden_faults:count{WINDOW}"
FAILURES_BY_ERROR = f"error:handoff_failures:count{WINDOW}"
HIDDEN_BY_ERROR = f"error:handoff_hidden_faults:count{WINDOW}"
SWALLOWED = f"cell:handoff_swallowed:count{WINDOW}"
FAILED_OUTCOMES = f"workflow:handoff_failed_outcomes:count{WINDOW}"
MODEL_LED_CELL = "cell:handoff_model_failures:leading"
MODEL_LED_WORKFLOW = "workflow:handoff_model_failures:leading"
MODEL_LED_HIDDEN = "state:handoff_model_hidden_faults:leading"
MODEL_LED_ABSORBED = "cell:handoff_model_absorbed_faults:leading"
FINDINGS = f"state:handoff_findings:count{WINDOW}"
LOST = f"job:handoff_lost:count{WINDOW}"
REFUSALS = f"job:handoff_refusals:count{WINDOW}"
REPORTING = "job:handoff_reporting:present"
STEADY = "job:handoff_reporting:steady"
OLDEST_WAIT = "desk:handoff_shift_oldest_wait_seconds:latest"

# `(unknown)` is no state and `(other)` is many, so neither has a rate.
NO_RATE = (names.UNKNOWN, names.OTHER)


# A model call that failed. One that answered badly is no outage.
MODEL_ERROR = (f'{ORIGIN}="model"', f'{label(names.CAUSE)}=~"error|timeout"')
ABSORBED = f'{RESOLUTION}="absorbed"'


def threshold(*choices: str) -> str:
    """The first that is set. A thresholds.yml that was edited before an upgrade lacks the newer ones."""
    return f"scalar({' or '.join(f'handoff:threshold:{name}' for name in choices)})"


def having(recorded: str, *matchers: str) -> str:
    return recorded + ("{" + ", ".join(matchers) + "}" if matchers else "")


def count(name: str, labels: str, metric: Metric, *matchers: str, look_back: str = LOOK_BACK) -> Rule:
    selector = series(metric, *matchers)
    gained = block(counted(selector, WINDOW, look_back))
    return {"record": name, "expr": sum_by(labels, f"{gained}\nunless resets({selector}[{WINDOW}]) > {MAX_RESETS}")}


def over(recorded: str, span: str, offset: str = "") -> str:
    """Adds up windows laid end to end, whatever the evaluation interval is."""
    return f"sum_over_time({recorded}[{span}:{WINDOW}]{f' offset {offset}' if offset else ''})"


def model_led(name: str, labels: str, errors: str, *matchers: str) -> Rule:
    """Has a series, with the origin as a label, wherever most errors are failed model calls.

    It begins at two thirds and lasts down to half. An alert starts its wait anew when its labels change, so a label
    that came and went at one share could keep it from ever firing.
    """
    share = (
        f"sum by ({labels}, {ORIGIN}) ({having(errors, *matchers, *MODEL_ERROR)})\n"
        f"/ on ({labels}) group_left () sum by ({labels}) ({having(errors, *matchers)})"
    )
    return {"record": name, "expr": f"{block(share)} > 2 / 3\nor {block(share)} > 1 / 2 and {name}"}


def recordings() -> list[Rule]:
    heard = " or ".join(f"last_over_time({series(metric)}[{WINDOW}])" for metric in (names.RUNS, names.LOST))
    rated = f"{none_of(FROM, *NO_RATE)}, {none_of(TO, *NO_RATE, names.WORKFLOW_STATE)}"
    in_no_step = f'{TO}="{names.WORKFLOW_STATE}"'
    return [
        count(RUNS, f"{PER_WORKFLOW}, {label(names.RUN_RESULT)}", names.RUNS),
        count(TRANSITIONS, PER_CELL, names.TRANSITIONS),
        count(FAILURES_BY_ERROR, PER_ERROR, names.FAILURES),
        {"record": FAILURES, "expr": f"sum by ({PER_CELL}) ({FAILURES_BY_ERROR})"},
        count(HIDDEN_BY_ERROR, f"{PER_ERROR}, {RESOLUTION}", names.FAULTS, f'{RESOLUTION}=~"healed|absorbed"'),
        {"record": HIDDEN_FAULTS, "expr": f"sum by ({PER_STATE}) ({HIDDEN_BY_ERROR})"},
        model_led(MODEL_LED_CELL, PER_CELL, FAILURES_BY_ERROR),
        model_led(MODEL_LED_WORKFLOW, PER_WORKFLOW, FAILURES_BY_ERROR),
        model_led(MODEL_LED_HIDDEN, PER_STATE, HIDDEN_BY_ERROR),
        model_led(MODEL_LED_ABSORBED, PER_CELL, HIDDEN_BY_ERROR, ABSORBED),
        count(SWALLOWED, PER_CELL, names.SWALLOWED),
        count(FAILED_OUTCOMES, PER_WORKFLOW, names.OUTCOMES, FAILED_OUTCOME),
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
            f"or (\n  0 * ({having(FAILURES, in_no_step)} or {having(SWALLOWED, in_no_step)})\n"
            f"  + on ({PER_WORKFLOW}) group_left () sum by ({PER_WORKFLOW}) ({RUNS})\n)",
        },
        {"record": REPORTING, "expr": f"group by ({SERVICE}) ({heard})"},
        {
            "record": STEADY,
            "expr": f"{REPORTING}\nand count_over_time({REPORTING}[1d:15m]) / 96 >= {threshold('steady_share')}",
        },
        {"record": OLDEST_WAIT, "expr": freshest(series(names.SHIFT_OLDEST_WAIT))},
    ]
