"""Reading without the pipeline, and one set of spans written in every format."""

import base64
import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from otel_handoff._readers.documents import decode
from otel_handoff._readers.otlp_protobuf import encode_request
from otel_handoff._readers.otlp_writer import encode_line
from otel_handoff._readers.reading import Reading
from otel_handoff._span import Event, Span

ROOT = Path(__file__).parents[2]
CORPUS = ROOT / "tests/data/corpus"
PUBLIC = ROOT.parent / "shared/public"
needs_public = pytest.mark.skipif(not PUBLIC.exists(), reason="other people's trace files are not here")

EPOCH = 1_750_000_000 * 10**9
MS = 10**6


def read_paths(*paths, progress=None):
    """The spans, and the `Read`."""
    reading = Reading(map(str, paths), progress)
    spans = []
    for block in reading.blocks():
        decoded, account = decode(block)
        spans += decoded
        reading.account(account)
    return spans + reading.finish(), reading.read


def recording(name):
    return read_paths(CORPUS / f"{name}.jsonl.gz")[0]


def in_order(spans):
    return sorted(spans, key=lambda span: (span.trace_id, span.start, span.span_id))


def failed_run(number=1):
    """A workflow in which `research` ends well, then `writer` calls a model and a tool that times out."""
    trace_id = f"{0xABC000 + number:032x}"
    resource = {"service.name": "desk"}

    def span(index, parent, name, start, end, kind, failed=False, **attributes):
        attributes = {"openinference.span.kind": kind, **{key.replace("__", "."): v for key, v in attributes.items()}}
        error = {"exception.type": "TimeoutError", "exception.message": "too slow"}
        return Span(
            trace_id=trace_id,
            span_id=f"{0xFE00 + index:016x}",
            parent_id=f"{0xFE00 + parent:016x}" if parent else "",
            name=name,
            start=EPOCH + start * MS,
            end=EPOCH + end * MS,
            attributes=attributes,
            resource=resource,
            scope="an.instrumentation",
            status="error" if failed else "ok",
            status_message="TimeoutError: too slow" if failed else "",
            events=[Event("exception", EPOCH + end * MS, error)] if failed else (),
        )

    return [
        span(1, 0, "support", 0, 100, "CHAIN", failed=True, session__id="c-42"),
        span(2, 1, "research", 10, 20, "AGENT", agent__name="research", input__value='{"topic": "Évérest ⛰"}'),
        span(3, 1, "writer", 30, 90, "AGENT", failed=True, agent__name="writer"),
        span(4, 3, "chat", 40, 50, "LLM", llm__token_count__total=12),
        span(5, 3, "lookup", 60, 80, "TOOL", failed=True, tool__name="lookup"),
    ]


def iso(time):
    return datetime.fromtimestamp(time // 10**9, UTC).strftime("%Y-%m-%dT%H:%M:%S") + f".{time % 10**9:09d}Z"


def lines(rows):
    return b"".join(json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows)


def pretty(value):
    return json.dumps(value, indent=4, ensure_ascii=False).encode() + b"\n"


def text(value):
    return value if isinstance(value, str) else json.dumps(value)


def otlp(spans):
    return json.loads(encode_line(spans))


def otlp_lines(spans):
    return b"".join(encode_line([span]) for span in spans)


def tempo(spans):
    batches = otlp(spans)["resourceSpans"]
    for batch in batches:
        batch["instrumentationLibrarySpans"] = batch.pop("scopeSpans")
        for group in batch["instrumentationLibrarySpans"]:
            group["instrumentationLibrary"] = group.pop("scope")
            for span in group["spans"]:
                for key in ("traceId", "spanId", "parentSpanId"):
                    span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return {"batches": batches}


def jaeger(spans):
    def tags(attributes):
        types = {bool: "bool", int: "int64", float: "float64"}
        return [
            {
                "key": key,
                "type": types.get(type(value), "string"),
                "value": value if type(value) in types else text(value),
            }
            for key, value in attributes.items()
        ]

    def one(span):
        extra = {"otel.scope.name": span.scope, "span.kind": span.kind, "otel.status_code": span.status.upper()}
        if span.status == "error":
            extra |= {"error": True, "otel.status_description": span.status_message}
        references = [("CHILD_OF", span.trace_id, span.parent_id)] if span.parent_id else []
        references += [("FOLLOWS_FROM", link.trace_id, link.span_id) for link in span.links]
        return {
            "traceID": span.trace_id.lstrip("0"),
            "spanID": span.span_id,
            "operationName": span.name,
            "references": [{"refType": how, "traceID": trace, "spanID": to} for how, trace, to in references],
            "startTime": span.start // 1000,
            "duration": span.end // 1000 - span.start // 1000,
            "tags": tags({**span.attributes, **extra}),
            "logs": [
                {"timestamp": e.time // 1000, "fields": tags({"event": e.name, **e.attributes})} for e in span.events
            ],
            "processID": span.resource["service.name"],
            "warnings": None,
        }

    processes = {span.resource["service.name"]: {"serviceName": span.resource["service.name"]} for span in spans}
    return {"traceID": spans[0].trace_id, "spans": [one(span) for span in spans], "processes": processes}


def zipkin(span):
    tags = {key: text(value) for key, value in span.attributes.items()}
    tags |= {"otel.scope.name": span.scope, "otel.status_code": span.status.upper()}
    tags |= {f"otlp.link.{n}": f"{link.trace_id}|{link.span_id}||{{}}|0" for n, link in enumerate(span.links)}
    return {
        "traceId": span.trace_id,
        "id": span.span_id,
        "parentId": span.parent_id or None,
        "name": span.name,
        "kind": None if span.kind == "internal" else span.kind.upper(),
        "timestamp": span.start // 1000,
        "duration": span.end // 1000 - span.start // 1000,
        "localEndpoint": {"serviceName": span.resource["service.name"]},
        "annotations": [
            {"timestamp": e.time // 1000, "value": json.dumps({e.name: e.attributes})} for e in span.events
        ],
        "tags": tags | ({"error": span.status_message} if span.status == "error" else {}),
    }


def console(span):
    return {
        "name": span.name,
        "context": {"trace_id": "0x" + span.trace_id, "span_id": "0x" + span.span_id, "trace_state": "[]"},
        "kind": "SpanKind." + span.kind.upper(),
        "parent_id": "0x" + span.parent_id if span.parent_id else None,
        "start_time": iso(span.start),
        "end_time": iso(span.end),
        "status": {"status_code": span.status.upper(), "description": span.status_message},
        "attributes": span.attributes,
        "events": [{"name": e.name, "timestamp": iso(e.time), "attributes": e.attributes} for e in span.events],
        "links": [{"context": {"trace_id": "0x" + to.trace_id, "span_id": "0x" + to.span_id}} for to in span.links],
        "resource": {"attributes": span.resource, "schema_url": ""},
    }


def phoenix_api(span):
    attributes = dict(span.attributes)
    return {
        "id": "U3Bhbjox",
        "name": span.name,
        "context": {"trace_id": span.trace_id, "span_id": span.span_id},
        "span_kind": attributes.pop("openinference.span.kind", "UNKNOWN"),
        "parent_id": span.parent_id or None,
        "start_time": iso(span.start),
        "end_time": iso(span.end),
        "status_code": span.status.upper(),
        "status_message": span.status_message,
        "attributes": attributes,
        "events": [{"name": e.name, "timestamp": iso(e.time), "attributes": e.attributes} for e in span.events],
    }


def phoenix_frame(span):
    row = phoenix_api(span) | {"start_time": span.start // MS, "end_time": span.end // MS, "attributes.absent": None}
    del row["id"]
    for part in ("context", "attributes"):
        row |= {f"{part}.{key}": float(value) if type(value) is int else value for key, value in row.pop(part).items()}
    return row


def phoenix_columns(spans):
    rows = {span.span_id: phoenix_frame(span) for span in spans}
    names = {name for row in rows.values() for name in row}
    return {name: {index: row.get(name) for index, row in rows.items()} for name in sorted(names)}


def langfuse(span):
    return {
        "id": span.span_id,
        "traceId": span.trace_id,
        "parentObservationId": span.parent_id or None,
        "type": "SPAN",
        "name": span.name,
        "startTime": iso(span.start),
        "endTime": iso(span.end),
        "level": "ERROR" if span.status == "error" else "DEFAULT",
        "statusMessage": span.status_message or None,
        "input": None,
        "metadata": json.dumps(
            {"attributes": span.attributes, "resourceAttributes": span.resource, "scope": {"name": span.scope}}
        ),
    }


def inspect_row(event, time, **more):
    return {"schemaVersion": "0.1", "event": event, "timestamp": EPOCH // MS + time, "runId": "run_a", **more}


def agent_inspect():
    """The run of `failed_run`, as far as the format can say it."""
    error = {"status": "error", "error": {"message": "too slow", "code": "ETIMEDOUT"}}
    return [
        inspect_row("run_started", 0, name="support", metadata={"sessionId": "c-42"}),
        inspect_row("step_started", 10, stepId="s1", name="research", type="logic"),
        inspect_row("step_completed", 20, stepId="s1", status="success"),
        inspect_row("step_started", 30, stepId="s2", name="writer", type="logic"),
        inspect_row("step_started", 40, stepId="s3", parentId="s2", name="llm:small", type="llm"),
        inspect_row("step_completed", 50, stepId="s3", status="success"),
        inspect_row("step_started", 60, stepId="s4", parentId="s2", name="tool:lookup", type="tool"),
        inspect_row("step_completed", 80, stepId="s4", **error),
        inspect_row("step_completed", 90, stepId="s2", **error),
        inspect_row("run_completed", 100, **error),
    ]


def framed(spans, length):
    return b"".join(length(len(body)) + body for body in (encode_request([span]) for span in spans))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


WRITERS = {
    "otlp-lines": otlp_lines,
    "otlp-document": lambda spans: pretty(otlp(spans)),
    "otlp-array": lambda spans: pretty([otlp([span]) for span in spans]),
    "otlp-array-by-line": lambda spans: b"[\n" + b",\n".join(otlp_lines(spans).splitlines()) + b"\n]",
    "otlp-back-to-back": lambda spans: b"".join(pretty(otlp([span])) for span in spans),
    "otlp-on-one-line": lambda spans: otlp_lines(spans).replace(b"\n", b""),
    "otlp-gzip": lambda spans: gzip.compress(otlp_lines(spans)),
    "protobuf": lambda spans: framed(spans, lambda size: b""),
    "protobuf-collector": lambda spans: framed(spans, lambda size: size.to_bytes(4)),
    "protobuf-delimited": lambda spans: framed(spans, varint),
    "tempo": lambda spans: lines([tempo(spans)]),
    "tempo-v2": lambda spans: lines([{"trace": otlp(spans), "metrics": {"inspectedBytes": "1"}}]),
    "jaeger": lambda spans: pretty({"data": [jaeger(spans)], "total": 0, "errors": None}),
    "jaeger-bare": lambda spans: lines([jaeger(spans)]),
    "jaeger-v3": lambda spans: lines([{"result": otlp(spans)}]),
    "zipkin": lambda spans: pretty([zipkin(span) for span in spans]),
    "zipkin-search": lambda spans: lines([[[zipkin(span) for span in spans]]]),
    "console": lambda spans: b"".join(pretty(console(span)) for span in spans),
    "console-array": lambda spans: pretty([console(span) for span in spans]),
    "phoenix-lines": lambda spans: lines(map(phoenix_frame, spans)),
    "phoenix-columns": lambda spans: lines([phoenix_columns(spans)]),
    "phoenix-api": lambda spans: lines([{"data": [phoenix_api(span) for span in spans], "next_cursor": None}]),
    "phoenix-cli": lambda spans: pretty([{"traceId": spans[0].trace_id, "spans": [phoenix_api(s) for s in spans]}]),
    "langfuse": lambda spans: pretty({"trace": {"name": "support"}, "observations": [langfuse(s) for s in spans]}),
    "langfuse-api": lambda spans: lines([{"data": [langfuse(span) for span in spans], "meta": {"page": 1}}]),
}


def samples():
    """The bytes of one run in every format."""
    return {name: write(failed_run()) for name, write in WRITERS.items()} | {"agent-inspect": lines(agent_inspect())}
