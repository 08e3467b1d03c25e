import pytest
from msgspec.structs import replace

from otel_handoff._config.schema import Config
from otel_handoff._reports.zoom import View
from tests.reports.helpers import failed, matrix_of, run_of, wandering

STATES = ["in/route", "fix/a/look", "fix/a/think", "fix/b", "fixture", "out/post"]


def with_tools(run, **scopes):
    """Makes the steps at the given indexes tools, each under the given step; -1 leaves one at the top."""
    for name, scope in scopes.items():
        index = int(name.removeprefix("at"))
        run.steps[index] = replace(run.steps[index], kind="tool", scope=scope)
    return run


def failures(matrix):
    return {cell.pair: cell.failures for cell in matrix.hotspots()}


@pytest.mark.parametrize("view", [View(zoom=1), View(zoom=2), View(zoom=9), View(agents_only=True)])
def test_folding_keeps_every_total(view):
    runs = list(wandering(200, STATES, failing=0.2))
    config = Config(workstreams={"thinking": ("fix/a/look -> fix/a/think",)})
    whole, folded = (matrix_of(runs, config, chosen).to_json() for chosen in (None, view))
    assert folded["runs"] == whole["runs"]
    for key in ("failures", "faults", "transitions"):
        assert sum(cell[key] for cell in folded["cells"]) == sum(cell[key] for cell in whole["cells"])
    assert folded["workstreams"][0]["failures"] == whole["workstreams"][0]["failures"] > 0
    assert set(folded["states"]) == {view.fold(state) for state in whole["states"]}


@pytest.mark.parametrize(("state", "zoom"), [("fix", 1), ("fix/a", 2)])
def test_inside_opens_up_the_diagonal_cell(state, zoom):
    runs = list(wandering(200, STATES, failing=0.2))
    diagonal = matrix_of(runs, view=View(zoom=zoom)).cells[state, state]
    inside = matrix_of(runs, view=View(inside=state))
    assert inside.failed == sum(failures(inside).values()) == diagonal.failures > 0
    assert sum(cell.transitions for cell in inside.cells.values()) == diagonal.transitions
    assert all(name.startswith(state + "/") for name in inside.states())
    entered = sum(any(step.state.startswith(state + "/") for step in run.steps) for run in runs)
    assert inside.total + inside.failed_elsewhere == entered


def test_a_shared_tool_folds_into_whichever_agent_called_it():
    runs = [
        with_tools(failed("plan", "search"), at1=0),
        with_tools(failed("plan", "search", "write", "search"), at1=0, at3=2),
        with_tools(failed("plan", "search", "write"), at1=0),
    ]
    folded = matrix_of(runs, view=View(agents_only=True))
    assert failures(folded) == {("plan", "plan"): 1, ("write", "write"): 1, ("plan", "write"): 1}
    assert failures(matrix_of(runs, view=View(inside="write"))) == {("write", "search"): 1}


def test_tools_beside_an_agent_fold_into_it_and_a_tool_with_no_agent_stays():
    runs = [with_tools(failed("agent", "one", "two"), at1=-1, at2=-1), with_tools(failed("x", "y"), at0=-1, at1=-1)]
    assert failures(matrix_of(runs, view=View(agents_only=True))) == {("agent", "agent"): 1, ("x", "y"): 1}


def test_a_labelled_pair_folds_too():
    run = with_tools(run_of("plan", "search", "check", "write"), at1=0)
    run = replace(run, result="failed", last_success="search", first_failure="write", source="human")
    assert failures(matrix_of([run], view=View(agents_only=True))) == {("plan", "write"): 1}
