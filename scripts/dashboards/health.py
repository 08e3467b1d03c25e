"""The dashboard for what the matrix leaves out: hidden faults, checks, retries, findings, desks and losses."""

from grafana_foundation_sdk.builders import dashboard, stat, timeseries

from otel_handoff import _names as names
from otel_handoff import _rules
from otel_handoff._names import Metric
from otel_handoff._names import prometheus_label as label
from otel_handoff._rules import RULES

from .panels import bars, counts, lines, number, page, selected, total
from .promql import ERROR_TYPE, FROM, ORIGIN, RESOLUTION, RULE, TO, freshest

PAYLOAD_RESULT = label(names.PAYLOAD_RESULT)
OUTCOME_RESULT = label(names.OUTCOME_RESULT)
DESK_RULES = "|".join(_rules.DESK_RULES)


def headline(title: str, description: str, metric: Metric, *matchers: str, alarming: bool = True) -> stat.Panel:
    # Zero while runs are reported. With no telemetry at all the panel has no data, which is not the same.
    return number(title, description, f"{total(metric, '', *matchers)} or 0 * {total(names.RUNS)}", alarming)


def desk_gauge(title: str, metric: Metric) -> timeseries.Panel:
    legend = " ".join("{{" + label(name) + "}}" for name in metric.labels)
    panel = lines(title, metric.meaning, freshest(selected(metric)), legend).span(8)
    return panel.unit("s") if metric.unit == "s" else panel


def build() -> dashboard.Dashboard:
    state = {TO: "State"}
    attempts = {label(names.ATTEMPT_KIND): "Kind", label(names.ATTEMPT_RESULT): "Result"}
    sections = {
        "Summary": [
            headline(
                "Hidden faults",
                "Faults that were healed or absorbed, and so failed no run.",
                names.FAULTS,
                f'{RESOLUTION}!="unresolved"',
                alarming=False,
            ),
            headline(
                "Payload violations",
                "Steps whose payload broke a check.",
                names.PAYLOAD_CHECKS,
                f'{PAYLOAD_RESULT}="violated"',
            ),
            headline(
                "Duplicate side effects",
                RULES["duplicate_effect"].meaning,
                names.FINDINGS,
                f'{RULE}="duplicate_effect"',
            ),
            headline("Telemetry lost", names.LOST.meaning, names.LOST),
        ],
        "Faults and retries": [
            bars("Faults by resolution", names.FAULTS.meaning, names.FAULTS, RESOLUTION, exemplars=True),
            counts(
                "Faults by transition",
                "Every fault, whether or not it failed its run.",
                names.FAULTS,
                {
                    FROM: "From",
                    TO: "To",
                    label(names.CAUSE): "Cause",
                    ERROR_TYPE: "Error",
                    ORIGIN: "Origin",
                    RESOLUTION: "Resolution",
                },
            ),
            bars("Retries and fallbacks", names.RETRIES.meaning, names.RETRIES, ", ".join(attempts)),
            counts("Retries and fallbacks by state", names.RETRIES.meaning, names.RETRIES, state | attempts),
        ],
        "Payloads and outcomes": [
            bars("Payload checks", names.PAYLOAD_CHECKS.meaning, names.PAYLOAD_CHECKS, PAYLOAD_RESULT),
            counts(
                "Payloads that did not pass",
                "An unchecked payload was absent, redacted or too large, or its type is not supported.",
                names.PAYLOAD_CHECKS,
                state | {PAYLOAD_RESULT: "Result"},
                f'{PAYLOAD_RESULT}!="passed"',
            ),
            bars("Outcomes", names.OUTCOMES.meaning, names.OUTCOMES, OUTCOME_RESULT),
            counts("Outcomes by state", names.OUTCOMES.meaning, names.OUTCOMES, state | {OUTCOME_RESULT: "Result"}),
        ],
        "Duplicate side effects and other findings": [
            bars("Findings by rule", names.FINDINGS.meaning, names.FINDINGS, RULE, f'{RULE}!~"{DESK_RULES}"'),
            counts(
                "Findings by state",
                names.FINDINGS.meaning,
                names.FINDINGS,
                state | {RULE: "Rule"},
                f'{RULE}!~"{DESK_RULES}"',
            ),
        ],
        "Shift change": [
            desk_gauge("Items that wait for a person", names.SHIFT_WAITING),
            desk_gauge("Longest wait", names.SHIFT_OLDEST_WAIT),
            bars(
                "What desks held back",
                " ".join(RULES[rule].meaning for rule in DESK_RULES.split("|")),
                names.FINDINGS,
                RULE,
                f'{RULE}=~"{DESK_RULES}"',
            ).span(8),
        ],
        "Telemetry": [
            bars("Runs by result", names.RUNS.meaning, names.RUNS, label(names.RUN_RESULT)).span(8),
            bars(
                "Lost, by reason",
                "\n".join(f"- `{reason}`: {meaning}" for reason, meaning in names.LOST_REASONS.items()),
                names.LOST,
                label(names.REASON),
            ).span(8),
            bars(
                "Refused by serve, by reason",
                "\n".join(f"- `{reason}`: {meaning}" for reason, meaning in names.REFUSAL_REASONS.items()),
                names.REFUSALS,
                label(names.REASON),
            ).span(8),
        ],
    }
    board = page("otel-handoff-health", "Handoff health", "What goes wrong short of a failed run.", many_services=True)
    for title, panels in sections.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    return board
