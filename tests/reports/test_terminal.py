import io
import re

import pytest
from msgspec import structs
from rich.cells import cell_len
from rich.console import Console

from otel_handoff._config import load_config
from otel_handoff._engine.records import Finding
from otel_handoff._readers.reading import Read
from otel_handoff._reports import phrases
from otel_handoff._reports.terminal import print_matrix
from otel_handoff._rules import GAPS
from tests.reports.helpers import HOSTILE, failed, matrix_of, run_of, wandering


def printed(matrix, read=None, width=80, colour=False, **options):
    console = Console(file=io.StringIO(), width=width, force_terminal=colour, color_system="256" if colour else None)
    print_matrix(console, matrix, read, **options)
    return console.file.getvalue()


def test_a_small_matrix_in_full():
    runs = [failed("plan", "write"), failed("plan", "plan", cause="timeout"), run_of("plan", "write")]
    assert printed(matrix_of(runs)) == (
        """\
2 of 3 runs failed (67%); 1 ok

Rows: last success. Columns: first failure. [ ]: inside a state.

        plan  write  total
(start)    .      .      0
plan      [1]     1      2
write      .     [ ]     0
total      1      1      2

Hotspots  failed runs; rate per transition (95% interval)
  1  plan -> plan
     100% of 1 (21-100%); timeout 1
  1  plan -> write
     50% of 2 (9.5-91%); error 1

Workstreams  suggested; name your own under [workstreams] in the config
  1  50%  Fix plan
  1  50%  Fix write

Not seen: payloads unchecked in 6 of 6 steps.
"""
    )


@pytest.mark.parametrize("width", [50, 80, 200])
def test_thirty_states_fit_and_every_failure_can_be_read_back(width):
    matrix = matrix_of(wandering(400, [f"department_{n // 6}/long_agent_name_{n}" for n in range(30)]))
    text = printed(matrix, width=width)
    assert max(map(cell_len, text.splitlines())) <= width

    assert text.index("Hotspots") < text.index("Rows: last success")

    read_back = {}
    for band in text.split("\n\n"):
        if re.match(r"[ \d]+total\n", band):
            grid, key = re.split(r"\ntotal.*\n", band)
            heading, *rows = grid.splitlines()
            columns = dict(re.findall(r"(\d+) \S+_(\d+)\b", key))
            for name, *counts, _ in (row.replace("[ ]", ".").split() for row in rows):
                for column, count in zip(heading.split()[:-1], counts, strict=True):
                    if count != ".":
                        read_back[name.rpartition("_")[2], columns[column]] = int(count.strip("[]"))
    assert read_back == {
        tuple(state.rpartition("_")[2] for state in cell.pair): cell.failures for cell in matrix.hotspots()
    }


def test_hundreds_of_states_are_cut_and_said_so():
    text = printed(matrix_of(failed(f"agent-{number}") for number in range(300)))
    assert "Not drawn: 240 failures" in text
    assert "290  in 290 more cells" in text


def test_colour_adds_nothing_but_colour():
    matrix = matrix_of(wandering(100, list("abcdef"), failing=0.2))
    coloured = printed(matrix, colour=True)
    assert "48;5;" in coloured
    assert re.sub(r"\x1b\[[0-9;]*m", "", coloured) == printed(matrix)


def test_names_stay_text():
    text = printed(matrix_of(failed("a", name, failure_mode=name) for name in HOSTILE))
    assert "[bold red]x[/]" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e\ud800]", text)
    assert max(map(cell_len, text.splitlines())) <= 80


def test_a_failure_outside_any_step_shows_no_percentage():
    text = printed(matrix_of([failed("a", "(workflow)"), failed("a", "b"), run_of("a", "b")]))
    assert "a -> (workflow)\n     error 1; no rate: it failed outside any step" in text
    assert "100%" not in text


def test_a_healthy_system_gets_no_grid_but_hears_what_was_not_seen():
    read = Read(files=1, spans=2, traces=2, skipped=3)
    text = " ".join(printed(matrix_of([run_of("a"), run_of("a", result="incomplete")]), read).split())
    assert text == (
        "No failures in 2 runs; 1 ok, 1 incomplete "
        "Not seen: payloads unchecked in 2 of 2 steps; 1 incomplete run; 3 pieces of input skipped."
    )


def test_figures_are_rounded_but_never_to_none_or_all():
    shares = [0, 0.0001, 0.0123, 0.0999, 0.5, 0.9999, 1]
    assert list(map(phrases.percent, shares)) == ["0%", "<0.1%", "1.2%", "10%", "50%", ">99%", "100%"]
    assert list(map(phrases.compact, [999, 1000, 9990, 999_999, 12_300_000])) == ["999", "1.0k", "10k", "1.0M", "12M"]


def test_a_cut_grid_keeps_both_ends_of_its_cells():
    runs = (structs.replace(failed(f"b{number}"), last_success=f"a{number}") for number in range(80))
    assert "Not drawn: 20 failures" in printed(matrix_of(runs))


def test_no_failures_hides_no_fault_no_finding_and_no_check_that_could_not_run():
    runs = [run_of("a", name, result="recovered") for name in "bbc"]
    runs[2].fault.resolution, runs[2].fault.error_type, runs[2].fault.origin = "absorbed", "KeyError", "tool"
    runs.append(run_of("a", findings=[Finding("loop", "a"), Finding("loop", "a")], gaps=("prompts",)))
    matrix = matrix_of(runs)
    text = " ".join(printed(matrix).split())
    assert text.startswith("No failures in 4 runs, but 3 had a fault")
    assert "1 a -> c 1 absorbed; KeyError (tool) x1 2 a -> b 2 healed" in text
    assert "1 loop at a" in text and f"1 {GAPS['prompts'].checks}: {GAPS['prompts'].remedy}" in text
    assert re.search(r"\na +\[ \] +2 +1 +3\n", printed(matrix, measure="faults"))
    assert matrix.to_json()["findings"] == [{"rule": "loop", "state": "a", "runs": 1, "findings": 2}]


def test_a_providers_outage_is_one_workstream_whichever_agents_met_it():
    runs = [failed("plan", name, error_type="429", origin="model") for name in ("billing", "billing", "sales")]
    runs.append(failed("plan", "billing", error_type="model_stopped", origin="model"))
    suggested = [(each.name, each.failures) for each in matrix_of(runs).suggested_workstreams()]
    assert suggested == [("Fix the model calls that end in 429", 3), ("Fix billing", 1)]
    text = printed(matrix_of(runs, load_config({"workstreams": {"Billing": ["plan -> billing"]}})))
    assert "429 (model) x2, model_stopped (model) x1" in text
    assert "One fix may cover 3 failures in 2 cells: model calls that end in 429." in text


def test_long_names_that_differ_stay_different():
    names = [f"{'customer_support_' * 5}{region}{'_escalation_agent' * 5}" for region in ("emea", "apac", "amer")]
    grid = printed(matrix_of(failed(name, "b") for name in names), width=60).partition("Hotspots")[0]
    assert [region in grid for region in ("emea", "apac", "amer")] == [True] * 3
