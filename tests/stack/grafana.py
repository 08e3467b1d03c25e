"""Runs a dashboard's panels as Grafana would."""

import json
import re
import time

from tests.stack.files import node

TOTAL = "(total)"


def fill(query, **chosen):
    """Fills in a query's variables. One that is not chosen stands at All."""

    def as_regex(match):
        value = chosen.get(match[1])
        return ".*" if value is None else re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value)

    return re.sub(r"\$\{(\w+):regex\}", as_regex, query).replace("$__range", "3600s").replace("$__interval", "1m")


def results(backends, panel, **chosen):
    now = time.time()
    answers = {}
    for target in panel["targets"]:
        query = fill(target["expr"], **chosen)
        if target["instant"]:
            answer = backends.api("query", query=query, time=now)
        else:
            answer = backends.api("query_range", query=query, start=now - 3599, end=now + 1, step=60)
        answers[target["refId"]] = answer["result"]
    return answers


def options(backends, variable, **chosen):
    if query := re.fullmatch(r"query_result\((.+)\)", fill(variable["query"], **chosen)):
        rows = [", ".join(f'{k}="{v}"' for k, v in row["metric"].items()) for row in backends.query(query[1])]
        return [re.search(variable["regex"][1:-1], f"{{{row}}} 1 0")[1] for row in rows]
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", fill(variable["query"], **chosen)).groups()
    return backends.api(f"label/{label}/values", **{"match[]": selector})


def tables(backends, panels, linked_service="", **chosen):
    now = int(time.time() * 1000)
    variables = {"jaeger": backends.jaeger, "__from": now - 3_600_000, "__to": now}
    variables |= {"jaeger_service": linked_service, "tempo_service": linked_service}
    requests = [
        {"panel": panel, "results": results(backends, panel, **chosen), "variables": variables} for panel in panels
    ]
    return node("grafana.cjs", requests)


def unescaped(heading):
    return json.loads(f'"{heading}"')


def cells(table):
    return {
        (unescaped(first["text"]), unescaped(heading)): cell
        for first, *rest in table["rows"]
        for heading, cell in zip(table["headings"][1:], rest, strict=True)
        if cell["text"]
    }


def numbers(grid):
    return {pair: int(cell["text"]) for pair, cell in grid.items() if pair[1] != TOTAL}
