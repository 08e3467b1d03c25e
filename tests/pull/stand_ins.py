"""Stand-ins for the backends' query APIs, after their documentation and their clients' sources. Pages are tiny."""

import json
import threading
import uuid
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from google.protobuf.json_format import MessageToDict
from msgspec import structs
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_handoff._readers.otlp_protobuf import encode_request
from tests.readers import helpers as formats

PAGE = 40
PROJECT_ID = "7d2f3c1e-0000-4000-8000-000000000001"
PAYLOAD_KEYS = {"input": "input.value", "output": "output.value"}


def nanoseconds(text):
    return round(datetime.fromisoformat(text).timestamp() * 10**6) * 1000


def page(rows, cursor):
    start = int(cursor or 0)
    return rows[start : start + PAGE], str(start + PAGE) if rows[start + PAGE :] else None


def protobuf_json(spans, **options):
    return MessageToDict(TracesData.FromString(encode_request(spans)), **options)


class StandIn(ThreadingHTTPServer):
    """Serves `spans`. `intercept(path, query)` may give a `(status, body, headers)` in place of the true answer."""

    def __init__(self, spans):
        super().__init__(("127.0.0.1", 0), Handler)
        self.spans = list(spans)
        self.requests = []
        self.intercept = lambda path, query: None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def of(self, trace_ids):
        return [span for span in self.spans if span.trace_id in trace_ids]

    def begun(self, since, until):
        return [span for span in self.spans if since <= span.start < until]

    def trace_ids(self, since, until, service=None):
        spans = (span for span in self.begun(since, until) if service in (None, span.resource["service.name"]))
        return list(dict.fromkeys(span.trace_id for span in spans))

    def services(self):
        return sorted({span.resource["service.name"] for span in self.spans})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query = {key: all_ if key.startswith("trace_id") else all_[0] for key, all_ in parse_qs(address.query).items()}
        query |= json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.requests.append((address.path, query, self.headers))
        answer = self.server.intercept(address.path, query) or self.server.answer(address.path, query)
        status, body, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        if body is None:
            status, body = 404, "404 page not found"
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class JaegerV3(StandIn):
    backend = "jaeger"

    def answer(self, path, query):
        if path == "/api/v3/services":
            return {"services": self.services()}
        if path == "/api/v3/traces":
            since, until = (nanoseconds(query[f"query.startTime{end}"]) for end in ("Min", "Max"))
            found = self.trace_ids(since, until + 1, query["query.serviceName"])[: int(query["query.searchDepth"])]
            nothing = 404, {"error": {"httpCode": 404, "message": "No traces found"}}, {}
            return {"result": formats.otlp(self.of(set(found)))} if found else nothing
        return None


class JaegerV1(StandIn):
    backend = "jaeger"

    def answer(self, path, query):
        if path == "/api/services":
            return {"data": self.services(), "errors": None}
        if path == "/api/traces":
            found = self.trace_ids(int(query["start"]) * 1000, (int(query["end"]) + 1) * 1000, query["service"])
            return {"data": [formats.jaeger(self.of({each})) for each in found[: int(query["limit"])]], "errors": None}
        return None


class Tempo(StandIn):
    backend = "tempo"

    def answer(self, path, query):
        if path == "/api/search":
            since, until = int(query["start"]), int(query["end"])
            if until - since > 24 * 3600:
                return 400, f"range specified by start and end exceeds 24h0m0s. received start={since} end={until}", {}
            service = json.loads(query["q"].partition("=")[2].rstrip("}") or "null")
            found = self.trace_ids(since * 10**9, until * 10**9, service)
            found.sort(key=lambda each: hash((each, len(self.requests))))  # which ones fill the limit varies
            return {"traces": [{"traceID": each.lstrip("0")} for each in found[: int(query["limit"])]], "metrics": {}}
        if path.startswith("/api/v2/traces/"):
            spans = self.of({path.rpartition("/")[2].zfill(32)})
            return {"trace": protobuf_json(structs.replace(span, attributes=self.cut(span)) for span in spans)}
        return None

    @staticmethod
    def cut(span):
        return {
            key: value.encode()[:2048].decode(errors="ignore") if isinstance(value, str) else value
            for key, value in span.attributes.items()
        }


class Phoenix(StandIn):
    backend = "phoenix"

    def answer(self, path, query):
        if path == "/v1/projects":
            return {"data": [{"name": name, "id": "UHJvamVjdDox"} for name in self.services()], "next_cursor": None}
        if "trace_id" in query:
            spans = self.of(query["trace_id"])
        else:
            spans = self.begun(nanoseconds(query["start_time"]), nanoseconds(query["end_time"]))
        spans = [span for span in spans if path == f"/v1/projects/{span.resource['service.name']}/spans"]
        spans, cursor = page(spans, query.get("cursor"))
        return {"data": [formats.phoenix_api(span) for span in spans], "next_cursor": cursor}


class MLflow(StandIn):
    backend = "mlflow"

    def answer(self, path, query):
        if path == "/api/2.0/mlflow/experiments/search":
            return {"experiments": [{"experiment_id": str(n), "name": name} for n, name in enumerate(self.services())]}
        if path == "/api/3.0/mlflow/traces/search":
            since, until = (int(word) * 10**6 for word in query["filter"].split() if word.isdecimal())
            service = self.services()[int(query["locations"][0]["mlflow_experiment"]["experiment_id"])]
            found, token = page(self.trace_ids(since, until, service), query.get("page_token"))
            return {"traces": [{"trace_id": f"tr-{each}"} for each in found], "next_page_token": token}
        return {"traces": [self.trace(each) for each in query["trace_ids"]]}

    def trace(self, trace_id):
        batches = protobuf_json(self.of({trace_id[3:]}), preserving_proto_field_name=True).get("resource_spans", [])
        spans = [span for batch in batches for group in batch["scope_spans"] for span in group["spans"]]
        return {"trace_info": {"trace_id": trace_id}, "spans": spans}


class Langfuse(StandIn):
    backend = "langfuse"

    def answer(self, path, query):
        if "filter" in query:
            spans = self.of(json.loads(query["filter"])[0]["value"])
        else:
            spans = self.begun(nanoseconds(query["fromStartTime"]), nanoseconds(query["toStartTime"]))
        spans, cursor = page(spans, query.get("cursor"))
        return {"data": [self.row(span, query) for span in spans], "meta": {"cursor": cursor} if cursor else {}}

    def row(self, span, query):
        """Events and links are lost, times are milliseconds, and the metadata is flat text."""
        attributes = dict(span.attributes)
        kind = attributes.get("openinference.span.kind") or attributes.get("gen_ai.operation.name")
        types = {"LLM": "GENERATION", "chat": "GENERATION", "invoke_agent": "AGENT", "execute_tool": "TOOL"}
        payloads = {side: attributes.pop(key, None) for side, key in PAYLOAD_KEYS.items()}
        parts = {"attributes": attributes, "resourceAttributes": span.resource, "scope": {"name": span.scope}}
        metadata = {f"{part}.{key}": formats.text(value) for part in parts for key, value in parts[part].items()}
        whole = query.get("expandMetadata", "").split(",")
        groups = {
            "core": {
                "id": span.span_id,
                "traceId": span.trace_id,
                "parentObservationId": span.parent_id or None,
                "type": kind if kind in ("AGENT", "TOOL", "CHAIN") else types.get(kind, "SPAN"),
                "startTime": formats.iso(span.start)[:23] + "Z",
                "endTime": formats.iso(span.end)[:23] + "Z",
            },
            "basic": {
                "name": span.name,
                "level": "ERROR" if span.status == "error" else "DEFAULT",
                "statusMessage": span.status_message,
                "isRootObservation": not span.parent_id or span.remote_parent,
            },
            "io": payloads,
            "metadata": {"metadata": {key: value if key in whole else value[:200] for key, value in metadata.items()}},
        }
        return {key: value for group in query["fields"].split(",") for key, value in groups.get(group, {}).items()}


class LangSmith(StandIn):
    backend = "langsmith"

    def answer(self, path, query):
        if path == "/api/v1/sessions":
            return [{"id": PROJECT_ID, "name": self.services()[0]}]
        assert query["project_ids"] == [PROJECT_ID]
        spans = self.begun(nanoseconds(query["min_start_time"]), nanoseconds(query["max_start_time"]))
        spans = [span for span in spans if query.get("trace_id") in (None, str(uuid.UUID(span.trace_id)))]
        spans, cursor = page(spans, query.get("cursor"))
        runs = [
            {key: value for key, value in self.run(span).items() if key.upper() in query["selects"]} for span in spans
        ]
        return {"items": runs, "next_cursor": cursor}

    def run(self, span):
        """From an OpenInference span of LangChain's, which comes from the same callbacks as LangSmith's own run."""
        trace = {each.span_id: each for each in self.of({span.trace_id})}

        def path(each):
            own = uuid.UUID(each.trace_id[16:] + each.span_id if each.parent_id else each.trace_id)
            return [*(path(trace[each.parent_id]) if each.parent_id in trace else ()), str(own)]

        def payload(side):
            text = span.attributes.get(PAYLOAD_KEYS[side])
            value = json.loads(text) if span.attributes.get(f"{side}.mime_type") == "application/json" else text
            return value if value is None or isinstance(value, dict) else {side: value}

        raised = next((event.attributes for event in span.events if event.name == "exception"), None)
        error = raised and f"{raised['exception.type'].rpartition('.')[2]}({raised.get('exception.message')!r})"
        metadata = json.loads(span.attributes.get("metadata", "{}"))
        kind = span.attributes.get("openinference.span.kind", "CHAIN").lower()
        return {
            "id": path(span)[-1],
            "trace_id": str(uuid.UUID(span.trace_id)),
            "project_id": PROJECT_ID,
            "parent_run_ids": path(span)[:-1],
            "name": span.name,
            "run_type": ("chain" if kind == "agent" else kind).upper(),
            "start_time": formats.iso(span.start)[:26] + "Z",
            "end_time": formats.iso(span.end)[:26] + "Z" if span.end else None,
            "status": "ERROR" if span.status == "error" else "SUCCESS",
            "error": error or span.status_message or None,
            "inputs": payload("input"),
            "outputs": payload("output"),
            "metadata": metadata,
        }
