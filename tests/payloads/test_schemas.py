import datetime
import http.server
import threading
from dataclasses import dataclass

import pydantic
import pytest

from otel_handoff._payloads import compile_contract

TEXT = {"type": "string"}


@dataclass
class Fact:
    topic: str
    fact: object


def has(schema):
    return {"type": "object", "properties": {"fact": schema}}


@pytest.mark.parametrize(
    ("schema", "value", "path", "detail"),
    [
        (has(TEXT), {"fact": {"SECRET": 1}}, "fact", "expected string, got object"),
        (has(TEXT), Fact("a", ["SECRET"]), "fact", "expected string, got array"),
        (has(TEXT), Fact("a", object()), "fact", "expected string, got object"),
        (has(TEXT), Fact("a", iter([])), "fact", "expected string, got list_iterator"),
        ({"required": ["fact"]}, {"SECRET": 1}, "fact", "required, but missing"),
        ({"additionalProperties": has(TEXT)}, {"SECRET": {"fact": 1}}, "*.fact", "expected string, got integer"),
        ({"additionalProperties": TEXT}, {"4111": 1}, "*", "expected string, got integer"),
        ({"additionalProperties": TEXT}, {"007": 1}, "*", "expected string, got integer"),
        ({"patternProperties": {"^S": TEXT}}, {"SECRET/~": None}, "*", "expected string, got null"),
        ({**has(TEXT), "additionalProperties": False}, {"SECRET": 1}, "*", "a key that the schema does not allow"),
        ({"propertyNames": {"maxLength": 1}}, {"SECRET": 1}, "", "breaks the schema's `propertyNames`"),
        ({"items": {"enum": ["a"]}}, ("a", "SECRET"), "[1]", "breaks the schema's `enum`"),
        ({"const": "a"}, "SECRET", "", "breaks the schema's `const`"),
        ({"pattern": "^(a+)+$"}, "a" * 50 + "SECRET", "", "breaks the schema's `pattern`"),
        ({"pattern": "^(?!S)"}, "SECRET", "", "breaks the schema's `pattern`"),
        ({"minimum": 5}, 4, "", "breaks the schema's `minimum`"),
        ({"anyOf": [TEXT, {"type": "null"}]}, 1, "", "expected null or string, got integer"),
        ({"anyOf": [has(TEXT), {"type": "null"}]}, {"fact": 1.5}, "fact", "expected string, got number"),
    ],
)
def test_a_violation_holds_rules_and_types_only(schema, value, path, detail):
    checked = compile_contract(schema).check(value)
    assert (checked.result, checked.path, checked.detail) == ("violated", path, detail)


def test_python_objects_are_seen_as_json():
    class Trip(pydantic.BaseModel):
        day: datetime.date
        stops: set[str]
        lead: Fact

    trip = Trip(day=datetime.date(2026, 3, 1), stops={"a"}, lead=Fact("a", 1))
    assert compile_contract(Trip.model_json_schema()).check(trip).result == "passed"


def test_what_has_no_json_form_is_never_guessed_at():
    assert compile_contract(has({"required": ["a"]})).check({"fact": object()}).result == "unchecked"
    assert compile_contract(has(TEXT)).check({"fact": pydantic.SecretStr("a")}).result == "unchecked"
    assert compile_contract(has(TEXT)).check({"fact": "a", "client": object()}).result == "passed"


def test_defaults_are_not_written_into_the_payload():
    payload = {}
    assert compile_contract(has({"default": "a"})).check(payload).result == "passed"
    assert payload == {}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, "at type"),
        ({"required": "fact"}, "at required"),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"fact": "string"}, "under `properties`"),
        ({"fact": str}, "not JSON"),
        ({"type": "object", "requierd": ["a"]}, "nearest known one is required"),
        (has({"max_length": 3}), "nearest known one is maxLength"),
    ],
)
def test_a_bad_schema_is_refused(schema, message):
    with pytest.raises(ValueError, match=message):
        compile_contract(schema)


def test_annotations_and_fields_named_like_keywords_are_fine():
    schema = {"properties": {"requierd": {"nullable": True, "example": 1, "x-typ": 1}}, "discriminator": {"typ": 1}}
    assert compile_contract(schema).check({}).result == "passed"


def test_nothing_is_fetched(tmp_path):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    (tmp_path / "schema.json").write_text("{}")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            for uri in (f"http://127.0.0.1:{server.server_port}/schema.json", (tmp_path / "schema.json").as_uri()):
                with pytest.raises(ValueError, match="never fetched"):
                    compile_contract({"$ref": uri})
                with pytest.raises(ValueError, match="JSON Schema"):
                    compile_contract({"$schema": uri})
        finally:
            server.shutdown()
    assert requests == []
