import pytest

from otel_handoff import _names as names
from scripts import limits, reference


@pytest.mark.parametrize("script", [reference, limits], ids=["reference", "limits"])
def test_a_generated_page_is_current(script):
    assert script.PAGE.read_text(encoding="utf-8") == script.render(), "run `make docs`"


def test_no_name_is_both_a_leaf_and_a_namespace():
    for catalogue in (names.ATTRIBUTES, [metric.name for metric in (*names.COUNTERS, *names.GAUGES)]):
        assert [(leaf, name) for leaf in catalogue for name in catalogue if name.startswith(leaf + ".")] == []
