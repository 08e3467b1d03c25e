import hmac
import json
from dataclasses import dataclass
from decimal import Decimal

import pytest

from otel_handoff._payloads import ABSENT, Digester, parse_json

DIGESTER = Digester(b"key")


@dataclass
class Invite:
    to: str


@pytest.mark.parametrize("key", [b"key", b"k" * 64, b"k" * 65])
def test_it_is_the_hmac_of_the_canonical_json(key):
    expected = hmac.new(key, '{"a":[1,null],"b":"é"}'.encode(), "sha256").hexdigest()[:24]
    assert Digester(key).of({"b": "é", "a": (1, None)}).partition(":")[2] == expected


def test_the_stored_form_stays_the_same():
    assert DIGESTER.of({"to": "ana@example.com"}) == "1766dbf0:d19c739890024858042f7654"


def test_equal_arguments():
    arguments = {"to": "ana", "copies": (1, 2.5), "by_id": {7: True}, "odd": "\ud800"}
    assert DIGESTER.of(arguments) == DIGESTER.of(parse_json(json.dumps(arguments))) != ""
    assert DIGESTER.of(Invite("ana")) == DIGESTER.of({"to": "ana"})
    assert DIGESTER.of({"a", "b", 1}) == DIGESTER.of({1, "b", "a"})


def test_different_arguments():
    values = [{"to": "ana"}, {"to": "bob"}, {"cc": "ana"}, {}, [], None, "", 1, "1", True, [1, 2], [2, 1], b"a", b"b"]
    assert len({DIGESTER.of(value) for value in values}) == len(values)


@pytest.mark.parametrize(
    "value",
    [ABSENT, object(), {"client": object()}, {object(): 1}, iter([]), Decimal("0.1000000000000000001"), "a" * 300_000],
)
def test_what_cannot_be_compared_has_no_digest(value):
    assert DIGESTER.of(value) == ""


def test_keys():
    assert Digester(None).of(1) == Digester(None).of(1)
    assert len({digester.of(1).partition(":")[0] for digester in (Digester(None), DIGESTER, Digester(b"other"))}) == 3
    assert DIGESTER.of_text("a") not in (DIGESTER.of_text("b"), Digester(b"other").of_text("a"))
