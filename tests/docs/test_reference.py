from otel_handoff import _names as names
from scripts import reference


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render(), "run `make docs`"


def test_no_name_is_both_a_leaf_and_a_namespace():
    for catalogue in (names.ATTRIBUTES, [metric.name for metric in (*names.COUNTERS, *names.GAUGES)]):
        assert [(leaf, name) for leaf in catalogue for name in catalogue if name.startswith(leaf + ".")] == []
