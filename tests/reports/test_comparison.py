import random

import pytest

from otel_handoff._reports import stats
from otel_handoff._reports.comparison import Comparison
from tests.reports.helpers import failed, matrix_of, run_of
from tests.reports.simulation import SYSTEMS, share_called_worse


def sample(failures, runs, *states):
    states = states or ("a", "b")
    return [failed(*states)] * failures + [run_of(*states)] * (runs - failures)


def compare(before, after):
    return Comparison(matrix_of(before), matrix_of(after))


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ((0, 3), (1, 3), "too_few"),
        ((0, 3), (0, 3), "too_few"),
        ((0, 3), (3, 3), "too_few"),
        ((1, 10), (4, 10), "too_few"),
        ((100, 1000), (0, 2), "too_few"),
        ((1, 300), (6, 300), "too_few"),
        ((0, 6), (6, 6), "worse"),
        ((4, 200), (30, 200), "worse"),
        ((30, 200), (4, 200), "better"),
        ((10, 100), (12, 100), "same"),
        ((0, 500), (0, 500), "same"),
        ((0, 500), (1, 500), "same"),
    ],
)
def test_the_change_of_a_cell(before, after, change):
    comparison = compare(sample(*before), sample(*after))
    assert comparison.cells["a", "b"].change == change
    assert comparison.worse == (change == "worse")


def test_more_traffic_at_the_same_rate_is_not_worse_in_that_cell():
    before = sample(10, 100) + sample(0, 900, "a", "c")
    after = sample(90, 900) + sample(0, 100, "a", "c")
    comparison = compare(before, after)
    assert (comparison.cells["a", "b"].change, comparison.overall.change, comparison.worse) == ("same", "worse", True)


@pytest.mark.parametrize("target", ["new", "(workflow)"])
def test_a_cell_with_no_rate_before_is_judged_on_all_runs(target):
    before = sample(0, 200) + (sample(1, 1, "a", target) if target == "(workflow)" else [])
    cell = compare(before, sample(0, 170) + sample(30, 30, "a", target)).cells["a", target]
    assert (cell.change, cell.among, cell.after.rate) == ("worse", "all_runs", 0.15)


def test_one_long_loop_does_not_make_the_other_side_look_worse():
    before = [*sample(10, 50), run_of(*"ab" * 2000)]
    assert compare(before, sample(10, 50)).cells["a", "b"].change == "same"


def test_the_number_of_cells_is_corrected_for():
    others = [run for number in range(20) for run in sample(10, 50, f"s{number}")]
    assert compare(sample(2, 100), sample(13, 100)).cells["a", "b"].change == "worse"
    assert not compare(sample(2, 100) + others, sample(13, 100) + others).worse


@pytest.mark.parametrize("system", SYSTEMS)
def test_two_samples_of_one_system_are_seldom_called_worse(system):
    assert share_called_worse(SYSTEMS[system], runs=100, trials=200) <= 0.05


def test_a_real_regression_is_found():
    assert share_called_worse(SYSTEMS["pipeline"], runs=500, trials=20, regression=0.15) >= 0.9


def test_the_arithmetic_matches_scipy():
    scipy = pytest.importorskip("scipy.stats")
    rng = random.Random(1)
    for size in [3, 10, 50, 1000, 100_000] * 8:
        m, n = rng.randint(1, size), rng.randint(1, size)
        a = rng.randint(0, m)
        b = min(n, max(0, round(a * n / m + rng.gauss(0, n**0.5))))
        tails = scipy.hypergeom.cdf(a, m + n, m, a + b), scipy.hypergeom.sf(a - 1, m + n, m, a + b)
        assert stats.fisher(a, m, b, n) == pytest.approx(min(1, 2 * min(tails)), rel=1e-6)
        assert stats.wilson(a, m) == pytest.approx(tuple(scipy.binomtest(a, m).proportion_ci(method="wilson")))


def test_the_interval_and_the_correction():
    assert stats.difference_interval(48, 80, 56, 70) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert stats.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_the_interval_of_a_changed_cell_never_crosses_zero():
    # The large changes let Holm's method accept the small one, whose widened interval alone would hold zero.
    before, after = sample(0, 43), sample(8, 45)
    for number in range(8):
        before, after = before + sample(0, 30, f"x{number}"), after + sample(30, 30, f"x{number}")
    worse, better = compare(before, after).cells["a", "b"], compare(after, before).cells["a", "b"]
    assert (worse.change, worse.interval[0]) == ("worse", 0)
    assert (better.change, better.interval[1]) == ("better", 0)
