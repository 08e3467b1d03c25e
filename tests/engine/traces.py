"""Writes traces in the generic GenAI conventions as nested calls, with times in seconds."""

import itertools
import json

from otel_handoff._config import load_config
from otel_handoff._pipeline import Pipeline
from otel_handoff._span import Event, Span

SECOND = 10**9
EPOCH = 1_800_000_000 * SECOND
TRACE = "ab" * 16
_ids = itertools.count(1)


def span(name, start, end, *children, error=None, attributes=None, events=(), **fields):
    """A span and all below it, as a list. `error` is "Type" or "Type: message"; `end` None is a span still open."""
    attributes, events = dict(attributes or {}), list(events)
    if error:
        error_type, _, message = error.partition(": ")
        events.append(Event("exception", 0, {"exception.type": error_type, "exception.message": message}))
    own = Span(
        **{
            "trace_id": TRACE,
            "span_id": f"{next(_ids):016x}",
            "parent_id": "",
            "name": name,
            "start": EPOCH + int(start * SECOND),
            "end": 0 if end is None else EPOCH + int(end * SECOND),
            "attributes": attributes,
            "resource": {"service.name": "app"},
            "scope": "any.framework",
            "status": "error" if error else "unset",
            "events": events,
        }
        | fields
    )
    for child in children:
        child[0].parent_id = own.span_id
    return [own, *itertools.chain(*children)]


def _messages(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def _talking(operation, name, attributes, args, takes, gives, tags, fields):
    attributes = {"gen_ai.operation.name": operation, **attributes, **(tags or {})}
    if takes is not None:
        attributes["gen_ai.input.messages"] = _messages("user", takes)
    if gives is not None:
        attributes["gen_ai.output.messages"] = _messages("assistant", gives)
    return span(f"{operation} {name}", *args, attributes=attributes, **fields)


def agent(name, *args, takes=None, gives=None, tags=None, **fields):
    return _talking("invoke_agent", name, {"gen_ai.agent.name": name}, args, takes, gives, tags, fields)


def model(*args, takes=None, gives=None, tags=None, **fields):
    return _talking("chat", "model", {}, args, takes, gives, tags, fields)


def workflow(*args, takes=None, tags=None, **fields):
    return _talking("invoke_workflow", "flow", {"gen_ai.workflow.name": "flow"}, args, takes, None, tags, fields)


def tool(name, *args, takes=None, gives=None, tags=None, **fields):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **(tags or {})}
    for key, value in (("arguments", takes), ("result", gives)):
        if value is not None:
            attributes[f"gen_ai.tool.call.{key}"] = value if isinstance(value, str) else json.dumps(value)
    return span(f"execute_tool {name}", *args, attributes=attributes, **fields)


def declared_run(*args, tags=None, **fields):
    attributes = {"handoff.kind": "run", "gen_ai.workflow.name": "job", **(tags or {})}
    return span("job", *args, attributes=attributes, **fields)


def outcome_event(label, time, **tags):
    attributes = {"gen_ai.evaluation.name": "grounded", "gen_ai.evaluation.score.label": label}
    attributes |= {f"handoff.{key}": value for key, value in tags.items()}
    return Event("gen_ai.evaluation.result", EPOCH + int(time * SECOND), attributes)


def outcome(label, time, **tags):
    events = [outcome_event(label, time, **tags)]
    return span("outcome", time, time, attributes={"handoff.kind": "outcome"}, events=events)


def attempt(operation, attempt_id="", **more):
    tags = {"handoff.operation.id": operation, "handoff.attempt.id": attempt_id}
    return tags | {f"handoff.{key}": value for key, value in more.items()}


def judged(spans, config=None, **options):
    pipeline = Pipeline(load_config(config or {}))
    return pipeline.judge([pipeline.reduce(one) for one in spans], **options)


def run_of(spans, config=None, **options):
    (run,) = judged(spans, config, **options).runs
    return run


def verdict(spans, config=None):
    run = run_of(spans, config)
    return run.result if run.cause is None else f"{run.result}: {run.last_success} -> {run.first_failure} ({run.cause})"


def rules(spans, config=None):
    return [(finding.rule, finding.state) for finding in run_of(spans, config).findings]


def transitions(spans, config=None):
    return [f"{t.source} -> {t.target}" for t in run_of(spans, config).transitions]
