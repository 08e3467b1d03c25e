import csv
import io
import random
import tracemalloc
from itertools import product

import pytest
from msgspec.structs import replace

from otel_handoff._config.schema import Config, State
from otel_handoff._reports import cells as cells_module
from otel_handoff._reports import matrix as matrix_module
from otel_handoff._reports.html import Report, heat_map_svg
from otel_handoff._reports.matrix_csv import matrix_csv
from otel_handoff._reports.spreadsheet import original_cell, safe_cell
from tests.reports.helpers import failed, matrix_of, run_of, wandering


def cell_of(matrix, source, target):
    (cell,) = (c for c in matrix.to_json()["cells"] if (c["from"], c["to"]) == (source, target))
    return cell


def labelled(run, source, target, who="human", **fields):
    return replace(run, result="failed", last_success=source, first_failure=target, source=who, fault=None, **fields)


def test_a_cell_counts_failures_faults_and_transitions_apart():
    runs = [failed("a", "b", tokens=7), run_of("a", "b", result="recovered"), run_of("a", "b", "a", "b")]
    cell = cell_of(matrix_of(runs), "a", "b")
    assert (cell["failures"], cell["faults"], cell["transitions"], cell["recovered"]) == (1, 2, 4, 1)
    assert (cell["rate"], cell["causes"], cell["tokens"], cell["seconds"]) == (0.25, {"error": 1}, 7, 0.2)
    assert cell["interval"] == pytest.approx([0.0456, 0.6994], abs=1e-4)


def test_totals_add_up_and_no_rate_passes_one():
    document = matrix_of(wandering(500, list("abcdefgh"), failing=0.2)).to_json()
    failures = [cell["failures"] for cell in document["cells"]]
    assert failures == sorted(failures, reverse=True)
    assert sum(failures) == document["runs"]["failed"] > 100
    assert sum(document["row_totals"].values()) == sum(document["column_totals"].values()) == sum(failures)
    assert sum(stream["failures"] for stream in document["suggested_workstreams"]) == sum(failures)
    assert all(0 <= c["interval"][0] <= c["rate"] <= c["interval"][1] <= 1 for c in document["cells"])


@pytest.mark.parametrize("states", [("a", "(workflow)"), ("(unknown)", "(unknown)"), ("a", "(unknown)")])
def test_stand_in_states_have_no_rate(states):
    cell = cell_of(matrix_of([failed(*states)]), *states)
    assert (cell["failures"], cell["rate"], cell["interval"]) == (1, None, None)
    assert cell["no_rate"]


def test_a_labelled_pair_that_no_run_took_has_no_denominator():
    cell = cell_of(matrix_of([labelled(run_of("a", "b", "c"), "a", "c")]), "a", "c")
    assert (cell["failures"], cell["transitions"], cell["rate"]) == (1, None, None)


def test_labelled_runs_enter_a_rate_only_if_they_took_the_transition():
    runs = [labelled(run_of("a", "b"), "b", "b") for _ in range(5)]
    assert cell_of(matrix_of([*runs, run_of("b", "b")]), "b", "b")["rate"] is None
    cell = cell_of(matrix_of([*runs, run_of("b", "b"), failed("b", "b")]), "b", "b")
    assert (cell["failures"], cell["rated_failures"], cell["rate"]) == (6, 1, 0.5)


def test_failures_are_counted_by_source():
    runs = [failed("a", "b"), *(labelled(run_of("a", "b"), "a", "b", who) for who in ("judge", "judge", "human"))]
    matrix = matrix_of(runs)
    assert cell_of(matrix, "a", "b")["sources"] == matrix.to_json()["sources"] == {"judge": 2, "derived": 1, "human": 1}


def test_states_follow_the_config_and_then_the_flow():
    config = Config(states={"never": State(), "z": State(), "noise": State(ignore=True)})
    runs = [run_of("z", "x/2", "m", "x/1", "m", "a"), failed("z", "(workflow)")]
    assert matrix_of(runs, config).states() == ["(start)", "never", "z", "x/2", "x/1", "m", "a", "(workflow)"]


def test_workstreams_are_in_fix_order_and_the_rest_is_counted():
    config = Config(workstreams={"idle": ("x -> y",), "small": ("a -> b",), "large": ("a -> c", "a→c", "b -> c")})
    matrix = matrix_of([failed("a", "b"), failed("a", "c"), failed("b", "c"), failed("c", "d")], config)
    assert [(s.name, s.failures) for s in matrix.workstreams()] == [("large", 2), ("small", 1), ("idle", 0)]
    assert (matrix.unassigned, matrix.suggested_workstreams()) == (1, [])


def test_suggested_workstreams_tell_a_broken_handoff_from_a_broken_state():
    runs = [failed("a", "c"), failed("b", "c"), failed("d", "c", cause="bad_input")]
    suggested = [(s.name, s.failures) for s in matrix_of(runs).suggested_workstreams()]
    assert suggested == [("Fix c", 2), ("Fix the handoff to c", 1)]


def test_the_order_of_runs_changes_no_output():
    runs = list(wandering(300, list("abcdefgh"), failing=0.2))
    outputs = set()
    for seed in range(3):
        random.Random(seed).shuffle(runs)
        report = Report(Config())
        for run in runs:
            report.add(run)
        matrix = report.matrix
        outputs.add((str(matrix.to_json()), matrix_csv(matrix), heat_map_svg(matrix), report.render()))
    assert len(outputs) == 1


def test_memory_does_not_grow_with_runs(monkeypatch):
    monkeypatch.setattr("otel_handoff._reports.cell_samples.SAMPLE", 100)
    report = Report(Config())
    sizes = []
    tracemalloc.start()
    try:
        for _ in range(2):
            for number in range(1000):
                report.add(failed("a", "b", workflow=f"w{len(sizes)}-{number}", failure_mode=f"m{len(sizes)}-{number}"))
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] < sizes[0] * 1.1
    modes = report.matrix.cells["a", "b"].failure_modes
    assert (len(modes), modes.total()) == (cells_module.MAX_FAILURE_MODES + 1, 2000)


def test_pairs_past_the_limit_are_counted_as_other_and_said_so(monkeypatch):
    monkeypatch.setattr(matrix_module, "MAX_CELLS", 3)
    matrix = matrix_of(failed(f"agent-{number}") for number in range(10))
    other = cell_of(matrix, "(other)", "(other)")
    assert (other["failures"], other["rate"], len(matrix.cells)) == (7, None, 4)
    assert "over 3 distinct pairs" in matrix.to_json()["notices"][0]


def test_csv_has_a_row_for_each_cell_and_no_formula():
    rows = list(csv.DictReader(io.StringIO(matrix_csv(matrix_of([failed("=1+1", 'a,"b'), run_of("=1+1", 'a,"b')])))))
    assert [(row["from"], row["to"], row["failures"], row["transitions"], row["rate"]) for row in rows] == [
        ("'=1+1", 'a,"b', "1", "2", "0.5"),
        ("(start)", "'=1+1", "0", "2", "0.0"),
    ]


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@SUM(1)", "\t=1", "\r=1", "  =1", "＝1"])
def test_a_formula_is_disarmed(text):
    assert safe_cell(text).startswith("'")


def test_a_formula_after_another_locales_separator_is_disarmed():
    assert safe_cell("a;=A1") == "a;'=A1"
    assert safe_cell("a-b = c; it's fine") == "a-b = c; it's fine"


def test_disarming_can_be_undone():
    for letters in product(["'", "=", ";", "\t", "\n", '"', " ", "a", ""], repeat=4):
        text = "".join(letters)
        assert original_cell(safe_cell(text)) == text
