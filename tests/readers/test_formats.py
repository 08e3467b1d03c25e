import base64
import io
import json

import msgspec
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_handoff._span import Link
from tests.readers import helpers
from tests.readers.helpers import EPOCH, MS, PUBLIC, WRITERS, failed_run, in_order, lines, needs_public, read_paths

LOSES = {
    "console": {"scope": ""},
    "phoenix": {"scope": "", "resource": {}},
    "langfuse": {"events": ()},
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_spans_that_were_written(name, read_bytes):
    expected = [msgspec.structs.replace(span, **LOSES.get(name.split("-")[0], {})) for span in failed_run()]
    if name.startswith("langfuse"):
        for span in expected:
            span.status = span.status.replace("ok", "unset")
    spans, read = read_bytes(WRITERS[name](failed_run()))
    assert in_order(spans) == in_order(expected)
    assert (read.files, read.spans, read.skipped, read.problems) == (1, 5, 0, [])


def test_formats_may_be_mixed_in_one_file(read_bytes):
    names = ["otlp-lines", "jaeger", "zipkin", "phoenix-lines", "langfuse", "tempo"]
    spans, read = read_bytes(b"".join(WRITERS[name](failed_run(number)) for number, name in enumerate(names)))
    assert (len(spans), len({span.trace_id for span in spans}), read.skipped) == (30, 6, 0)


@needs_public
def test_public_files_give_their_published_counts():
    for name, facts in json.loads((PUBLIC / "sources.json").read_text())["files"].items():
        spans, read = read_paths(PUBLIC / name)
        ids = {span.span_id for span in spans}
        found = {
            "spans": read.spans,
            "traces": len({span.trace_id for span in spans}),
            "error_spans": sum(span.status == "error" for span in spans),
            "roots": sum(not span.parent_id for span in spans),
            "orphans": sum(span.parent_id not in {"", *ids} for span in spans),
        }
        assert (name, found, read.skipped) == (name, {key: facts[key] for key in found}, 0)
        if (
            name == "otlp_jsonl/spec_example.jsonl"
        ):  # Its ids are empty, so only its spans' other fields tell them apart.
            assert len(ids) == len({(span.name, span.start, span.end) for span in spans})
        else:  # Zipkin's shared ids are told apart.
            assert len(ids) == facts["spans" if name.startswith("zipkin") else "unique_span_ids"]


@pytest.fixture(scope="module")
def from_sdk():
    """Two real spans, and what the console exporter printed for them."""
    printed, memory = io.StringIO(), InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "desk"}), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=printed)))
    provider.add_span_processor(SimpleSpanProcessor(memory))
    tracer = provider.get_tracer("real")
    caller = trace.SpanContext(0xA1, 0xB2, is_remote=True, trace_flags=trace.TraceFlags(1))
    context = trace.set_span_in_context(trace.NonRecordingSpan(caller))
    attributes = {"text": "é", "count": 2**62, "zero": 0, "share": 0.5, "yes": False, "list": ["a", ""], "empty": ""}
    with tracer.start_as_current_span("outer", context, trace.SpanKind.SERVER, attributes, [trace.Link(caller)]):
        print("the app's own output\n{'a': 'dict'}\n[INFO] and a log", '{"level": "info"}', sep="\n", file=printed)
        print("and no newline", end="", file=printed)
        with pytest.raises(KeyError), tracer.start_as_current_span("inner"):
            raise KeyError("gone")
    return memory.get_finished_spans(), printed.getvalue(), attributes


@pytest.mark.parametrize("form", ["console", "protobuf", "json", "snake_case json", "json with numbers"])
def test_what_the_sdk_writes(form, from_sdk, read_bytes):
    finished, printed, attributes = from_sdk
    request = encode_spans(finished)
    data = {
        "console": printed.encode(),
        "protobuf": request.SerializeToString(),
        "json": lines([MessageToDict(request)]),
        "snake_case json": lines([MessageToDict(request, preserving_proto_field_name=True)]),
        "json with numbers": lines([MessageToDict(request, use_integers_for_enums=True)]),
    }[form]
    (inner, outer), read = read_bytes(data)
    assert read.skipped == 0
    assert (outer.trace_id, outer.parent_id, outer.kind) == (f"{0xA1:032x}", f"{0xB2:016x}", "server")
    assert (outer.attributes, outer.resource) == (attributes, {"service.name": "desk"})
    assert outer.links == [Link(outer.trace_id, outer.parent_id)]
    assert (outer.remote_parent, inner.remote_parent) == (form != "console", False)
    assert (inner.parent_id, inner.status, inner.status_message) == (outer.span_id, "error", "KeyError: 'gone'")
    assert inner.events[0].attributes["exception.type"] == "KeyError"
    assert abs(inner.end - finished[0].end_time) < 2000


def test_logs_and_metrics_among_traces_are_no_damage(read_bytes):
    others = lines([{"resourceLogs": [{"scopeLogs": []}]}, {"resourceMetrics": []}, {}])
    spans, read = read_bytes(others + helpers.otlp_lines(failed_run()) + others)
    assert (len(spans), read.skipped) == (5, 0)


def test_jaeger_parents_links_and_typed_tags(read_bytes):
    document = helpers.jaeger(failed_run()[:2])
    root, child = document["spans"]
    root["references"] = [{"refType": "CHILD_OF", "traceID": "ff", "spanID": "1"}]
    root["tags"] = [{"key": "error", "type": "bool", "value": "false"}, {"key": "n", "type": "int64", "value": "7"}]
    child["references"][0]["refType"] = "FOLLOWS_FROM"
    child["tags"] = [{"key": "handoff.payload.marks", "type": "string", "value": '["object"]'}]
    (root, child), _ = read_bytes(lines([document]))
    assert (root.parent_id, root.links) == ("", [Link(f"{0xFF:032x}", f"{1:016x}")])
    assert (root.status, root.attributes) == ("unset", {"n": 7})
    assert (child.parent_id, child.links) == (root.span_id, ())
    assert child.attributes == {"handoff.payload.marks": ["object"]}


def test_zipkin_server_that_shares_its_clients_id_goes_between_it_and_its_work(read_bytes):
    def row(id, parent, kind, service, **more):
        endpoint = {"localEndpoint": {"serviceName": service}, "timestamp": 5, "duration": 1}
        return {"traceId": "a1", "id": id, "parentId": parent, "kind": kind, **endpoint, **more}

    rows = [row("2", "1", "CLIENT", "a"), row("2", "1", "SERVER", "b", shared=True), row("3", "2", None, "b")]
    (client, server, work), _ = read_bytes(lines([rows]))
    assert (server.parent_id, server.remote_parent, work.parent_id) == (client.span_id, True, server.span_id)
    assert server.span_id != client.span_id
    assert read_bytes(lines([rows[1:2]]))[0] == [server]  # the same when each service has a file of its own


@pytest.mark.parametrize(
    "value", ['{"boom": {"a": "b"}}', 'boom|{"a":"b"}|0', '"boom":{"a":"b"}', 'boom: {"a":"b"}'], ids=str
)
def test_zipkin_annotations_from_each_exporter_are_events(value, read_bytes):
    row = helpers.zipkin(failed_run()[1]) | {"annotations": [{"timestamp": 1, "value": value}]}
    row["tags"] = {"error": "", "handoff.side_effect": "False", "gen_ai.usage.input_tokens": "3", "zip": "01234"}
    [span], _ = read_bytes(lines([row]))
    assert (span.events[0].name, span.events[0].attributes, span.status) == ("boom", {"a": "b"}, "error")
    assert span.attributes == {"handoff.side_effect": False, "gen_ai.usage.input_tokens": 3, "zip": "01234"}


def test_phoenix_attributes_are_flat_again(read_bytes):
    row = helpers.phoenix_frame(failed_run()[3]) | {
        "attributes.metadata": {"node": "a"},
        "attributes.gen_ai": {"agent": {"name": "writer"}},
        "attributes.llm.input_messages": [{"message.role": "user"}],
        "attributes.tool.name": float("nan"),
        "parent_id": float("nan"),
    }
    from_api = helpers.phoenix_api(failed_run()[3]) | {"attributes": {"metadata.node": "a"}}
    (span, other), _ = read_bytes(lines([row, from_api]))
    assert span.parent_id == ""
    assert span.attributes == {
        "openinference.span.kind": "LLM",
        "llm.token_count.total": 12,
        "metadata": '{"node": "a"}',
        "gen_ai.agent.name": "writer",
        "llm.input_messages.0.message.role": "user",
    }
    assert other.attributes["metadata"] == '{"node": "a"}'


def test_langfuse_own_fields_become_standard_attributes(read_bytes):
    def observation(id, type, **more):
        return {"id": id, "traceId": "my-trace", "type": type, "name": id, "startTime": "2025-01-01T00:00:00Z", **more}

    scores = [
        {"name": "grounded", "dataType": "CATEGORICAL", "stringValue": "failed", "observationId": "writer"},
        {"name": "toxic", "dataType": "BOOLEAN", "stringValue": "False", "observationId": None},
    ]
    observations = [
        observation("writer", "AGENT", input={"a": 1}, output="hi", metadata={"k": "v"}),
        observation("model", "GENERATION", parentObservationId="writer", usageDetails={"input": 3, "output": 4}),
        observation("note", "EVENT", parentObservationId="writer", level="WARNING", endTime=None),
    ]
    document = {"name": "support", "sessionId": "c-42", "release": "v2", "scores": scores, "observations": observations}
    (writer, model, note), _ = read_bytes(lines([document]))
    assert writer.attributes == {
        "openinference.span.kind": "AGENT",
        "agent.name": "writer",
        "input.value": '{"a": 1}',
        "output.value": "hi",
        "metadata": '{"k": "v"}',
        "session.id": "c-42",
    }
    assert (writer.trace_id, writer.end) == ("my-trace", 0)
    assert writer.resource == {"service.name": "support", "service.version": "v2"}
    assert [event.attributes["gen_ai.evaluation.score.label"] for event in writer.events] == ["failed"]
    assert (model.attributes["llm.token_count.prompt"], model.attributes["llm.token_count.completion"]) == (3, 4)
    assert (note.end, note.status) == (note.start, "unset")


def test_langfuse_batch_export_rows(read_bytes):
    row = {"id": "a", "trace_id": "b", "parent_observation_id": "t-b", "type": "TOOL", "name": "send", "level": "ERROR"}
    row |= {"start_time": "2025-06-15 15:06:40.000000", "end_time": "2025-06-15 15:06:40.005000", "session_id": "s"}
    [span], _ = read_bytes(lines([row]))
    assert (span.parent_id, span.start, span.end, span.status) == ("", EPOCH, EPOCH + 5 * MS, "error")
    assert (span.attributes["tool.name"], span.attributes["session.id"]) == ("send", "s")


def test_langfuse_4_has_flat_metadata_and_roots_with_a_parent(read_bytes):
    flat = {"attributes.gen_ai.usage.input_tokens": "5", "resourceAttributes.service.name": "shop", "scope.name": "app"}
    row = helpers.langfuse(failed_run()[1]) | {"metadata": flat | {"tenant": "a"}, "isRootObservation": True}
    [span], _ = read_bytes(lines([{"data": [row], "meta": {}}]))
    assert (span.resource, span.scope, span.remote_parent) == ({"service.name": "shop"}, "app", True)
    assert (span.attributes["gen_ai.usage.input_tokens"], span.attributes["metadata"]) == (5, '{"tenant": "a"}')


def test_a_parent_that_is_a_whole_context_as_any_agent_writes_it(read_bytes):
    rows = [helpers.console(span) for span in failed_run()]
    for row in rows:
        row["parent"] = {"span_id": int(parent, 16) if (parent := row.pop("parent_id")) else None}
    assert [s.parent_id for s in read_bytes(lines([{"spans": rows}]))[0]] == [s.parent_id for s in failed_run()]


@pytest.mark.parametrize("version", [2, 3])
def test_a_trace_that_mlflow_saved(version, read_bytes):
    def row(span):
        attributes = {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": '{"a": 1}', "app.user": '"ana"'}
        both = {"name": span.name, "attributes": attributes, "events": []}
        if version == 2:
            place = {"context": {"trace_id": f"0x{span.trace_id}", "span_id": f"0x{span.span_id}"}}
            place |= {"parent_id": span.parent_id or None, "start_time": span.start, "end_time": span.end}
            return both | place | {"status_code": span.status.upper()}
        ids = zip(("trace_id", "span_id", "parent_span_id"), (span.trace_id, span.span_id, span.parent_id), strict=True)
        place = {key: base64.b64encode(bytes.fromhex(value)).decode() or None for key, value in ids}
        place |= {"start_time_unix_nano": span.start, "end_time_unix_nano": span.end}
        return both | place | {"status": {"code": f"STATUS_CODE_{span.status.upper()}"}}

    def outline(span):
        return span.trace_id, span.span_id, span.parent_id, span.start, span.end, span.status

    info = {"trace_metadata" if version == 3 else "request_metadata": {"mlflow.trace.session": "c-42"}}
    spans, _ = read_bytes(helpers.pretty({"info": info, "data": {"spans": [row(span) for span in failed_run()]}}))
    assert list(map(outline, spans)) == list(map(outline, failed_run()))
    own = {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": '{"a": 1}'}
    assert spans[0].attributes == own | {"app.user": "ana", "session.id": "c-42"}


def test_langsmith_runs_whole_nested_or_as_posts_and_patches(read_bytes):
    root, child = (f"019c5e97-dbf1-7013-ac8c-c100c254d28{n}" for n in "01")
    posts = [
        {"id": root, "name": "desk", "run_type": "chain", "start_time": "2026-02-14T23:58:56"},
        {"id": child, "name": "find", "run_type": "tool", "start_time": "2026-02-14T23:58:57", "inputs": {"q": 1}},
    ]
    error = "KeyError('q')Traceback (most recent call last):\n  File"
    ends = [{"end_time": "2026-02-14T23:58:59"}, {"end_time": "2026-02-14T23:58:58", "error": error}]
    nested = posts[0] | ends[0] | {"child_runs": [posts[1] | ends[1]]}
    posts[1]["dotted_order"] = f"20260214T235856000000Z{root}.20260214T235857000000Z{child}"
    patches = [{"operation": "patch", "id": post["id"]} | end for post, end in zip(posts, ends, strict=True)]
    top, tool = whole = in_order(read_bytes(lines(post | end for post, end in zip(posts, ends, strict=True)))[0])
    assert in_order(read_bytes(lines([nested]))[0]) == whole == in_order(read_bytes(lines(patches + posts))[0])
    assert (tool.trace_id, tool.parent_id, tool.status_message) == (root.replace("-", ""), top.span_id, "KeyError('q')")
    assert (tool.attributes["langsmith.span.kind"], tool.attributes["gen_ai.prompt"]) == ("tool", '{"q": 1}')
    assert [span.end for span in read_bytes(lines(posts))[0]] == [0, 0]
