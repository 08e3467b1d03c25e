"""LangSmith: runs from its API, its SDK or an export, whole or as the post and the patch that a tracer sends.

A run gets the attributes that LangSmith's own OpenTelemetry exporter gives it.
"""

import re
from typing import Any

from msgspec import Struct, structs

from otel_handoff import _names
from otel_handoff._readers import fields
from otel_handoff._readers.formats._rows import Time, parse
from otel_handoff._span import Event, Span

KEYS = ("dotted_order", "run_type")

_KIND = "langsmith.span.kind"
_ERROR = re.compile(r"([A-Za-z_][\w.]*)(?:\(|: |$)")
"""LangChain writes an error's repr, then its traceback."""


class _Run(Struct):
    id: str = ""
    run_id: str = ""
    trace_id: str = ""
    parent_run_id: str = ""
    parent_run_ids: list[str] = []
    dotted_order: str = ""
    name: str = ""
    run_type: str = ""
    start_time: Time = 0
    end_time: Time = 0
    status: str = ""
    error: str = ""
    inputs: Any = None
    outputs: Any = None
    extra: Any = None
    metadata: Any = None
    tags: list[str] = []
    thread_id: str = ""
    session_name: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    child_runs: list[dict[str, Any]] = []


def claims(row: dict[str, Any]) -> bool:
    is_patch = row.get("operation") == "patch" and "end_time" in row
    return ("id" in row or "run_id" in row) and (is_patch or ("run_type" in row and "start_time" in row))


def read(row: dict[str, Any]) -> list[Span]:
    run = parse(row, _Run)
    own = run.id or run.run_id
    # `dotted_order` is the path from the root: TIME Z ID, joined by dots.
    above = run.parent_run_ids or [part.rpartition("Z")[2] for part in run.dotted_order.split(".")[:-1]]
    parent = run.parent_run_id or (above[-1] if above else "")
    trace = run.trace_id or (above[0] if above else "" if parent or not run.run_type else own)
    span = Span(
        trace_id=fields.trace_id(trace.replace("-", "")),
        span_id=_span_id(own),
        parent_id=_span_id(parent),
        name=run.name,
        start=fields.nanoseconds(run.start_time, None),
        end=fields.nanoseconds(run.end_time, None),
        attributes=_attributes(run),
        resource={"service.name": run.session_name} if run.session_name else {},
        scope="langsmith",
        status="error" if run.error or run.status.lower() == "error" else "ok" if run.end_time else "unset",
    )
    if run.error:
        span.status_message = message = run.error.partition("Traceback (most recent call last)")[0].strip()
        named = _ERROR.match(message)
        details = {"exception.type": named[1] if named else "Exception", "exception.message": message}
        span.events = [Event("exception", span.end, details | {"exception.stacktrace": run.error})]
    inherited = {"trace_id": trace, "parent_run_id": own, "session_name": run.session_name}
    return [span, *(each for child in run.child_runs for each in read(inherited | fields.without_nulls(child)))]


def _span_id(uuid: str) -> str:
    """The last half, which in a UUID of version 7 is the random one."""
    digits = uuid.replace("-", "")
    return fields.span_id(digits[16:] if len(digits) == 32 else uuid)


def _attributes(run: _Run) -> dict[str, Any]:
    metadata = fields.as_mapping(fields.as_mapping(run.extra).get("metadata")) | fields.as_mapping(run.metadata)
    attributes = {
        f"langsmith.metadata.{key}": fields.as_json(value) if isinstance(value, dict | list) else value
        for key, value in fields.without_nulls(fields.within_nesting(metadata)).items()
    }
    given: dict[str, Any] = {
        _KIND: run.run_type.lower(),
        "langsmith.trace.name": run.name,
        "langsmith.span.tags": ", ".join(run.tags),
        "gen_ai.prompt": None if run.inputs is None else fields.as_text(run.inputs),
        "gen_ai.completion": None if run.outputs is None else fields.as_text(run.outputs),
        _names.SESSION_ID: run.thread_id,
    }
    if run.run_type.lower() == "llm":  # any other run has the sum of those beneath it
        given |= {"gen_ai.usage.input_tokens": run.prompt_tokens, "gen_ai.usage.output_tokens": run.completion_tokens}
    return attributes | {key: value for key, value in given.items() if value}


def assemble(parts: list[Span], last: bool) -> tuple[list[Span], list[Span]]:
    """Joins each post, which has the start, with its patch, which has the end."""
    runs: dict[str, Span] = {}
    for part in parts:
        other = runs.setdefault(part.span_id, part)
        if other is not part:
            post, patch = (other, part) if other.start else (part, other)
            ended = patch if patch.end else post
            runs[part.span_id] = structs.replace(
                post,
                end=ended.end,
                attributes={**post.attributes, **patch.attributes},
                status=ended.status,
                status_message=ended.status_message,
                events=ended.events,
            )
    waiting = [span for span in runs.values() if not (span.start and span.end)]
    whole = [span for span in runs.values() if span.start and span.end]
    # A patch whose post never came has no place in any trace.
    return (whole + [span for span in waiting if span.start], []) if last else (whole, waiting)
