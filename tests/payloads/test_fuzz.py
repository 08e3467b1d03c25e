import copy
import functools
import json
import operator

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otel_handoff._payloads import Digester, compile_contract, parse_json, scan, survey

fuzz = settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

text = st.text(st.characters(exclude_categories=()), max_size=8)
atoms = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | text
values = st.recursive(atoms, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=8)
pieces = [*"{}[]()<>'\"`=:,\\\n 1a", "{'a': ", "A(a=", "[object Object]", "<a object at 0x1234>", "```", "\\U0011ffff"]
hints = st.recursive(
    st.sampled_from([str, int, float, bool, type(None), list, dict]),
    lambda inner: (
        st.builds(lambda item: list[item], inner)
        | st.builds(lambda item: dict[str, item], inner)
        | st.builds(operator.or_, inner, inner)
    ),
    max_leaves=4,
)


def hint_of(value):
    if isinstance(value, list | dict) and value:
        items = functools.reduce(operator.or_, map(hint_of, value.values() if isinstance(value, dict) else value))
        return list[items] if isinstance(value, list) else dict[str, items]
    return type(value)


@fuzz
@given(st.dictionaries(text, values, min_size=1, max_size=3))
def test_a_dict_its_json_and_its_repr_are_one_object(value):
    fingerprint = scan(value, "input").objects[0]
    assert fingerprint in scan(json.dumps(value), "input").objects
    assert fingerprint in scan(repr(value), "input", foreign=True).objects
    assert fingerprint in [mark.object for mark in scan(f"See {value} here", "output").marks]
    assert Digester().of(value) == Digester().of(parse_json(json.dumps(value))) != ""


@fuzz
@given(st.lists(st.sampled_from(pieces), max_size=30).map("".join), st.booleans())
def test_any_short_text_is_scanned_to_its_end(value, foreign):
    assert scan(value, "output", foreign=foreign).complete


@fuzz
@given(values, hints)
def test_a_type_check_decides_and_changes_nothing(value, hint):
    before = copy.deepcopy(value)
    assert compile_contract(hint_of(value)).check(value).result == "passed"
    checked = compile_contract(hint).check(value)
    assert checked.result != "unchecked"
    assert set(checked.path) <= set("*.[]0123456789")
    assert value == before


@fuzz
@given(values)
def test_the_quick_view_and_the_copy_agree(value):
    quick, copied = survey([value]), survey((value,))
    assert (quick.value, sorted(quick.texts), len(quick.dicts)) == (
        copied.value,
        sorted(copied.texts),
        len(copied.dicts),
    )
