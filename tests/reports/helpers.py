"""Runs built by hand, and trace files that the real readers and engine turn into runs."""

import json
import random
from itertools import count

from click.testing import CliRunner

from otel_handoff._cli import main
from otel_handoff._config.schema import Config
from otel_handoff._engine.runs import NO_STEP, Fault, Run, Step, Transition
from otel_handoff._reports.html import Report
from otel_handoff._reports.matrix import Matrix

EPOCH = 1_772_000_000 * 10**9
MS = 10**6
HOSTILE = [
    "<img src=x onerror=\"document.title='pwned'\">",
    "</script><script>document.title='pwned'</script>",
    "<!--<script>",
    "\"'><svg onload=document.title='pwned'>",
    "{{ 7 * 7 }}",
    "[bold red]x[/]",
    "\x1b[2J\x07\x00\r\nnext",
    '=HYPERLINK("x")',
    "\u202egnp.exe \ud800",
    "__proto__",
    "日本語の状態 🚀",
    "a&amp;b#from=c",
    "x" * 500,
]

_numbers = count(1)


def run_of(*states, result="ok", cause="error", **fields):
    """A run through `states` in a row. Unless it is `ok`, its fault is at the last."""
    number = next(_numbers)
    start = fields.pop("start", EPOCH + number * 1000 * MS)
    steps, transitions = [], []
    for index, state in enumerate(states):
        before = states[index - 1] if index else "(start)"
        begin = start + index * 100 * MS
        steps.append(
            Step(state, "agent", f"{index + 1:016x}", NO_STEP, begin, begin + 100 * MS, "well", before, "order")
        )
        transitions.append(Transition(before, state, index - 1, index))
    if result in ("failed", "recovered"):
        last = transitions[-1]
        resolution = "unresolved" if result == "failed" else "healed"
        fault = Fault(last.source, last.target, cause, resolution, start, last.source_step, last.target_step)
        verdict = {"last_success": last.source, "first_failure": last.target, "cause": cause, "basis": "order"}
        fields = {**verdict, "fault": fault, "faults": [fault], "why": f"{last.target} broke.", **fields}
    fields = {"run_id": f"{number:032x}", "trace_id": f"{number:032x}", "workflow": "shop", **fields}
    end = start + len(states) * 100 * MS
    return Run(result=result, start=start, end=end, steps=steps, transitions=transitions, **fields)


def failed(*states, **fields):
    return run_of(*states, result="failed", **fields)


def matrix_of(runs, config=None, view=None):
    matrix = Matrix(config or Config(), view)
    for run in runs:
        matrix.add(run)
    return matrix


def page_of(runs, notices=(), **options):
    report = Report(Config(), **options)
    for run in runs:
        report.add(run)
    return report.render(None, notices)


def wandering(runs, states, seed=0, failing=0.04):
    """Runs that walk mostly forwards through `states`, some of which fail more than others."""
    rng = random.Random(seed)
    for _ in range(runs):
        path, at, result = [], 0, "ok"
        while at < len(states) and result == "ok":
            path.append(states[at])
            if rng.random() < failing * (1 + at * 7 % 5) / 3:
                result = rng.choice(["failed"] * 4 + ["recovered"])
            at = max(0, at + rng.choice([1, 1, 1, 1, 2, 2, 5, 5, 0, -2]))
        yield run_of(*path, result=result, cause=rng.choice(["error", "timeout", "bad_input"]), tokens=len(path) * 300)


def trace_line(*states, error=False, version="", start=None, content=None):
    """One OTLP JSON line: a workflow whose agents run in a row. With `error`, the last one raises."""
    number = next(_numbers)
    start = start or EPOCH + number * 1000 * MS

    def attributes(values):
        return [{"key": key, "value": {"stringValue": value}} for key, value in values.items() if value]

    def span(index, name, values, begin, end, broken):
        return {
            "traceId": f"{number:032x}",
            "spanId": f"{index + 1:016x}",
            "parentSpanId": f"{1:016x}" if index else "",
            "name": name,
            "startTimeUnixNano": str(start + begin * MS),
            "endTimeUnixNano": str(start + end * MS),
            "attributes": attributes(values),
            "status": {"code": 2, "message": "boom"} if broken else {},
        }

    root = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "shop"}
    spans = [span(0, "invoke_workflow shop", root, 0, 10 * len(states) + 20, error)]
    for index, state in enumerate(states, 1):
        values = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": state}
        if content:
            values["gen_ai.input.messages"] = json.dumps(
                [{"role": "user", "parts": [{"type": "text", "content": content}]}]
            )
        spans.append(span(index, "invoke_agent", values, 10 * index, 10 * index + 9, error and index == len(states)))
    resource = {"attributes": attributes({"service.name": "shop", "service.version": version})}
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}) + "\n"


def traces(runs, failures, **options):
    """`runs` lines of plan, then write, of which `failures` fail in write."""
    return "".join(trace_line("plan", "write", error=index < failures, **options) for index in range(runs))


def cli(*arguments, code=0, **options):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)
