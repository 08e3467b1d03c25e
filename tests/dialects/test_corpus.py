import pytest

from otel_handoff._analysis import analyze
from tests.dialects.corpus import LABELS, path_of, worst


@pytest.mark.parametrize("name", [name for name, label in LABELS.items() if label["grade"] != "blind"])
def test_each_recording_gives_its_labelled_verdict(name):
    label, runs = LABELS[name], analyze([path_of(name)])
    run = worst(runs)
    assert sum(run.result == "failed" for run in runs) <= 1
    assert (run.result, run.first_failure) == (label["result"], label["first_failure"])
    if label["grade"] == "ambiguous":
        assert run.basis == "ambiguous"
    else:
        assert run.last_success == label["last_success"]


@pytest.mark.parametrize("name", [name for name, label in LABELS.items() if label["result"] != "failed"])
def test_no_recording_of_a_run_that_did_not_fail_raises_an_alarm(name):
    runs = analyze([path_of(name)])
    assert [(run.why, run.findings) for run in runs if run.result == "failed" or run.findings] == []
