import json
import pathlib

import pytest

from otel_handoff._analysis import analyze

CORPUS = pathlib.Path(__file__).parents[1] / "data/corpus"
EXPECTED = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))


def garbled(name):
    runs = analyze([CORPUS / f"{name}.jsonl.gz"], config={})
    return [finding.state for run in runs for finding in run.findings if finding.rule == "garbled"]


def test_no_alarm_on_any_other_recording():
    others = [name for name in EXPECTED if "stringification" not in name]
    assert len(others) > 200
    assert [name for name in others if garbled(name)] == []


@pytest.mark.parametrize(
    "name", [name for name, label in EXPECTED.items() if "stringification" in name and label["grade"] != "blind"]
)
def test_a_stringified_object_is_caught_wherever_the_spans_show_it(name):
    assert garbled(name) == [EXPECTED[name]["first_failure"]]
