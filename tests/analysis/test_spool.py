import json
import tracemalloc

from hypothesis import given, settings
from hypothesis import strategies as st

from otel_handoff._analysis.spool import Spool
from otel_handoff._cli.output import print_json


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 2**63 - 1]), st.text(max_size=2))), st.integers(0, 5))
def test_values_come_back_as_sorted_gives_them(keys, count):
    spool = Spool()
    for place, key in enumerate(keys):
        spool.add(*key, (*key, place))
    in_order = sorted((*key, place) for place, key in enumerate(keys))
    assert (list(spool), list(spool.last(count)), len(spool)) == (in_order, in_order[-count:], len(keys))


def test_values_are_not_held_in_memory():
    tracemalloc.start()
    spool = Spool()
    for number in range(2000):
        spool.add(-number, "", str(number) * 1000)
    size, peak = sum(map(len, spool)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 10


def test_json_that_is_printed_piece_by_piece_is_the_same_text(capsys):
    document = {"runs": [{"a": ["é\n", {}]}, 2], "none": [], "read": {"files": 1}}
    print_json(document | {"runs": iter(document["runs"]), "none": iter(())})
    assert capsys.readouterr().out == json.dumps(document, indent=2) + "\n"
