import enum
import json
import math
import subprocess
import sys
from types import MappingProxyType

import msgspec
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_handoff._errors import UnreadableInput
from otel_handoff._readers import fields, otlp_json, otlp_protobuf
from otel_handoff._readers.otlp_writer import MAX_WRITTEN_NESTING, encode_line
from otel_handoff._readers.read_limits import MAX_NESTING
from otel_handoff._span import Link
from tests.readers.helpers import EPOCH, failed_run, in_order, recording

TRACE = "00b8efff798038103d269b633813fc6c"


def request(**span):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()


def decoded(**span):
    return otlp_json.decode_request(request(**span))[0]


@pytest.mark.parametrize(
    "spelling",
    [
        *(TRACE, TRACE.upper(), "0x" + TRACE, TRACE.lstrip("0"), int(TRACE, 16), str(int(TRACE, 16))),
        *("ALjv/3mAOBA9JptjOBP8bA==", "ALjv_3mAOBA9JptjOBP8bA=="),
    ],
)
def test_trace_ids(spelling):
    assert decoded(traceId=spelling).trace_id == TRACE


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("1234567890123456", "1234567890123456"),
        *((form, "fffffffffffffffe") for form in (2**64 - 2, -2, str(2**64 - 2), "//////////4=")),
        *((form, "") for form in ("", None, 0, "0000000000000000", "AAAAAAAAAAA=")),
        ("Step-One", "Step-One"),
    ],
)
def test_span_ids(spelling, expected):
    span = decoded(spanId=spelling, parentSpanId=spelling)
    assert (span.span_id, span.parent_id) == (expected, expected)


@pytest.mark.parametrize("code", [2, "2", 2.0, "STATUS_CODE_ERROR", "ERROR", "Error", "StatusCode.ERROR"])
def test_error_status(code):
    assert decoded(status={"code": code}).status == "error"


@pytest.mark.parametrize("kind", [2, "2", "SPAN_KIND_SERVER", "Server", "SpanKind.SERVER"])
def test_kinds(kind):
    assert decoded(kind=kind).kind == "server"


@pytest.mark.parametrize(
    "time", [EPOCH, str(EPOCH), float(EPOCH), "1.75e18", "2025-06-15T15:06:40Z", "2025-06-15 17:06:40.000+02:00"]
)
def test_times(time):
    assert decoded(startTimeUnixNano=time).start == EPOCH


def test_a_time_with_no_unit_is_told_by_its_size():
    assert {fields.nanoseconds(EPOCH // unit, None) for unit in (1, 10**3, 10**6, 10**9)} == {EPOCH}


def test_nulls_and_json_that_only_lenient_parsers_take():
    attributes = [
        {"key": "nan", "value": {"doubleValue": float("nan")}},
        {"key": "half", "value": {"stringValue": "\ud83d \U0001f600 \\ud83d"}},
        {"key": "mistyped", "value": {"intValue": "many"}},
        {"key": "fraction", "value": {"intValue": 1.5}},
        {"key": "number", "value": {"stringValue": 5}},
        {"key": "none", "value": None},
    ]
    span = decoded(name=None, status=None, events=None, attributes=attributes)
    assert math.isnan(span.attributes.pop("nan"))
    assert span.attributes == {
        "half": "\ufffd \U0001f600 \\ud83d",
        "mistyped": "many",
        "fraction": 1.5,
        "number": 5,
        "none": None,
    }


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"{",
        b'{"resourceLogs": []}',
        b'{"resourceSpans": 1}',
        b"[" * 10**5,
        request(startTimeUnixNano="soon"),
    ],
    ids=lambda body: body[:20],
)
def test_a_bad_json_body_is_refused_in_one_line(body):
    with pytest.raises(UnreadableInput, match=r"^not an OTLP JSON trace request: .+$"):
        otlp_json.decode_request(body)


def test_empty_requests_hold_no_spans():
    assert otlp_json.decode_request(b"{}") == otlp_protobuf.decode_request(b"") == []


def test_nesting_is_bounded_in_json():
    def nested(levels):
        value = {"boolValue": True}
        for _ in range(levels):
            value = {"kvlistValue": {"values": [{"key": "k", "value": value}]}}
        return [{"key": "k", "value": value}]

    assert str(decoded(attributes=nested(MAX_NESTING)).attributes).count("{") == MAX_NESTING + 1
    with pytest.raises(UnreadableInput, match=f"more than {MAX_NESTING} levels"):
        decoded(attributes=nested(MAX_NESTING + 1))


def test_bad_and_deep_protobuf_is_refused():
    deep = ExportTraceServiceRequest()
    value = deep.resource_spans.add().resource.attributes.add().value
    for _ in range(80):
        value = value.array_value.values.add()
    for body in (b"\xff\xff", otlp_protobuf.encode_request(failed_run())[:-3], deep.SerializeToString()):
        with pytest.raises(UnreadableInput, match="not an OTLP protobuf trace request"):
            otlp_protobuf.decode_request(body)


@pytest.mark.parametrize(
    ("encode", "decode"),
    [(encode_line, otlp_json.decode_request), (otlp_protobuf.encode_request, otlp_protobuf.decode_request)],
    ids=["json", "protobuf"],
)
class TestWriting:
    def test_round_trip(self, encode, decode):
        spans = recording("agent_framework-native/parallel_fanout") + failed_run()
        spans[-1] = msgspec.structs.replace(spans[-1], remote_parent=True, links=[Link(TRACE, "1" * 16)], end=0)
        assert in_order(decode(encode(iter(spans)))) == in_order(spans)

    def test_no_attribute_value_makes_it_fail(self, encode, decode):
        class Colour(enum.StrEnum):
            RED = "red"

        class Text(str):
            pass

        class Hostile:
            def __str__(self):
                raise RuntimeError

        cycle = [1]
        cycle += [cycle, cycle]
        deep = {}
        for _ in range(2000):
            deep = {"k": deep}
        cases = {
            "enum": (Colour.RED, "red"),
            "number enum": (enum.IntEnum("N", "one").one, 1),
            "subclass": (Text("a"), "a"),
            "bytes": (b"\xff\xfe\0", b"\xff\xfe\0"),
            "infinite": ((math.inf, -math.inf), [math.inf, -math.inf]),
            "half": ("a\udc80\n", "a\ufffd\n"),
            "huge": (2**70, str(2**70)),
            "too huge to print": (10**5000, None),
            "mapping": (MappingProxyType({1: {"a": (None, False)}, "e": {}}), {"1": {"a": [None, False]}, "e": {}}),
            "object": (Hostile(), "<Hostile>"),
            "cycle": (cycle, [1, None, None]),
        }
        span = failed_run()[0]
        span.name = "\ud800"
        span.attributes = {name: given for name, (given, _) in cases.items()} | {"nan": math.nan, "deep": deep}
        [back] = decode(encode([span]))
        assert math.isnan(back.attributes.pop("nan"))
        assert str(back.attributes.pop("deep")).count("{") == MAX_WRITTEN_NESTING
        assert back.attributes == {name: expected for name, (_, expected) in cases.items()}


def test_a_line_is_strict_json_with_one_batch_for_equal_resources():
    spans = failed_run(1) + failed_run(2)
    spans[0].attributes = {"nan": math.nan, "text": "two\nlines"}
    line = encode_line(spans)
    assert line.index(b"\n") == len(line) - 1
    assert len(msgspec.json.decode(line)["resourceSpans"]) == 1


def test_the_writer_is_light_to_import():
    code = """if True:
        import sys, otel_handoff
        before = set(sys.modules)
        import otel_handoff._readers.otlp_writer
        print(*set(sys.modules) - before)"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith(("google", "otel_handoff._readers.formats"))] == []
