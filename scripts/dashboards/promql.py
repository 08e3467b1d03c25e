"""The PromQL that dashboards and rules share, so that both count alike."""

import re
from textwrap import indent

from otel_handoff import _names as names
from otel_handoff._names import Metric
from otel_handoff._names import prometheus_label as label

SERVICE = "job"
# Set by an app that is scraped directly, whose `job` is the scrape job's.
SCRAPED_SERVICE = "service_name"
VERSION = "service_version"
WORKFLOW = label(names.WORKFLOW)
FROM = label(names.FROM)
TO = label(names.TO)
RULE = label(names.RULE)
RESOLUTION = label(names.RESOLUTION)
ERROR_TYPE = label(names.ERROR_TYPE)
ORIGIN = label(names.ORIGIN)
FAILED_OUTCOME = f'{label(names.OUTCOME_RESULT)}="failed"'
DESK_ITEMS = f"{label(names.DESK)}, {label(names.ITEM_KIND)}"

# A series that comes back after a longer gap than the look-back is taken for a new one, and counted again.
# The long one reads many samples, so it is for one-off queries and for counters with few series.
LOOK_BACK = "1h"
LONG_LOOK_BACK = "1d"


def series(metric: Metric, *matchers: str) -> str:
    return metric.prometheus_name + ("{" + ", ".join(matchers) + "}" if matchers else "")


def none_of(name: str, *values: str) -> str:
    return f"{name}!~`{'|'.join(map(re.escape, values))}`"


def block(expression: str) -> str:
    return f"(\n{indent(expression, '  ')}\n)"


def sum_by(labels: str, expression: str) -> str:
    return f"sum by ({labels}) {block(expression)}" if labels else f"sum{block(expression)}"


def counted(selector: str, window: str, look_back: str = LOOK_BACK) -> str:
    """What each series of a counter gained in the window.

    `increase` alone misses a series' first sample, which is a cell's first failure and all that a short-lived worker
    ever reports, and it extrapolates to fractions. So it serves only where a process restarted under its old
    identity. Any other series gained its last value, less its last value before the window if it had one.
    """
    last = f"last_over_time({selector}[{window}])"
    return (
        f"(increase({selector}[{window}]) and resets({selector}[{window}]) > 0)\n"
        f"or ({last} - last_over_time({selector}[{look_back}] offset {window}) >= 0)\n"
        f"or {last}"
    )


def freshest(selector: str) -> str:
    """A desk's gauge as last reported. All its processes read one database, and one that has died lingers."""
    newest = f"max by ({DESK_ITEMS}) (timestamp({selector}))"
    return f"max by ({DESK_ITEMS}) " + block(
        f"{selector}\nand (timestamp({selector}) == on ({DESK_ITEMS}) group_left () {newest})"
    )
