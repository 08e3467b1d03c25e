import collections
import datetime
import decimal
import enum
import json
import pathlib
import subprocess
import sys
import types
import uuid
from dataclasses import dataclass

import pydantic
import pytest

from otel_handoff._payloads import scan

FACT = {"topic": "Mount Everest", "fact": "is the tallest mountain above sea level"}
ORDINARY = pathlib.Path(__file__).parents[3] / "shared/public/ordinary-messages.jsonl"
DEFAULT = "<app.Fact object at 0x7f3a2c1d9e50>"


@dataclass
class Fact:
    topic: str
    fact: object


class Model(pydantic.BaseModel):
    topic: str
    fact: object


class Colour(enum.Enum):
    RED = "red"


def kinds(value, **options):
    return [mark.key.partition(":")[0] for mark in scan(value, "output", **options).marks]


def shows(text, value, **options):
    """Whether `text` would be a fault in a run that had passed `value` around."""
    return scan(value, "input").objects[0] in [mark.object for mark in scan(text, "output", **options).marks]


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("[object Object]", "object"),
        ("[object Object],[object Object]", "object"),
        ("Here's your order: [object Object]. It's on its way.", "object"),
        ('He said "hello" to [object Object] and "bye".', "object"),
        ("```\ncode\n```\nYour total is [object Promise]", "promise"),
        ("\n    Dear customer,\n\n    [object Object]\n", "object"),
        ("答案是[object Object]。", "object"),
        ({"reply": ["Hi [object Object]"]}, "object"),
        ({"[object Object]": 1}, "object"),
        (Fact("a", "[object Object]"), "object"),
        (json.dumps({"reply": json.dumps({"text": "Hi [object Object]"})}), "object"),
        (f"Did you know {DEFAULT}?", "repr"),
        (f"{DEFAULT} is tall", "repr"),
        (f"[2026-03-01] Did you know {DEFAULT}?", "repr"),
        ("Answer: <coroutine object Agent.run at 0x7f3a2c1d9e50>", "repr"),
        ("Answer: <generator object main.<locals>.<genexpr> at 0x000001F3A2C1D9E5>", "repr"),
        pytest.param(f"Answer: {'a'.strip}", "repr", id="method"),
        pytest.param(f"Answer: {(lambda: 1)}", "repr", id="lambda"),
        pytest.param(f"Answer: {map(str, [])}", "repr", id="map"),
    ],
)
def test_marks(value, kind, foreign):
    assert kinds(value, foreign=foreign) == [kind]


@pytest.mark.parametrize("thing", ["[object Object]", DEFAULT, str(FACT)])
@pytest.mark.parametrize(
    "template",
    [
        'If you see "{}", call JSON.stringify.',
        "It's printing '{}', isn't it?",
        "It prints “Hello {}” there.",
        "It prints `{}` there.",
        "它显示「{}」。",
        "Run this:\n```js\nconsole.log(x) // {}\n```",
        "Cut short:\n```\n{}",
        "Output:\n\n    {}\n",
        "<code>{}</code>",
        "> {}\n\nThat is a bug.",
        ">>> fact\n{}",
        "import os\nfact = {}",
        "then print({})",
        'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\nTypeError: cannot use {}',
        "Error: {}\n    at main (/app/index.js:3:9)",
        "Failed: ConnectTimeoutError({}, 'timed out')",
    ],
)
def test_code_quotations_and_tracebacks_are_quiet(template, thing):
    assert kinds(template.format(thing)) == []


@pytest.mark.parametrize(
    "text",
    [
        "Set x=5 and go.",
        "No results for query='tea'.",
        "https://example.com/?a=1&b=2",
        f"Here is JSON: {json.dumps(FACT)}",
        "Use {name} or {}.",
        "The crash was at 0x7f3a2c1d9e50 <main>.",
    ],
)
def test_ordinary_text_is_quiet(text):
    assert kinds(text) == []


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("template", ["Mount Everest {}", "{} is a fact.", "[1] See ({}).", "It's {}, that's it"])
@pytest.mark.parametrize(
    "value",
    [
        FACT,
        Fact(**FACT),
        Model(**FACT),
        types.SimpleNamespace(**FACT),
        collections.namedtuple("Pair", FACT)(**FACT),
        {1: "it's", 2: 'a "b"\n\\ \x00 é \U0001f600 \u200b', 3: [1.5, -2e-9, None, True, (1,), {2}, set()]},
        Model(topic="a", fact=Fact("b", Colour.RED)),
        Fact("a", [datetime.date(2026, 3, 1), datetime.datetime(2026, 3, 1, 2, 3, tzinfo=datetime.UTC)]),
        Fact("a", [uuid.UUID(int=1), decimal.Decimal("1.5"), pathlib.PurePosixPath("/a"), object()]),
    ],
)
def test_an_object_is_known_again_in_prose(value, template, foreign):
    assert shows(template.format(value), value, foreign=foreign)
    assert not shows(template.format(value), {**FACT, "topic": "K2"}, foreign=foreign)


def test_an_object_is_known_inside_a_list_or_a_truncated_repr():
    assert shows(f"Results: {[{'a': 1}, FACT]}", FACT)
    assert shows(f"Results: { {'first': FACT, 'second': 'cut off here'} }"[:-8], FACT)


def test_one_object_has_one_fingerprint_in_every_form():
    (fingerprint,) = scan(FACT, "output").objects
    as_json = json.dumps(dict(reversed(FACT.items())), indent=2)
    for form in (Fact(**FACT), Model(**FACT), as_json, f"```json\n{as_json}\n```", str(FACT), str(Model(**FACT))):
        for payload in (form, [{"parts": [form]}]):
            seen = scan(payload, "input", foreign=True)
            assert (fingerprint in seen.objects, seen.marks) == (True, ())
    code = f"from otel_handoff._payloads import scan; print(scan({FACT}, 'input').objects[0])"
    assert int(subprocess.check_output([sys.executable, "-c", code])) == fingerprint


def test_the_arguments_of_a_call_are_no_object():
    assert scan({"fact": FACT}, "input", by_name=True).objects == scan(FACT, "output").objects


def test_prose_in_input_is_marked_too():
    (mark,) = scan(f"Write about {FACT}", "input").marks
    assert (mark.side, mark.object) == ("input", scan(FACT, "output").objects[0])


@pytest.mark.parametrize(
    "text",
    [
        DEFAULT,
        f"[{DEFAULT}, {DEFAULT}]",
        f"{{'client': {DEFAULT}}}",
        f"Deps(client={DEFAULT}, name='cut of",
        f"name='a' odd=some thing func={DEFAULT}",
        f"Deps(a=1), Deps(client={DEFAULT})",
    ],
)
def test_a_whole_string_repr_is_the_instrumentations_doing(text):
    assert kinds({"argument": text}, foreign=True) == []


def test_a_whole_string_repr_in_decorated_code_is_the_apps():
    assert kinds(DEFAULT) == ["repr"]
    assert shows(str(FACT), FACT)
    assert scan(str(FACT), "output").objects == ()


def test_a_key_tells_sightings_apart_and_holds_no_text():
    first, second = scan(f"{DEFAULT} and <app.Secret object at 0x7f00>, then {DEFAULT}", "output").marks
    assert first.key != second.key
    assert "Secret" not in second.key


def test_a_small_field_is_scanned_beside_one_that_is_too_big():
    seen = scan({"document": "a" * 1000, "reply": "[object Object]"}, "output", max_bytes=500)
    assert (len(seen.marks), seen.complete) == (1, False)


@pytest.mark.skipif(not ORDINARY.exists(), reason="needs the public messages")
def test_no_alarm_on_ordinary_messages():
    texts = [json.loads(line)["text"] for line in ORDINARY.read_text(encoding="utf-8").splitlines()]
    scans = [scan(text, "output", foreign=foreign) for text in texts for foreign in (False, True)]
    assert len(texts) == 1736
    assert [seen for seen in scans if seen.marks or not seen.complete] == []
